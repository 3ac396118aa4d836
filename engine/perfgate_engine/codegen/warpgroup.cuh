// An implicit GEMM on Hopper's warpgroups. `warpgroup.py` defines the types, sizes and tensor maps,
// and `result.py` what becomes of the sums.
//
// A block stays on its SM and takes every Blocks-th tile. A thread for each operand has TMA copy
// it into a ring of stages. Teams of warpgroups take the tiles in turn, so that one team multiplies
// while the others work on their results.
//
// An SM takes in about 40 bytes a cycle, which is the limit for narrow tiles. So a block keeps its
// weights if they fit, and the cells of a window's line can share one copy of the pixels.
//
// Where tiles are few and deep, the blocks of a cluster split the depth of one, and each finishes
// some of its pieces. That spreads the loads over more SMs without the repeats of smaller tiles.
//
// wgmma leaves a thread two adjacent columns of every eight. The weights' map shuffles their lines
// on the way in, so that those are runs of Lanes adjacent columns, which are stored from registers.

constexpr int Consumers = Teams * TeamGroups;
constexpr int GroupRows = 64 * RowBlocks, TileRows = TeamGroups * GroupRows;
// The rows that tiles are cut from. Where a step has several cells, each line of outputs ends in
// rows that are thrown away, so that the next cell of every window is simply the next line of x.
constexpr int Overhang = (StepCells - 1) * DilationX, LineRows = OutWidth + Overhang;
constexpr int AllRows = Rows / OutWidth * LineRows;
constexpr int RowTiles = (AllRows + TileRows - 1) / TileRows;
constexpr int ColumnTiles = (Columns + TileColumns - 1) / TileColumns;
constexpr int Tiles = RowTiles * ColumnTiles;
constexpr int PixelBytes = Channels * sizeof(X), StepBytes = StepParts * LineBytes;
constexpr int CellSteps = (PixelBytes + StepBytes - 1) / StepBytes;
constexpr int Steps = WindowHeight * WindowWidth / StepCells * CellSteps / Splits;
constexpr int WBytes = StepCells * TileColumns * StepBytes;
// A step is made of parts, each with one line of channels.
constexpr int XPart = XRoom / StepParts, WPart = WRoom / StepParts;
constexpr int Runs = TileColumns / (4 * Lanes), ThreadRows = 2 * RowBlocks, Pieces = Runs * ThreadRows;
// How many pieces of the result have their loads under way.
constexpr int Affordable = SpareBytes / sizeof(ByElement);
constexpr int Ahead = Affordable < 1 ? 1 : Affordable < Pieces ? Affordable : Pieces;

inline int first_tile() { return blockIdx.x / Splits; }
inline int first_step() { return blockIdx.x % Splits * Steps; }
// Neighbouring blocks share a tile of the larger operand.
inline int row_of(int tile) { return (RowsOutside ? tile / ColumnTiles : tile % RowTiles) * TileRows; }
inline int column_of(int tile) { return (RowsOutside ? tile % ColumnTiles : tile / RowTiles) * TileColumns; }

// wgmma's name for swizzled lines in shared memory.
inline uint64 describe(const char* lines) {
  constexpr uint64 Swizzle = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  return (shared_address(lines) >> 4 & 0x3fff) | 1 << 16 | (uint64)(8 * LineBytes >> 4) << 32 | Swizzle << 62;
}

struct Ring {
  char* start;
  char* x(unsigned count) const { return start + count % Stages * XRoom; }
  char* w(unsigned count, int step) const { return x(0) + Stages * XRoom + (KeepsWeights ? step : count % Stages) * WRoom; }
  Barrier* kept() const { return (Barrier*)(x(0) + Stages * XRoom + (KeepsWeights ? Steps : Stages) * WRoom); }
  Barrier* full(unsigned count) const { return kept() + 1 + count % Stages; }
  Barrier* empty(unsigned count) const { return full(count) + Stages; }
  Barrier* turn(unsigned number) const { return full(0) + 2 * Stages + number % Teams; }
  Vector<Sum, 4>* mail() const { return (Vector<Sum, 4>*)((char*)kept() + 512); }
};

// Calls `fetch(count, tile, step)` for each step of the block, once its stage is free.
template <class F> void each_step(const Ring ring, F fetch) {
  unsigned count = 0;
  for (int tile = first_tile(); tile < Tiles; tile += Blocks)
    _Pragma("unroll 1") for (unsigned step = 0; step < Steps; step++, count++) {
      if (count >= Stages) wait_for_phase(ring.empty(count), count / Stages - 1);
      fetch(count, tile, first_step() + step);
    }
}

