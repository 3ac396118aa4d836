// Flips the last bit of about half of the 16-bit numbers. Zeros and what is not finite stay.
extern "C" __global__ void kernel(T* x, int64 count) {
  wait_for_previous_kernel();
  const int64 step = (int64)Blocks * Threads;
  for (int64 i = blockIdx.x * Threads + threadIdx.x; i < count; i += step) {
    unsigned hash = (unsigned)i * 0x9e3779b1u;
    hash = (hash ^ hash >> 15) * 0x85ebca6bu;
    const float size = fabsf(widen(x[i]));
    if (size > 0 && size < INF) reinterpret_cast<unsigned short*>(x)[i] ^= hash >> 31;
  }
}
