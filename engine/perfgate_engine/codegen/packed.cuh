// A few rows times weights of 4 or 8 bits, which are unpacked in registers. `packed.py` defines the
// types and sizes and `grid_at`, and `result.py` what becomes of the sums.
//
// Reading the weights is the limit, so a block asks for them while the kernel before it still runs.
// Its warps share the depth in chunks, and each has a ring of its own. The weights are the tensor
// cores' left operand, because that one has 16 lines and the other 8. They are multiplied as whole
// numbers, which 16-bit floats hold exactly, and scales are applied to the sums.
// Of several products by the same rows, a block does the same columns of each.

constexpr int Threads = 32 * Warps, TileColumns = 16 * ColumnBlocks, TileRows = 8 * RowBlocks;
constexpr int Lines = Matrices * TileColumns, LineBlocks = Lines / 16;
constexpr int RowTiles = (Rows + TileRows - 1) / TileRows;
constexpr int ColumnBytes = Depth / 8 * Bits, Chunks = (ColumnBytes + 127) / 128;
constexpr int Steps = (Chunks + Warps - 1) / Warps;
// A chunk is 128 bytes of each column. A unit is 32 numbers, and a run the units with one scale.
constexpr int Units = 32 / Bits, Runs = Units / RunUnits;
constexpr int Outputs = (TileRows * TileColumns + Threads - 1) / Threads;

struct Stage {
  // Lines are one vector longer than their contents, to spread them over the banks.
  unsigned char lines[Lines][128 + 16];
  Vector<float, 2> grid[Runs][Lines];
};

// A float whose last mantissa bit counts 1, twice in a word.
constexpr unsigned Counters = IsBfloat ? 0x43004300 : 0x64006400;
constexpr float Counter = IsBfloat ? 128 : 1024;

// Of a word's numbers less the zero point, a pair: i and i + 4 of eight, or 2i and 2i + 1 of four.
inline unsigned pair_of(unsigned word, int i, float zero) {
  const unsigned offsets = pack(X{}, -Counter - zero, -Counter - zero);
  // A half has room for a byte's upper number where it lies, and then counts it 16 times.
  if (Bits == 4 && !IsBfloat && i % 2)
    return multiply_add_pairs(X{}, keep_and_set<0x00f000f0, Counters>(word >> 4 * (i - 1)), pack(X{}, 1.f / 16, 1.f / 16),
                              pack(X{}, -Counter / 16 - zero, -Counter / 16 - zero));
  if constexpr (Bits == 4) return add_pairs(X{}, keep_and_set<0x000f000f, Counters>(word >> 4 * i), offsets);
  else if constexpr (IsBfloat) {
    const auto number = [&](unsigned char byte) { return is_fp8<W> ? widen(fp8{byte}) : dequantise(byte, 1.f, (char)0); };
    return pack(X{}, number(word >> 16 * i) - zero, number(word >> (16 * i + 8)) - zero);
  } else if constexpr (is_fp8<W>) return as_halves(fp8{}, word >> 16 * i);
  else return add_pairs(X{}, __byte_perm(word, Counters, i ? 0x5352 : 0x5150), offsets);
}

// The thread's share of a unit of x, in the order of `pair_of`.
inline void load_unit(unsigned (&to)[4], const X* unit, int quarter, bool valid) {
  if constexpr (Bits == 4) {
    Vector<unsigned, 4> words = {};
    if (valid) words = ((const Vector<unsigned, 4>*)unit)[quarter];
    LANES(4) to[lane] = __byte_perm(words.at[lane / 2], words.at[lane / 2 + 2], lane % 2 ? 0x7632 : 0x5410);
  } else {
    Vector<unsigned, 2> words[2] = {};
    LANES(2) if (valid) words[lane] = ((const Vector<unsigned, 2>*)unit)[4 * lane + quarter];
    LANES(4) to[lane] = words[lane / 2].at[lane % 2];
  }
}