inline void produce_x(const Ring ring, const TensorMap& map) {
  wait_for_previous_kernel();
  each_step(ring, [&](unsigned count, int tile, unsigned step) {
    const int row = row_of(tile), image = row / LineRows / OutHeight;
    const int top = row / LineRows % OutHeight * StrideY - PadY, left = row % LineRows * StrideX - PadX;
    const unsigned cell = step / CellSteps * StepCells;
    arrive_expecting(ring.full(count), XLines * StepBytes);
    UNROLL for (int part = 0; part < StepParts; part++) {
      const unsigned byte = step % CellSteps * StepBytes + part * LineBytes;
      if (IsMatrix) copy_box(ring.x(count) + part * XPart, map, ring.full(count), byte, row);
      else copy_cells(ring.x(count) + part * XPart, map, ring.full(count), byte, left, top, image,
                      cell % WindowWidth * DilationX, cell / WindowWidth * DilationY);
    }
  });
}

// Constant weights are fetched while the kernel before is still running.
inline void produce_w(const Ring ring, const TensorMap& map) {
  const auto fetch = [&](Barrier* barrier, unsigned count, int tile, unsigned step) {
    UNROLL for (int part = 0; part < StepParts; part++)
      UNROLL for (int cell = 0; cell < StepCells; cell++) {
        const int byte = (step / CellSteps * StepCells + cell) * PixelBytes + step % CellSteps * StepBytes;
        copy_deep_box(ring.w(count, step) + part * WPart + cell * TileColumns * LineBytes, map, barrier,
                      byte + part * LineBytes, column_of(tile) / (4 * Lanes));
      }
  };
  if (!ConstantWeights) wait_for_previous_kernel();
  if (KeepsWeights) {
    arrive_expecting(ring.kept(), Steps * WBytes);
    for (int step = 0; step < Steps; step++) fetch(ring.kept(), 0, blockIdx.x, step);
    return;
  }
  each_step(ring, [&](unsigned count, int tile, unsigned step) {
    arrive_expecting(ring.full(count), WBytes);
    fetch(ring.full(count), count, tile, step);
    // The next kernel may start once every thread has been here.
    if (ConstantWeights && count == Stages - 1) wait_for_previous_kernel();
  });
}

// Where the region computes the left operand, each warpgroup does so on its own lines, in place.
constexpr int LineVectors = LineBytes / 16;
inline int vector_of(int step, int part) { return ((first_step() + step) * StepParts + part) * LineVectors + threadIdx.x % LineVectors; }
inline void fetch_channels(ByChannel (&to)[StepParts], int step, PARAMETERS) {
  LANES(StepParts) if (vector_of(step, lane) < PixelBytes / 16) fetch(to[lane], vector_of(step, lane), ARGUMENTS);
}
inline void prepare_lines(char* lines, int group, int step, ByChannel (&next)[StepParts], PARAMETERS) {
  ByChannel own[StepParts];
  LANES(StepParts) own[lane] = next[lane];
  fetch_channels(next, step + 1, ARGUMENTS);
  LANES(StepParts) if (vector_of(step, lane) < PixelBytes / 16) {
    UNROLL for (int start = 0; start < GroupRows * LineBytes; start += 128 * 16) {
      const unsigned at = start + threadIdx.x % 128 * 16;
      prepare((X*)(lines + lane * XPart + (at ^ at / 128 % LineVectors * 16)), own[lane], vector_of(step, lane), ARGUMENTS);
    }
  }
  publish_shared();
  sync_warpgroup(group);
}

