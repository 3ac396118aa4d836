// A block takes one class of one image, in rounds. A round finds the best boxes that are left, one
// for each thread, and drops those that a box from an earlier round overlaps. Then the warps take
// turns to settle their own 32. So the work follows the boxes that take part, not the capacity.
struct alignas(16) Box { float top, left, bottom, right; };

// Products are rounded by themselves, as on the host: a fused one could tip a close comparison.
inline float area_of(Box a) { return __fmul_rn(a.bottom - a.top, a.right - a.left); }
inline bool overlaps(Box a, Box b, float max_overlap) {
  const float height = fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top);
  const float width = fminf(a.right, b.right) - fmaxf(a.left, b.left);
  if (!(height > 0 && width > 0)) return false;
  const float shared = __fmul_rn(height, width);
  return shared / (area_of(a) + area_of(b) - shared) > max_overlap;
}

// A better box has a larger key. One that takes no part has zero.
inline uint64 key_of(const float* scores, int box) {
  const float score = box < Boxes ? scores[box] : -INF;
  const unsigned bits = __float_as_int(score == 0 ? 0.f : score);
  return score > -INF ? (uint64)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~(unsigned)box : 0;
}

// A bitonic sort, largest first.
inline void sort(uint64* keys, int count) {
  int length = 2;
  while (length < count) length *= 2;
  if (count + threadIdx.x < length) keys[count + threadIdx.x] = 0;
  __syncthreads();
  for (int run = 2; run <= length; run *= 2)
    for (int distance = run / 2; distance; distance /= 2) {
      const int low = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
      if (low < length) {
        const uint64 a = keys[low], b = keys[low + distance];
        if ((a < b) == !(low & run)) keys[low] = b, keys[low + distance] = a;
      }
      __syncthreads();
    }
}

// Put the largest keys below the ceiling in order. Returns how many there are, up to Threads.
inline int find_best(uint64* keys, const float* scores, uint64 ceiling) {
  __shared__ int filled;
  if (threadIdx.x == 0) filled = 0;
  __syncthreads();
  int count = 0;
  uint64 floor = 0, next = key_of(scores, threadIdx.x);
  for (int end = Threads; end - Threads < Boxes; end += Threads) {
    const uint64 key = next;
    next = key_of(scores, end + threadIdx.x);
    if (floor < key && key < ceiling) keys[atomicAdd(&filled, 1)] = key;
    __syncthreads();
    count = filled;
    if (count > Threads || end >= Boxes) sort(keys, count);
    if (count > Threads) {
      count = Threads, floor = keys[Threads - 1];
      if (threadIdx.x == 0) filled = Threads;
    }
    __syncthreads();
  }
  return count;
}

extern "C" __global__ void __launch_bounds__(Threads) kernel(
    const Box* boxes, const float* scores, const int64* most, const float* overlap, int64* y) {
  __shared__ uint64 keys[2 * Threads];
  __shared__ Box tile[Threads];
  __shared__ unsigned kept_by[Threads / 32];
  wait_for_previous_kernel();
  boxes += (int64)(blockIdx.x / Classes) * Boxes;
  scores += (int64)blockIdx.x * Boxes;
  y += (int64)blockIdx.x * Capacity;
  const int thread = threadIdx.x, member = thread % 32, own_warp = thread / 32;
  const int limit = maximum<int64>(minimum<int64>(*most, Capacity), 0);
  const float max_overlap = *overlap;

  int kept = 0, found = Threads;
  for (uint64 ceiling = ~0ull; found == Threads && kept < limit;) {
    found = find_best(keys, scores, ceiling);
    if (found == Threads) ceiling = keys[Threads - 1];
    bool alive = thread < found;
    const int number = alive ? ~(unsigned)keys[thread] : 0;
    const Box own = boxes[number];
    for (int first = 0; first < kept; first += Threads) {
      const int count = minimum(kept - first, Threads);
      if (thread < count) tile[thread] = boxes[y[first + thread]];
      __syncthreads();
      if (alive) {
#pragma unroll 8
        for (int other = 0; other < count; other++) alive &= !overlaps(tile[other], own, max_overlap);
      }
      __syncthreads();
    }

    tile[thread] = own;
    __syncthreads();
    unsigned rivals = 0;
    for (int other = 0; other < member && alive; other++)
      rivals |= (unsigned)overlaps(tile[own_warp * 32 + other], own, max_overlap) << other;
    for (int warp = 0; warp * 32 < found && kept < limit; warp++) {
      if (warp == own_warp) {
        // Each vote settles one more box at least, and most often all of them.
        unsigned winners = 0, last;
        do last = winners, winners = __ballot_sync(~0u, alive && !(rivals & last));
        while (winners != last);
        const int at = kept + __popc(winners & ((1u << member) - 1));
        if (winners >> member & 1 && at < limit) y[at] = number;
        if (member == 0) kept_by[warp] = winners;
      }
      __syncthreads();
      const unsigned winners = kept_by[warp];
      kept = minimum(kept + __popc(winners), limit);
      if (alive && own_warp > warp) {
#pragma unroll 8
        for (int other = 0; other < 32; other++)
          if (winners >> other & 1) alive &= !overlaps(tile[warp * 32 + other], own, max_overlap);
      }
    }
  }
  for (int at = kept + thread; at < Capacity; at += Threads) y[at] = -1;
}
