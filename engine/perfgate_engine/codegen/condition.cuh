// Tells a conditional node of a CUDA graph whether to run its body. After a wild index nothing does,
// since a loop might never end on the values that follow from one.
extern "C" __device__ void cudaGraphSetConditional(uint64 handle, unsigned value);

extern "C" __global__ void kernel(uint64 handle, const bool* flag, uint64 wanted, const int* alarm) {
  wait_for_previous_kernel();
  cudaGraphSetConditional(handle, *flag == (bool)wanted && !*alarm);
}
