// Merges the parts that `warps.cuh` left in the workspace. A thread has four columns of one row.

extern "C" __global__ void __launch_bounds__(Threads) kernel(PARAMETERS) {
  const unsigned number = blockIdx.x * Threads + threadIdx.x;
  const unsigned line = number / (ValueWidth / 4), column = number % (ValueWidth / 4) * 4;
  wait_for_previous_kernel();
  if (line >= Batches * Matrices * Rows) return;
  Part part = Part::merged<Splits>(WORKSPACE + line * Splits * PartLine, PartLine, column);
  part.finish(y + ROW_OF(Y, Matrix(line / Rows), line % Rows) + column);
}
