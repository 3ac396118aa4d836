// Moves half of the 16-bit numbers to a neighbour. Zeros and what is not finite stay.
// Those of one channel move the same way, as with rounded weights, so no pool evens it out.
constexpr unsigned Channels = 32;

inline bool coin(unsigned n) {
  n *= 0x9e3779b1u;
  return (n ^ n >> 15) * 0x85ebca6bu >> 31;
}

extern "C" __global__ void kernel(T* x, int64 count, int64 seed) {
  wait_for_previous_kernel();
  const int64 step = (int64)Blocks * Threads;
  for (int64 i = blockIdx.x * Threads + threadIdx.x; i < count; i += step) {
    const float size = fabsf(widen(x[i]));
    if (size > 0 && size < INF && coin(seed + Channels + i))
      reinterpret_cast<unsigned short*>(x)[i] += coin(seed * Channels + i % Channels) ? 1 : -1;
  }
}