extern "C" __global__ void __launch_bounds__(Threads) kernel(PARAMETERS) {
  const int warp = threadIdx.x / 32, thread = threadIdx.x % 32;
  const int first_row = blockIdx.x % RowTiles * TileRows, first_column = blockIdx.x / RowTiles * TileColumns;
  Stage* const stages = (Stage*)shared_memory() + warp * Stages;

  const auto fetch_weights = [&](int step) {
    const int byte = (step * Warps + warp) * 128 + thread % 8 * 16;
    UNROLL for (int first = 0; first < Lines; first += 4) {
      const int column = first_column + first % TileColumns + thread / 8;
      const bool valid = byte < ColumnBytes && column < Columns;
      copy_async(&stages[step % Stages].lines[first + thread / 8][thread % 8 * 16],
                 (const char*)MATRIX(first / TileColumns) + (valid ? column * ColumnBytes + byte : 0), valid);
    }
  };
  const auto fetch_grid = [&](int step) {
    UNROLL for (int start = 0; start < TileColumns * Runs; start += 32) {
      const int line = minimum((start + thread) / Runs, TileColumns - 1), run = (start + thread) % Runs;
      const int depth = minimum(((step * Warps + warp) * Runs + run) * RunUnits * 32, Depth - 1);
      Vector<float, 2> grid[Matrices];
      LANES(Matrices) grid[lane] = grid_at(lane, minimum(first_column + line, Columns - 1), depth / BlockDepth, ARGUMENTS);
      LANES(Matrices) if (start + thread < TileColumns * Runs) stages[step % Stages].grid[run][lane * TileColumns + line] = grid[lane];
    }
  };
  UNROLL for (int step = 0; step < Stages; step++) {
    fetch_weights(step);
    commit_copies();
  }
  UNROLL for (int step = 0; step < Stages; step++) fetch_grid(step);
  wait_for_previous_kernel();

  ByColumn by_column[Outputs];
  ByElement by_element[Outputs];
  const auto each_output = [&](auto visit) {
    UNROLL for (int i = 0; i < Outputs; i++) {
      const int line = (i * Threads + threadIdx.x) / TileColumns, at = (i * Threads + threadIdx.x) % TileColumns;
      if (line < TileRows && first_row + line < Rows && first_column + at < Columns) visit(i, line, at);
    }
  };
  each_output([&](int i, int line, int at) {
    fetch(by_column[i], first_column + at, ARGUMENTS);
    fetch(by_element[i], first_row + line, first_column + at, ARGUMENTS);
  });

  float sums[LineBlocks][RowBlocks][4] = {};
  for (int step = 0; step < Steps && step * Warps + warp < Chunks; step++) {
    unsigned x[RowBlocks][Units][4];
    UNROLL for (int m = 0; m < RowBlocks; m++)
      UNROLL for (int unit = 0; unit < Units; unit++) {
        const int row = first_row + m * 8 + thread / 4, depth = ((step * Warps + warp) * Units + unit) * 32;
        load_unit(x[m][unit], x0 + row * XStride + depth, thread % 4, row < Rows && depth < Depth);
      }
    wait_for_copies<Stages - 1>();
    __syncwarp();
    const Stage& stage = stages[step % Stages];
    UNROLL for (int n = 0; n < LineBlocks; n++) {
      // A word of every vector of the thread's two lines.
      unsigned words[4][4];
      LANES(4) load_matrices(words[lane], &stage.lines[n * 16 + thread % 16][lane * 32 + thread / 16 * 16]);
      UNROLL for (int run = 0; run < Runs; run++) {
        Vector<float, 2> grid[2];
        LANES(2) grid[lane] = stage.grid[run][n * 16 + lane * 8 + thread / 4];
        float part[RowBlocks][4] = {};
        UNROLL for (int k = 2 * run * RunUnits; k < 2 * (run + 1) * RunUnits; k++) {
          const int vector = Bits == 4 ? k / 2 : k, first_pair = Bits == 4 ? k % 2 * 2 : 0;
          unsigned w[4];
          LANES(4) w[lane] = pair_of(words[vector / 2][vector % 2 * 2 + lane % 2], first_pair + lane / 2, grid[lane % 2].at[1]);
          UNROLL for (int m = 0; m < RowBlocks; m++)
            multiply_add(X{}, part[m], w, x[m][k / 2][k % 2 * 2], x[m][k / 2][k % 2 * 2 + 1]);
        }
        UNROLL for (int m = 0; m < RowBlocks; m++) LANES(4) sums[n][m][lane] += part[m][lane] * grid[lane / 2].at[0];
      }
    }
    if (step + Stages < Steps) {
      __syncwarp();
      fetch_weights(step + Stages);
      fetch_grid(step + Stages);
    }
    commit_copies();
  }

  // The warps' parts meet in shared memory, each where its own ring was.
  wait_for_copies<0>();
  __syncwarp();
  const auto part = [](int warp, int line, int at) -> float& {
    return ((float*)((Stage*)shared_memory() + warp * Stages))[line * (Lines + 1) + at];
  };
  static_assert(TileRows * (Lines + 1) * sizeof(float) <= sizeof(Stage));
  UNROLL for (int n = 0; n < LineBlocks; n++)
    UNROLL for (int m = 0; m < RowBlocks; m++)
      LANES(4) part(warp, m * 8 + thread % 4 * 2 + lane % 2, n * 16 + lane / 2 * 8 + thread / 4) = sums[n][m][lane];
  __syncthreads();
  each_output([&](int i, int line, int at) {
    float totals[Matrices] = {};
    UNROLL for (int matrix = 0; matrix < Matrices; matrix++) LANES(Warps) totals[matrix] += part(lane, line, matrix * TileColumns + at);
    finish(totals, by_column[i], by_element[i], first_row + line, first_column + at, ARGUMENTS);
  });
}
