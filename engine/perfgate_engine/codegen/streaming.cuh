// A few rows times 16-bit weights that lie column by column. `streaming.py` defines the types, the
// sizes and `prepare`, and `result.py` what becomes of the sums.
//
// Reading the weights is the limit. Each SM takes an equal share of the columns, 16 at a turn, and
// its warps share the depth, each with a ring of its own. The weights are the tensor cores' left
// operand, because that one has 16 lines and the other 8. A block fills its rings while the kernel
// before it still runs, and lets the next one start as soon as it has asked for its last weights.

constexpr int Threads = 32 * Warps, BlockColumns = Turns * Lines, Vectors = Chunk / 8;
constexpr int TurnSteps = (Depth + Warps * Chunk - 1) / (Warps * Chunk), Steps = Matrices * Turns * TurnSteps;
constexpr int Outputs = (Rows * BlockColumns + Threads - 1) / Threads;

// Lines are one vector longer than their contents, to spread them over the banks.
struct Shared {
  X ring[Stages][Lines][Warps * Chunk + 8];
  X x[Rows][Depth + 8];
  float parts[Warps][Matrices][Rows][BlockColumns];
};

extern "C" __global__ void __launch_bounds__(Threads) kernel(PARAMETERS) {
  const int warp = threadIdx.x / 32, thread = threadIdx.x % 32;
  const int first_column = blockIdx.x * Share, count = minimum(Columns - first_column, Share);
  Shared& shared = *(Shared*)shared_memory();
  const auto depth_of = [&](int step) { return (step * Warps + warp) * Chunk; };
  const auto line_of = [](unsigned turn) -> int { return turn % Turns * Lines; };
  const auto weights_of = [&](unsigned turn) { return MATRIX(turn / Turns) + (first_column + line_of(turn)) * Depth; };

  const auto fetch_weights = [&](unsigned turn, int step, int stage) {
    const X* const from = weights_of(turn);
    const int line = thread / Vectors, at = warp * Chunk + thread % Vectors * 8, lines = minimum(count - line_of(turn), Lines) - line;
    const X* const own = from + (line * Depth + at);
    if ((step + 1) * Warps * Chunk > Depth && step * Warps * Chunk + at >= Depth) return;
    UNROLL for (int first = 0; first < Lines; first += 32 / Vectors)
      if (first < lines) copy_async(&shared.ring[stage][line + first][at], own + (first * Depth + step * Warps * Chunk), true);
  };
  prefetch_constants(ARGUMENTS);
  UNROLL for (int step = 0; step < Stages; step++) {
    fetch_weights(step / TurnSteps, step % TurnSteps, step);
    commit_copies();
  }
  wait_for_previous_kernel<false>();
  if (Steps == Stages) start_next_kernel();

  ByColumn by_column[Outputs];
  ByElement by_element[Outputs];
  const auto each_output = [&](auto visit) {
    UNROLL for (int i = 0; i < Outputs; i++) {
      const int row = (i * Threads + threadIdx.x) / BlockColumns, at = (i * Threads + threadIdx.x) % BlockColumns;
      if (row < Rows && at < count) visit(i, row, at);
    }
  };
  each_output([&](int i, int row, int at) {
    fetch(by_column[i], first_column + at, ARGUMENTS);
    fetch(by_element[i], row, first_column + at, ARGUMENTS);
  });
  prepare(shared.x[0], ARGUMENTS);
  __syncthreads();

  int stage = 0;
  _Pragma("unroll 1") for (unsigned turn = 0; turn < Matrices * Turns; turn++) {
    float sums[2][4] = {};
    UNROLL for (int step = 0; step < TurnSteps; step++) {
      wait_for_copies<Stages - 1>();
      __syncwarp();
      const X* const line = &shared.ring[stage][minimum(thread % 16, Lines - 1)][warp * Chunk + thread / 16 * 8];
      const X* const row = &shared.x[minimum(thread % 8, Rows - 1)][depth_of(step) + thread / 8 * 8];
      UNROLL for (int depth = 0; depth < Chunk; depth += 32) {
        if ((step + 1) * Warps * Chunk > Depth && depth_of(step) + depth >= Depth) break;
        unsigned x[4], w[2][4];
        load_matrices(x, row + depth);
        LANES(2) load_matrices(w[lane], line + depth + lane * 16);
        LANES(2) multiply_add(X{}, sums[lane], w[lane], x[2 * lane], x[2 * lane + 1]);
      }
      __syncwarp();
      const unsigned next_turn = turn + (step + Stages) / TurnSteps;
      const int next_step = (step + Stages) % TurnSteps;
      if (next_turn < Matrices * Turns) fetch_weights(next_turn, next_step, stage);
      commit_copies();
      if (next_step == TurnSteps - 1 && next_turn == Matrices * Turns - 1) start_next_kernel();
      if (++stage == Stages) stage = 0;
    }
    LANES(4) {
      const int row = thread % 4 * 2 + lane % 2, line = lane / 2 * 8 + thread / 4;
      if (row < Rows && line < Lines) shared.parts[warp][turn / Turns][row][turn % Turns * Lines + line] = sums[0][lane] + sums[1][lane];
    }
  }
  __syncthreads();
  each_output([&](int i, int row, int at) {
    float totals[Matrices] = {};
    UNROLL for (int matrix = 0; matrix < Matrices; matrix++) LANES(Warps) totals[matrix] += shared.parts[lane][matrix][row][at];
    finish(totals, by_column[i], by_element[i], row, first_column + at, ARGUMENTS);
  });
}
