// A thread takes Each vectors of one head's cache. Where the past lies in the result already, most
// blocks have nothing to do.
typedef Vector<unsigned, 4> Bytes16;
constexpr int PerVector = 16 / sizeof(T), Vectors = Inner / PerVector;

extern "C" __global__ void __launch_bounds__(Threads) kernel(const T* past, const T* added, const int64* firsts, T* y) {
  wait_for_previous_kernel();
  const int64 line = blockIdx.x / Pieces, batch = line / Heads, head = line % Heads;
  const int64 first = firsts[batch * FirstBatch];
  LANES(Each) {
    const int64 number = ((int64)(blockIdx.x % Pieces) * Each + lane) * Threads + threadIdx.x;
    const int64 row = number / Vectors, column = number % Vectors * PerVector;
    if (row >= Extent) return;
    Bytes16 vector = {};
    if (row >= first && row - Added < first) {
      vector = *(const Bytes16*)(added + batch * AddedBatch + head * AddedHead + (row - first) * AddedLine + column);
    } else if (row < Past && (row < first || !Clears)) {
      if (past == y) continue;
      vector = *(const Bytes16*)(past + batch * PastBatch + head * PastHead + row * PastLine + column);
    }
    *(Bytes16*)(y + (line * Extent + row) * Inner + column) = vector;
  }
}
