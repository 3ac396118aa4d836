// Round weights to T on the device, which is many times quicker than NumPy's conversion. So is
// transposing them: each `width` elements go `stride` apart, from one place further on.
extern "C" __global__ void kernel(const From* x, T* y, int64 count, int64 width, int64 stride) {
  wait_for_previous_kernel();
  const int64 step = (int64)Blocks * Threads;
  for (int64 i = blockIdx.x * Threads + threadIdx.x; i < count; i += step)
    y[i % width * stride + i / width] = convert<T>(widen(x[i]));
}
