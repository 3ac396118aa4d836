// Each element of a line belongs to one of Owners threads, which copies it and then applies its
// updates in order. Without atomics, repeated indices give the same result on every run.
extern "C" __global__ void kernel(const T* data, const I* indices, const T* updates, T* y,
                                  int* alarm) {
  wait_for_previous_kernel();
  const int64 id = (int64)blockIdx.x * Threads + threadIdx.x;
  if (id >= (int64)Outer * Owners * Inner) return;
  const int64 outer = id / Inner / Owners, owner = id / Inner % Owners, inner = id % Inner;
  const int64 first = outer * Extent * Inner + inner;
  if (y != data)  // A loop puts its rows in place.
    for (int64 i = owner; i < Extent; i += Owners) y[first + i * Inner] = data[first + i * Inner];
  for (int64 update = 0; update < Updates; update++) {
    const int64 i = inside(indices[INDEX_OFFSET], Extent, alarm);
    if (i % Owners != owner) continue;
    const Wide old = widen(y[first + i * Inner]);
    const Wide given = widen(updates[(outer * Updates + update) * Inner + inner]);
    y[first + i * Inner] = convert<T>(Wide(COMBINE(old, given)));
  }
}
