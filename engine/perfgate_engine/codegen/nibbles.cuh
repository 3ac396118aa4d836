// Many rows times weights of 4 bits, on Hopper's warpgroups. `nibbles.py` defines the types, sizes,
// tensor maps and `grid_at`, and `result.py` what becomes of the sums.
//
// wgmma takes only its left operand from registers, so that is the weights, and the sums come out
// transposed. A warpgroup unpacks the next weights while it multiplies the last. In the last
// warpgroup, a thread has TMA fill a ring of stages, and two warps add the scales and zero points.
// Where tiles are few, two blocks of a cluster split the depth, and each finishes half the rows.

constexpr int TileColumns = 64 * Groups, RowTiles = (Rows + TileRows - 1) / TileRows;
constexpr int Steps = (Depth + StepDepth - 1) / StepDepth / Splits, Parts = StepDepth / 64, Runs = StepDepth / RunDepth;
constexpr int WLine = StepDepth / 2, SumLine = 64 + 4, Pieces = TileRows / 16;

struct alignas(1024) Stage {
  X x[Parts][TileRows][64];
  unsigned char w[TileColumns][WLine];
  // For a pair of weights: their scale, and what leaves each less its zero point.
  Vector<unsigned, 2> grid[Runs][TileColumns];
};
struct Shared {
  union {
    Stage stages[Stages];
    struct {
      float sums[Groups][TileRows][SumLine];
      Vector<float, 4> mail[Splits > 1 ? (Pieces + 1) / 2 : 1][2][128];
    } end;
  };
  Barrier full[Stages], empty[Stages];
};
static_assert(sizeof(Shared) + 1024 <= SharedBytes);

// A float whose last mantissa bit counts 1, twice in a word.
constexpr unsigned Counters = IsBfloat ? 0x43004300 : 0x64006400;
constexpr float Counter = IsBfloat ? 128 : 1024;
// A half has room for a byte's upper weight where it lies, and then counts it 16 times.
constexpr unsigned Nibbles = IsBfloat ? 0x000f000f : 0x00f0000f;
constexpr float Upper = IsBfloat ? 1 : 16;

typedef Vector<unsigned, 4> Unit;  // 32 weights of one column.

// Of a unit's bytes, a thread needs the one at its place in each word. Its two weights become a pair.
inline unsigned pair_of(unsigned word, Vector<unsigned, 2> grid) {
  const unsigned picks = threadIdx.x % 4 * 0x101 + 0x400;
  const unsigned counted = (__byte_perm(word, IsBfloat ? word >> 4 : word, picks) & Nibbles) | Counters;
  const unsigned whole = multiply_add_pairs(X{}, counted, pack(X{}, 1.f, 1.f / Upper), grid.at[1]);
  return multiply_add_pairs(X{}, whole, grid.at[0], 0);
}

inline void leave_ring() { Splits > 1 ? sync_cluster() : __syncthreads(); }

inline void produce(Shared& shared, const TensorMap& x_map, const TensorMap& w_map, int first_row, int first_column, PARAMETERS) {
  const int thread = threadIdx.x % 128, first_step = blockIdx.x % Splits * Steps;
  const auto wait_for_room = [&](int step) {
    if (step >= Stages) wait_for_phase(&shared.empty[step % Stages], step / Stages - 1);
  };
  if (thread < 64) {
    for (int step = 0; step < Steps; step++) {
      Vector<float, 2> grid[Groups * Runs];
      LANES(Groups * Runs) {
        const int at = lane * 64 + thread, depth = minimum((first_step + step) * StepDepth + at % Runs * RunDepth, Depth - 1);
        grid[lane] = grid_at(0, minimum(first_column + at / Runs, Columns - 1), depth / BlockDepth, ARGUMENTS);
      }
      wait_for_room(step);
      LANES(Groups * Runs) {
        const float scale = grid[lane].at[0], zero = grid[lane].at[1];
        shared.stages[step % Stages].grid[thread % Runs][(lane * 64 + thread) / Runs] = {pack(X{}, scale, scale), pack(X{}, -Counter - zero, -Counter / Upper - zero)};
      }
      arrive(&shared.full[step % Stages]);
    }
  } else if (thread == 64) {
    const auto fetch_w = [&](int step) {
      arrive_expecting(&shared.full[step % Stages], sizeof(Stage::x) + sizeof(Stage::w));
      copy_box((char*)shared.stages[step % Stages].w, w_map, &shared.full[step % Stages], (first_step + step) * WLine, first_column);
    };
    // The first weights are fetched while the kernel before is still running.
    for (int step = 0; step < Stages; step++) fetch_w(step);
    wait_for_previous_kernel();
    for (int step = 0; step < Steps; step++) {
      wait_for_room(step);
      if (step >= Stages) fetch_w(step);
      LANES(Parts) copy_box((char*)shared.stages[step % Stages].x[lane], x_map, &shared.full[step % Stages], ((first_step + step) * Parts + lane) * 128, first_row);
    }
  }
  __syncwarp();
  leave_ring();
}

