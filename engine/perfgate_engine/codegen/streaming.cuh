// A few rows times weights of 16 or 4 bits, column by column. `streaming.py` defines the types, the
// sizes and `prepare`, and `result.py` what becomes of the sums.
//
// Reading the weights is the limit. Each SM takes an equal share of the columns, 16 at a turn, and
// its warps share the depth. The weights are the tensor cores' left operand, because that one has 16
// lines and the other 8. A block fills its ring while the kernel before it still runs, and lets the
// next one start as soon as it has asked for its last weights.

// Weights are moved as if they had 16 bits, so a column is `Length` long. So are steps and chunks.
constexpr int Packing = 16 / Bits, Length = Depth / Packing;
constexpr int Threads = 32 * Warps, BlockColumns = Turns * Lines, StepLength = Warps * Chunk;
constexpr int TurnSteps = (Length + StepLength - 1) / StepLength;
constexpr int Outputs = (Rows * BlockColumns + Threads - 1) / Threads;

// Lines are one vector longer than their contents, to spread them over the banks.
typedef X Stage[Lines][StepLength + 8];
struct Shared {
  Stage ring[Stages];
  X x[Rows][Depth + 8];
  float parts[Warps][Matrices][Rows][BlockColumns];
  Vector<float, 2> grid[Scales ? Scales : 1][Scales ? BlockColumns : 1];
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
    for (int line = warp; line < lines; line += Warps) copy_bytes(to[line], from + line * Length, 2 * depth, full + stage);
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
      if (first + line < lines && at < depth) copy_async(&to[first + line][at], from + (line * Length + at) + first * Length, true);
  }
  void commit() { commit_copies(); }
  void wait(int, int) {
    wait_for_copies<Stages - 1>();
    __syncwarp();
  }
  void release() { __syncwarp(); }
};
#endif

// `w` holds four vectors of each of 16 columns, from `depth` on.
inline void multiply(float (&sums)[2][4], const unsigned (&w)[2][4], const Shared& shared, int depth, int first_line) {
  const int thread = threadIdx.x % 32;
#if PACKED
  UNROLL for (int run = 0; run < 4; run += RunUnits) {
    Vector<float, 2> grid[2];
    LANES(2) grid[lane] = shared.grid[(depth + run * 32) / BlockDepth][first_line + minimum(lane * 8 + thread / 4, Lines - 1)];
    float parts[2][4] = {};
    UNROLL for (int unit = run; unit < run + RunUnits; unit++) {
      unsigned x[4];
      load_unit(x, &shared.x[minimum(thread / 4, Rows - 1)][depth + unit * 32], thread % 4, true);
      UNROLL for (int half = 0; half < 2; half++) {
        unsigned pairs[4];
        LANES(4) pairs[lane] = pair_of(w[unit / 2][unit % 2 * 2 + lane % 2], half * 2 + lane / 2, grid[lane % 2].at[1]);
        multiply_add(X{}, parts[half], pairs, x[2 * half], x[2 * half + 1]);
      }
    }
    LANES(4) sums[0][lane] += (parts[0][lane] + parts[1][lane]) * grid[lane / 2].at[0];
  }
#else
  unsigned x[4];
  load_matrices(x, &shared.x[minimum(thread % 8, Rows - 1)][depth + thread / 8 * 8]);
  LANES(2) multiply_add(X{}, sums[lane], w[lane], x[2 * lane], x[2 * lane + 1]);
#endif
}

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
      const X* const from = MATRIX(next.matrix) + (first_column + next.line) * Length + step * StepLength;
      loads.fetch(shared.ring[stage], stage, from, minimum(count - next.line, Lines), minimum(Length - step * StepLength, StepLength));
    }
    loads.commit();
    if (step == TurnSteps - 1) next.advance();
  };
  prefetch_constants(ARGUMENTS);
  UNROLL for (int stage = 0; stage < Stages; stage++) fetch_weights(stage % TurnSteps, stage);
#if PACKED
  // All loads come before the first store, so that they wait together.
  constexpr int Cells = BlockColumns * Scales, Shares = (Cells + Threads - 1) / Threads;
  Vector<float, 2> grid[Shares];
  const auto cell = [](int share) { return share * Threads + (int)threadIdx.x; };
  LANES(Shares) grid[lane] = grid_at(minimum(first_column + cell(lane) / Scales, Columns - 1), cell(lane) % Scales, ARGUMENTS);
  LANES(Shares) if (cell(lane) < Cells) shared.grid[cell(lane) % Scales][cell(lane) / Scales] = grid[lane];
#endif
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
      const int first = step * StepLength + warp * Chunk;
      const X* const line = &shared.ring[stage][minimum(thread % 16, Lines - 1)][warp * Chunk + thread / 16 * 8];
      loads.wait(stage, round);
      UNROLL for (int depth = 0; depth < Chunk; depth += 32) {
        if ((step + 1) * StepLength > Length && first + depth >= Length) break;
        unsigned w[2][4];
        LANES(2) load_matrices(w[lane], line + depth + lane * 16);
        multiply(sums, w, shared, (first + depth) * Packing, turn.line);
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
