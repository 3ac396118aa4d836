// Each block lists the true elements of its own stretch of the mask. It learns how many come before
// by counting the whole mask itself, 16 elements to a load, which is quicker than a second launch.
typedef Vector<unsigned, 4> Sixteen;

// A boolean is a byte of 0 or 1. Those past the end read as false.
inline Sixteen sixteen(const bool* mask, int64 first) {
  if (first + 16 <= Extent) return *(const Sixteen*)(mask + first);
  Sixteen some = {};
  LANES(16) if (first + lane < Extent) some.at[lane / 4] |= mask[first + lane] << lane % 4 * 8;
  return some;
}
inline int count_of(Sixteen x) { return (x.at[0] + x.at[1] + x.at[2] + x.at[3]) * 0x01010101u >> 24; }

// The sums of `own` over the block's earlier threads, and over all of them.
struct Sums { int64 before, all; };
inline Sums sums_of(int64 own) {
  __shared__ int64 of_warp[Threads / 32];
  Sums sums = {0, own};
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    const int64 other = exchange(sums.all, distance);
    if (threadIdx.x & distance) sums.before += other;
    sums.all += other;
  }
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sums.all;
  __syncthreads();
  sums.all = 0;
  for (int warp = 0; warp < Threads / 32; warp++) {
    if (warp < threadIdx.x / 32) sums.before += of_warp[warp];
    sums.all += of_warp[warp];
  }
  __syncthreads();
  return sums;
}

extern "C" __global__ void __launch_bounds__(Threads) kernel(const bool* mask, int64* y) {
  wait_for_previous_kernel();
  const int64 start = (int64)blockIdx.x * Stretch, end = minimum<int64>(start + Stretch, Extent);
  int64 earlier = 0, everywhere = 0;
#pragma unroll 4
  for (int64 first = threadIdx.x * 16; first < Extent; first += Threads * 16) {
    const int count = count_of(sixteen(mask, first));
    earlier += first < start ? count : 0;
    everywhere += count;
  }
  int64 listed = start ? sums_of(earlier).all : 0;
  const int64 count = sums_of(everywhere).all;
  for (int64 round = start; round < end; round += Threads * 16) {
    const int64 first = round + threadIdx.x * 16;
    const Sixteen own = sixteen(mask, first);
    const Sums sums = sums_of(count_of(own));
    int64 at = listed + sums.before;
    LANES(16) if (own.at[lane / 4] >> lane % 4 * 8 & 1) y[at++] = first + lane;
    listed += sums.all;
  }
  for (int64 at = maximum(start, count) + threadIdx.x; at < end; at += Threads) y[at] = 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) y[Extent] = count;
}
