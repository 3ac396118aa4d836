// For indices that all of Inner shares. A warp owns some places of Columns neighbouring lines, and
// applies their updates in order, so repeated indices give the same result on every run. It looks
// at 32 indices at a time, and most are another warp's.
constexpr int Bands = (Inner + Columns - 1) / Columns, Places = 32 / Columns, Batch = 4;

extern "C" __global__ void kernel(const T* data, const I* indices, const T* updates, T* y,
                                  int* alarm) {
  wait_for_previous_kernel();
  const int64 warp = ((int64)blockIdx.x * Threads + threadIdx.x) / 32;
  if (warp >= (int64)Outer * Owners * Bands) return;
  const int thread = threadIdx.x % 32, owner = warp / Bands % Owners, place = thread / Columns;
  const int64 outer = warp / Bands / Owners, inner = warp % Bands * Columns + thread % Columns;
  const int64 first = outer * Extent * Inner + inner;
  for (int64 i = (int64)owner * Places + place; i < Extent && inner < Inner; i += Owners * Places)
    y[first + i * Inner] = data[first + i * Inner];

  for (int64 start = 0; start < Updates; start += 32 * Batch) {
    int targets[Batch];
    LANES(Batch) {
      const int64 update = minimum<int64>(start + 32 * lane + thread, Updates - 1);
      targets[lane] = inside(indices[INDEX_OFFSET], Extent, alarm);
    }
    LANES(Batch) {
      const int64 base = start + 32 * lane;
      unsigned ours = __ballot_sync(~0u, base + thread < Updates && targets[lane] / Places % Owners == owner);
      for (; ours; ours &= ours - 1) {
        const int next = __popc(~ours & (ours - 1));
        const int64 i = __shfl_sync(~0u, targets[lane], next);
        if (i % Places != place || inner >= Inner) continue;
        const Wide old = widen(y[first + i * Inner]);
        const Wide given = widen(updates[(outer * Updates + base + next) * Inner + inner]);
        y[first + i * Inner] = convert<T>(Wide(COMBINE(old, given)));
      }
    }
  }
}
