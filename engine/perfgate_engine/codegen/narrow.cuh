// Round weights to T on the device, which is many times quicker than NumPy's conversion.
extern "C" __global__ void kernel(const float* x, T* y, int64 count) {
  wait_for_previous_kernel();
  const int64 step = (int64)Blocks * Threads;
  for (int64 i = blockIdx.x * Threads + threadIdx.x; i < count; i += step)
    y[i] = convert<T>(x[i]);
}
