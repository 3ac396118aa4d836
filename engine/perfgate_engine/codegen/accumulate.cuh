// A block takes one stretch of Columns neighbouring lines, and each thread Run adjacent elements of
// one line. The block first combines all that comes before its stretch, so no block waits for another.
// In a very long line that would take too long, so a first launch leaves each stretch's own total.
constexpr int Parts = Threads / Columns, Tile = Parts * Run, Bands = (Inner + Columns - 1) / Columns;

extern "C" __global__ void __launch_bounds__(Threads) kernel(const T* x, T* y SUMS_PARAMETER) {
  __shared__ Wide totals[2][Threads];
  wait_for_previous_kernel();
  const int part = threadIdx.x / Columns;
  const int64 start = (int64)(blockIdx.x % Stretches) * Stretch, band = blockIdx.x / Stretches;
  const int64 inner = band % Bands * Columns + threadIdx.x % Columns;
  const int64 first = band / Bands * Extent * Inner + inner;
  const auto combine = [](Wide a, Wide b) -> Wide { return COMBINE(a, b); };
  const auto load = [&](int64 i, int64 end) { return i < end && inner < Inner ? widen(x[first + i * Inner]) : Wide(Identity); };

  Wide carried[1] = {Wide(Identity)};
  const auto take_in = [&](int64 from, int64 end, auto at) {
    for (int64 i = from + part; i < end; i += 16 * Parts) {
      Wide values[16];
      LANES(16) values[lane] = at(i + lane * Parts, end);
      LANES(16) carried[0] = combine(carried[0], values[lane]);
    }
    combine_threads<Parts, Columns, Threads>(carried, combine);
  };
  if constexpr (Launches > 1) {
    Wide* const sums = SUMS + band * Stretches * Columns + threadIdx.x % Columns;
    if constexpr (Launch == 0) {
      take_in(start, minimum<int64>(start + Stretch, Extent), load);
      if (part == 0) sums[start / Stretch * Columns] = carried[0];
      return;
    }
    take_in(0, start / Stretch, [&](int64 i, int64 end) { return i < end ? sums[i * Columns] : Wide(Identity); });
  } else if constexpr (Stretches > 1) {
    take_in(0, start, load);
  }
  for (int64 tile = start; tile < minimum<int64>(start + Stretch, Extent); tile += Tile) {
    const int64 own = tile + part * Run;
    Wide values[Run];
    LANES(Run) values[lane] = load(own + lane, Extent);
    LANES(Run) if (lane) values[lane] = combine(values[lane - 1], values[lane]);
    // `total` covers an aligned group of parts that doubles each round; `before`, those before ours.
    Wide total = values[Run - 1], before = Wide(Identity);
    int round = 0;
    UNROLL for (int distance = Columns; distance < Threads; distance *= 2) {
      Wide other;
      if (distance < 32) other = exchange(total, distance);
      else {
        totals[round % 2][threadIdx.x] = total;
        __syncthreads();
        other = totals[round++ % 2][threadIdx.x ^ distance];
      }
      if (threadIdx.x & distance) before = combine(other, before);
      total = combine(total, other);
    }
    if (round % 2) __syncthreads();
    before = combine(carried[0], before);
    LANES(Run) if (own + lane < Extent && inner < Inner) y[first + (own + lane) * Inner] = convert<T>(combine(before, values[lane]));
    carried[0] = combine(carried[0], total);
  }
}
