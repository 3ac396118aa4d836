// Each thread finds one element's rank by counting those of its line that come before it. Most
// elements are soon known to be out of the running, so the cost is far below the square.
extern "C" __global__ void kernel(const T* x, int64* y) {
  wait_for_previous_kernel();
  const int64 id = (int64)blockIdx.x * Threads + threadIdx.x;
  if (id >= (int64)Outer * Extent * Inner) return;
  const int64 outer = id / Inner / Extent, own = id / Inner % Extent, inner = id % Inner;
  const T* const line = x + outer * Extent * Inner + inner;
  const auto value = widen(x[id]);
  int rank = 0;
  for (int64 start = 0; start < Extent && rank < Count; start += 16) {
    UNROLL for (int64 i = start; i < start + 16; i++) {
      const auto other = widen(line[minimum<int64>(i, Extent - 1) * Inner]);
      const bool larger = other > value || (other != other && value == value);
      const bool smaller = other < value || (other == other && value != value);
      rank += i < Extent && ((Largest ? larger : smaller) || (!larger && !smaller && i < own));
    }
  }
  if (rank < Count) y[(outer * Count + rank) * Inner + inner] = own;
}
