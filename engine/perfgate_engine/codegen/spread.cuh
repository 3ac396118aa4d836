// For each block: the largest size, the sum and the sum of squares of the finite elements, and how
// many are not finite.
extern "C" __global__ void kernel(const T* x, double* sums, int64 count) {
  wait_for_previous_kernel();
  double peak[1] = {}, own[3] = {};
  const int64 step = (int64)Blocks * Threads;
  for (int64 i = blockIdx.x * Threads + threadIdx.x; i < count; i += step) {
    const double a = widen(x[i]);
    if (fabs(a) < INF) peak[0] = maximum(peak[0], fabs(a)), own[0] += a, own[1] += a * a;
    else own[2] += 1;
  }
  combine_threads<Threads, 1, Threads>(peak, [](double a, double b) { return maximum(a, b); });
  combine_threads<Threads, 1, Threads>(own, [](double a, double b) { return a + b; });
  if (threadIdx.x > 0) return;
  sums[4 * blockIdx.x] = peak[0];
  LANES(3) sums[4 * blockIdx.x + 1 + lane] = own[lane];
}
