// Merges the parts that `warps.cuh` left in the workspace. Team neighbouring threads share the parts
// of four columns of one row.

extern "C" __global__ void __launch_bounds__(Threads) kernel(PARAMETERS) {
  constexpr unsigned Count = Batches * Matrices * Rows * (ValueWidth / 4);
  const unsigned number = (blockIdx.x * Threads + threadIdx.x) / Team, member = threadIdx.x % Team;
  const unsigned line = minimum(number, Count - 1) / (ValueWidth / 4), column = number % (ValueWidth / 4) * 4;
  wait_for_previous_kernel();
  Part parts[(Splits + Team - 1) / Team], all;
  LANES((Splits + Team - 1) / Team) {
    const int split = lane * Team + member;
    if (split < Splits) parts[lane] = Part::at(WORKSPACE + (line * Splits + split) * PartLine, column);
  }
  for (const Part& part : parts) all.add(part);
  UNROLL for (int distance = 1; distance < Team; distance *= 2) {
    Part other;
    LANES(4) other.sums[lane] = exchange(all.sums[lane], distance);
    other.largest = exchange(all.largest, distance), other.total = exchange(all.total, distance);
    all.add(other);
  }
  if (number < Count && member == 0) all.finish(y + ROW_OF(Y, Matrix(line / Rows), line % Rows) + column);
}