inline void consume(const Ring ring, const int group, PARAMETERS) {
  const int thread = threadIdx.x % 32, group_row = group % TeamGroups * GroupRows;
  wait_for_previous_kernel();
  if (KeepsWeights) wait_for_phase(ring.kept(), 0);
  for (unsigned turn = group / TeamGroups; first_tile() + turn * Blocks < Tiles; turn += Teams) {
    const int tile = first_tile() + turn * Blocks;
    const int first_row = row_of(tile) + group_row + threadIdx.x / 32 % 4 * 16 + thread / 4;
    const int first_vector = column_of(tile) / Lanes + thread % 4;
    const auto place = [&](int piece) -> unsigned { return first_row + piece % ThreadRows / 2 * 64 + piece % 2 * 8; };
    const auto row = [&](int piece) -> int { return place(piece) - place(piece) / LineRows * Overhang; };
    const auto vector = [&](int piece) { return first_vector + piece / ThreadRows * 4; };
    const auto in_columns = [&](int piece) { return Columns % TileColumns == 0 || vector(piece) < Columns / Lanes; };
    const auto inside = [&](int piece) {
      if (piece % Splits != blockIdx.x % Splits) return false;
      return (AllRows % TileRows == 0 || place(piece) < AllRows) && place(piece) % LineRows < OutWidth && in_columns(piece);
    };
    ByColumn by_column[2];
    ByElement by_element[Ahead];
    const auto fetch_columns = [&](int piece) {
      if (piece < Pieces && in_columns(piece)) fetch(by_column[piece / ThreadRows % 2], vector(piece), ARGUMENTS);
    };
    const auto fetch_elements = [&](int piece) {
      if (piece < Pieces && inside(piece)) fetch(by_element[piece % Ahead], row(piece), vector(piece), ARGUMENTS);
    };
    ByChannel by_channel[StepParts];
    fetch_channels(by_channel, 0, ARGUMENTS);
    fetch_columns(0);
    UNROLL for (int piece = 0; piece < Ahead; piece++) fetch_elements(piece);

    // A barrier only tells odd phases from even ones, so no team may run ahead of the one before.
    if (Teams > 1 && turn) wait_for_phase(ring.turn(turn), (turn - 1) / Teams);
    Sum sums[RowBlocks][TileColumns / 2];
    unsigned count = turn * Steps;
    _Pragma("unroll 1") for (int step = 0; step < Steps; step++, count++) {
      wait_for_phase(ring.full(count), count / Stages);
      if (Prepares) prepare_lines(ring.x(count) + group_row * LineBytes, group, step, by_channel, ARGUMENTS);
      const uint64 x = describe(ring.x(count) + group_row * LineBytes), w = describe(ring.w(count, step));
      start_products();
      UNROLL for (int n = 0; n < StepParts * StepCells; n++) {
        const int part = n / StepCells, cell = n % StepCells;
        UNROLL for (int byte = 0; byte < LineBytes; byte += 32)
          UNROLL for (int block = 0; block < RowBlocks; block++)
            MULTIPLY_TILES(sums[block], x + (part * XPart + (block * 64 + cell * DilationX) * LineBytes + byte) / 16,
                           w + (part * WPart + cell * TileColumns * LineBytes + byte) / 16, n || byte ? 1 : step);
      }
      commit_products();
      wait_for_products<1>();
      if (step && thread == 0) arrive(ring.empty(count - 1));
    }
    if (Teams > 1 && thread == 0) arrive(ring.turn(turn + 1));
    wait_for_products<0>();
    if (thread == 0) arrive(ring.empty(count - 1));
    UNROLL for (int block = 0; block < RowBlocks; block++) LANES(TileColumns / 2) settle(sums[block][lane]);

    const auto sum_of = [&](int piece, int lane) {
      return sums[piece % ThreadRows / 2][(piece / ThreadRows * Lanes + lane / 2 * 2 + piece % 2) * 2 + lane % 2];
    };
    const auto letter = [&](int piece, int sender, int lane) {
      return ring.mail() + ((piece - piece % Splits + sender) * Lanes + lane) / 4 * 128 + threadIdx.x;
    };
    if constexpr (Splits > 1) {
      UNROLL for (int piece = 0; piece < Pieces; piece++)
        UNROLL for (int first = 0; first < Lanes; first += 4) {
          Vector<Sum, 4> four;
          LANES(4) four.at[lane] = sum_of(piece, first + lane);
          send(piece % Splits, letter(piece, blockIdx.x % Splits, first), four);
        }
      sync_cluster();
    }

    UNROLL for (int piece = 0; piece < Pieces; piece++) {
      const int run = piece / ThreadRows;
      if (piece % ThreadRows == ThreadRows - 1) fetch_columns(piece + 1);
      Sum own[Lanes];
      LANES(Lanes) own[lane] = Splits > 1 ? 0 : sum_of(piece, lane);
      if (Splits > 1 && inside(piece))
        UNROLL for (int sender = 0; sender < Splits; sender++) LANES(Lanes) own[lane] += letter(piece, sender, lane)->at[lane % 4];
      if (inside(piece)) finish(own, by_column[run % 2], by_element[piece % Ahead], row(piece), vector(piece), ARGUMENTS);
      fetch_elements(piece + Ahead);
    }
  }
}

extern "C" __global__ void CLUSTER __launch_bounds__(Threads, 1)
kernel(const __grid_constant__ TensorMap x_map, const __grid_constant__ TensorMap w_map, PARAMETERS) {
  // Swizzling goes by the address, in periods of up to 1,024 bytes.
  const Ring ring = {shared_memory() + -shared_address(shared_memory()) % 1024};
  if (threadIdx.x == 128 * Consumers) {
    prefetch_map(x_map);
    prefetch_map(w_map);
    for (int stage = 0; stage < Stages; stage++) {
      start_barrier(ring.full(stage), 1 + !KeepsWeights);
      start_barrier(ring.empty(stage), 4 * TeamGroups);
    }
    for (int team = 0; team < Teams; team++) start_barrier(ring.turn(team), 4 * TeamGroups);
    start_barrier(ring.kept(), 1);
    publish_shared();
  }
  // No block may be sent anything before it has started.
  if constexpr (Splits > 1) sync_cluster();
  else __syncthreads();
  // The shuffle tells the compiler that a warp agrees on it.
  const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (group == Consumers) {
    if constexpr (Consumers > 1) release_registers<ProducerRegisters>();
    if (threadIdx.x == 128 * Consumers) produce_x(ring, x_map);
    if (threadIdx.x == 128 * Consumers + 32) produce_w(ring, w_map);
  } else {
    if constexpr (Consumers > 1) claim_registers<ConsumerRegisters>();
    consume(ring, group, ARGUMENTS);
  }
}