inline void consume(Shared& shared, int group, int first_row, int first_column, PARAMETERS) {
  const int thread = threadIdx.x % 32, line = threadIdx.x / 32 * 16 + thread / 4;
  float sums[TileRows / 2];
  unsigned w[4][2][4];
  wait_for_previous_kernel();
  _Pragma("unroll 1") for (int step = 0; step < Steps; step++) {
    const Stage& stage = shared.stages[step % Stages];
    wait_for_phase(&shared.full[step % Stages], step / Stages);
    Unit units[2 * Parts][2];
    const auto load_unit = [&](int unit) {
      LANES(2) units[unit][lane] = ((const Unit*)stage.w[line + lane * 8])[unit ^ line * WLine / 128 % (WLine / 16)];
    };
    load_unit(0);
    UNROLL for (int unit = 0; unit < 2 * Parts; unit++) {
      if (unit + 1 < 2 * Parts) load_unit(unit + 1);
      UNROLL for (int half = 0; half < 2; half++) {
        const auto grid = stage.grid[unit * 32 / RunDepth][line + half * 8];
        LANES(4) w[unit % 4][lane / 2][lane % 2 * 2 + half] = pair_of(units[unit][half].at[lane], grid);
      }
      const uint64 x = (shared_address(stage.x[unit / 2]) >> 4 & 0x3fff) | 1 << 16 | 64ull << 32 | 1ull << 62;
      start_products();
      LANES(2) MULTIPLY_WORDS(sums, w[unit % 4][lane], x + unit % 2 * 4 + 2 * lane, unit || lane ? 1 : step);
      commit_products();
      wait_for_products<2>();
      if (unit == 1 && step) arrive(&shared.empty[(step - 1) % Stages]);
    }
  }
  wait_for_products<0>();
  LANES(TileRows / 2) settle(sums[lane]);

  // The sums are turned in shared memory, where the ring was.
  leave_ring();
  LANES(TileRows / 2) shared.end.sums[group][lane / 4 * 8 + thread % 4 * 2 + lane % 2][line % 64 + lane / 2 % 2 * 8] = sums[lane];
  sync_warpgroup(group);
  const int vector = (first_column + group * 64) / 8 + thread % 8, rank = blockIdx.x % Splits;
  const auto row_of = [&](int piece) -> int { return piece * 16 + threadIdx.x % 128 / 8; };
  const auto sums_of = [&](int piece) { return &shared.end.sums[group][row_of(piece)][thread % 8 * 8]; };
  if constexpr (Splits > 1) {
    for (int piece = 1 - rank; piece < Pieces; piece += 2)
      LANES(2) send(1 - rank, &shared.end.mail[piece / 2][lane][threadIdx.x], ((const Vector<float, 4>*)sums_of(piece))[lane]);
    sync_cluster();
  }
  if (vector >= Columns / 8) return;

  constexpr int Owned = (Pieces + Splits - 1) / Splits, Ahead = Owned < 4 ? Owned : 4;
  const auto row = [&](int own) { return first_row + row_of(own * Splits + rank); };
  const auto inside = [&](int own) { return own * Splits + rank < Pieces && row(own) < Rows; };
  ByColumn by_column;
  ByElement by_element[Ahead];
  fetch(by_column, vector, ARGUMENTS);
  LANES(Ahead) if (inside(lane)) fetch(by_element[lane], row(lane), vector, ARGUMENTS);
  UNROLL for (int own = 0; own < Owned; own++) {
    if (!inside(own)) break;
    float totals[8];
    load<4>(totals, sums_of(own * Splits + rank));
    if constexpr (Splits > 1) LANES(8) totals[lane] += shared.end.mail[own][lane / 4][threadIdx.x].at[lane % 4];
    finish(totals, by_column, by_element[own % Ahead], row(own), vector, ARGUMENTS);
    if (inside(own + Ahead)) fetch(by_element[own % Ahead], row(own + Ahead), vector, ARGUMENTS);
  }
}

extern "C" __global__ void CLUSTER __launch_bounds__(128 * Groups + 128, 1)
kernel(const __grid_constant__ TensorMap x_map, const __grid_constant__ TensorMap w_map, PARAMETERS) {
  Shared& shared = *(Shared*)(shared_memory() + -shared_address(shared_memory()) % 1024);
  const int first_row = blockIdx.x / Splits % RowTiles * TileRows, first_column = blockIdx.x / Splits / RowTiles * TileColumns;
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < Stages; stage++) {
      start_barrier(&shared.full[stage], 1 + 64);
      start_barrier(&shared.empty[stage], 128 * Groups);
    }
    publish_shared();
  }
  __syncthreads();
  // The shuffle tells the compiler that a warp agrees on it.
  const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (group == Groups) {
    if constexpr (Groups > 1) release_registers<56>();
    produce(shared, x_map, w_map, first_row, first_column, ARGUMENTS);
  } else {
    if constexpr (Groups > 1) claim_registers<224>();
    consume(shared, group, first_row, first_column, ARGUMENTS);
  }
}
