// Each block owns a stretch of the result and reads all indices, so no block waits for another.
extern "C" __global__ void __launch_bounds__(Threads) kernel(const I* indices, int* y, int* alarm) {
  wait_for_previous_kernel();
  const int64 start = (int64)blockIdx.x * Stretch, end = minimum<int64>(start + Stretch, Extent);
  for (int64 at = start + threadIdx.x; at < end; at += Threads) y[at] = -1;
  __syncthreads();
  // From the last one down, so that an index which repeats soon stops asking.
#pragma unroll 4
  for (int update = Updates - 1 - (int)threadIdx.x; update >= 0; update -= Threads) {
    const int64 at = inside(indices[update], Extent, alarm);
    if (start <= at && at < end && y[at] < update) atomicMax(y + at, update);
  }
}
