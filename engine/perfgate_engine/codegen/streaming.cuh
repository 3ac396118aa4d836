// A few rows times 16-bit weights that lie column by column. `streaming.py` defines the types, the
// sizes and `prepare`, and `result.py` what becomes of the sums.
//
// Reading the weights is the limit. Each SM takes an equal share of the columns, 16 at a turn, and
// its warps share the depth. The weights are the tensor cores' left operand, because that one has 16
// lines and the other 8. A block fills its ring while the kernel before it still runs, and lets the
// next one start as soon as it has asked for its last weights.

constexpr int Threads = 32 * Warps, BlockColumns = Turns * Lines, StepDepth = Warps * Chunk;
constexpr int TurnSteps = (Depth + StepDepth - 1) / StepDepth;
constexpr int Outputs = (Rows * BlockColumns + Threads - 1) / Threads;

// Lines are one vector longer than their contents, to spread them over the banks.
typedef X Stage[Lines][StepDepth + 8];
struct Shared {
  Stage ring[Stages];
  X x[Rows][Depth + 8];
  float parts[Warps][Matrices][Rows][BlockColumns];
};

// It counts, and does not divide a number of turns: NVRTC 13 narrows that to 8 bits, wrongly.
struct Turn {
  int matrix = 0, line = 0;
  void advance() {
    line += Lines;
    if (line == BlockColumns) line = 0, matrix++;
  }
};

#if IN_BULK
struct Loads {
  Barrier* full;
  void start() {
    __shared__ Barrier barriers[Stages];
    full = barriers;
    if (threadIdx.x < Stages) start_barrier(full + threadIdx.x, Warps);
    publish_shared();
    __syncthreads();
  }
  // A warp starts one copy after another, so all take part.
  void fetch(Stage& to, int stage, const X* from, int lines, int depth) {
    const int warp = threadIdx.x / 32;
    if (threadIdx.x % 32) return;
    arrive_expecting(full + stage, (maximum(lines - warp, 0) + Warps - 1) / Warps * 2 * depth);
    for (int line = warp; line < lines; line += Warps) copy_bytes(to[line], from + line * Depth, 2 * depth, full + stage);
  }
  void commit() {}
  void wait(int stage, int round) { wait_for_phase(full + stage, round); }
  void release() { __syncthreads(); }
};
#else
// Each warp copies what it will read.
struct Loads {
  void start() {}
  void fetch(Stage& to, int, const X* from, int lines, int depth) {
    constexpr int Vectors = Chunk / 8;
    const int line = threadIdx.x % 32 / Vectors, at = threadIdx.x / 32 * Chunk + threadIdx.x % Vectors * 8;
    UNROLL for (int first = 0; first < Lines; first += 32 / Vectors)
      if (first + line < lines && at < depth) copy_async(&to[first + line][at], from + (line * Depth + at) + first * Depth, true);
  }
  void commit() { commit_copies(); }
  void wait(int, int) {
    wait_for_copies<Stages - 1>();
    __syncwarp();
  }
  void release() { __syncwarp(); }
};
#endif

extern "C" __global__ void __launch_bounds__(Threads) kernel(PARAMETERS) {
  const int warp = threadIdx.x / 32, thread = threadIdx.x % 32;
  const int first_column = (int64)blockIdx.x * Columns / Blocks;
  const int count = (int64)(blockIdx.x + 1) * Columns / Blocks - first_column;
  Shared& shared = *(Shared*)shared_memory();
  Loads loads;
  loads.start();

  Turn next;
  // Calls go through the steps of each turn in order.
  const auto fetch_weights = [&](int step, int stage) {
    if (next.matrix < Matrices) {
      const X* const from = MATRIX(next.matrix) + (first_column + next.line) * Depth + step * StepDepth;
      loads.fetch(shared.ring[stage], stage, from, minimum(count - next.line, Lines), minimum(Depth - step * StepDepth, StepDepth));
    }
    loads.commit();
    if (step == TurnSteps - 1) next.advance();
  };
  prefetch_constants(ARGUMENTS);
  UNROLL for (int stage = 0; stage < Stages; stage++) fetch_weights(stage % TurnSteps, stage);
  wait_for_previous_kernel<false>();
  if (next.matrix == Matrices) start_next_kernel();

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

  int stage = 0, round = 0;
  _Pragma("unroll 1") for (Turn turn; turn.matrix < Matrices; turn.advance()) {
    float sums[2][4] = {};
    UNROLL for (int step = 0; step < TurnSteps; step++) {
      const int first = step * StepDepth + warp * Chunk;
      const X* const line = &shared.ring[stage][minimum(thread % 16, Lines - 1)][warp * Chunk + thread / 16 * 8];
      const X* const row = &shared.x[minimum(thread % 8, Rows - 1)][first + thread / 8 * 8];
      loads.wait(stage, round);
      UNROLL for (int depth = 0; depth < Chunk; depth += 32) {
        if ((step + 1) * StepDepth > Depth && first + depth >= Depth) break;
        unsigned x[4], w[2][4];
        load_matrices(x, row + depth);
        LANES(2) load_matrices(w[lane], line + depth + lane * 16);
        LANES(2) multiply_add(X{}, sums[lane], w[lane], x[2 * lane], x[2 * lane + 1]);
      }
      loads.release();
      fetch_weights((step + Stages) % TurnSteps, stage);
      if ((step + Stages + 1) % TurnSteps == 0 && next.matrix == Matrices) start_next_kernel();
      if (++stage == Stages) stage = 0, round++;
    }
    LANES(4) {
      const int row = thread % 4 * 2 + lane % 2, line = lane / 2 * 8 + thread / 4;
      if (row < Rows && line < Lines) shared.parts[warp][turn.matrix][row][turn.line + line] = sums[0][lane] + sums[1][lane];
    }
  }
  __syncthreads();
  each_output([&](int i, int row, int at) {
    float totals[Matrices] = {};
    UNROLL for (int matrix = 0; matrix < Matrices; matrix++) LANES(Warps) totals[matrix] += shared.parts[lane][matrix][row][at];
    finish(totals, by_column[i], by_element[i], row, first_column + at, ARGUMENTS);
  });
}
