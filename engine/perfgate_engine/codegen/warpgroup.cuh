// An implicit GEMM on Hopper's warpgroups. `warpgroup.py` defines the types, sizes and tensor maps,
// and `result.py` what becomes of the sums.
//
// A block stays on its SM and takes every Blocks-th tile. One thread has TMA copy the operands into
// a ring of stages. Teams of warpgroups take the tiles in turn, so that one team multiplies while
// the others work on their results.
//
// wgmma leaves a thread two adjacent columns of every eight. The weights' map shuffles their lines
// on the way in, so that those are runs of Lanes adjacent columns, which are stored from registers.

constexpr int Consumers = Teams * TeamGroups;
constexpr int GroupRows = 64 * RowBlocks, TileRows = TeamGroups * GroupRows;
constexpr int RowTiles = (Rows + TileRows - 1) / TileRows;
constexpr int ColumnTiles = (Columns + TileColumns - 1) / TileColumns;
constexpr int Tiles = RowTiles * ColumnTiles;
constexpr int PixelBytes = Channels * sizeof(X), CellSteps = (PixelBytes + LineBytes - 1) / LineBytes;
constexpr int Steps = WindowHeight * WindowWidth * CellSteps;
constexpr int XBytes = TileRows * LineBytes, WBytes = TileColumns * LineBytes;
constexpr int Runs = TileColumns / (4 * Lanes), ThreadRows = 2 * RowBlocks, Pieces = Runs * ThreadRows;
// How many pieces of the result have their loads under way.
constexpr int Affordable = SpareBytes / sizeof(ByElement);
constexpr int Ahead = Affordable < 1 ? 1 : Affordable < Pieces ? Affordable : Pieces;

// Neighbouring blocks share a tile of the larger operand.
inline int row_of(int tile) { return (Rows >= Columns ? tile / ColumnTiles : tile % RowTiles) * TileRows; }
inline int column_of(int tile) { return (Rows >= Columns ? tile % ColumnTiles : tile / RowTiles) * TileColumns; }

// wgmma's name for swizzled lines in shared memory.
inline uint64 describe(const char* lines) {
  constexpr uint64 Swizzle = LineBytes == 128 ? 1 : LineBytes == 64 ? 2 : 3;
  return (shared_address(lines) >> 4 & 0x3fff) | 1 << 16 | (uint64)(8 * LineBytes >> 4) << 32 | Swizzle << 62;
}

struct Ring {
  char* start;
  char* x(unsigned count) const { return start + count % Stages * StageBytes; }
  char* w(unsigned count) const { return x(count) + XBytes; }
  Barrier* full(unsigned count) const { return (Barrier*)(start + Stages * StageBytes) + count % Stages; }
  Barrier* empty(unsigned count) const { return full(count) + Stages; }
  Barrier* turn(unsigned number) const { return full(0) + 2 * Stages + number % Teams; }
};

inline void produce(const Ring ring, const TensorMap& x_map, const TensorMap& w_map) {
  const auto fetch_w = [&](unsigned count, int tile, int step) {
    arrive_expecting(ring.full(count), XBytes + WBytes);
    const int byte = step / CellSteps * PixelBytes + step % CellSteps * LineBytes;
    copy_deep_box(ring.w(count), w_map, ring.full(count), byte, column_of(tile) / (4 * Lanes));
  };
  constexpr int Early = !ConstantWeights ? 0 : Steps < Stages ? Steps : Stages;
  for (int step = 0; step < Early; step++) fetch_w(step, blockIdx.x, step);
  wait_for_previous_kernel();

  unsigned count = 0;
  for (int tile = blockIdx.x; tile < Tiles; tile += Blocks) {
    const int row = row_of(tile), image = row / OutWidth / OutHeight;
    const int top = row / OutWidth % OutHeight * StrideY - PadY, left = row % OutWidth * StrideX - PadX;
    _Pragma("unroll 1") for (int step = 0; step < Steps; step++, count++) {
      if (count >= Stages) wait_for_phase(ring.empty(count), count / Stages - 1);
      if (count >= Early) fetch_w(count, tile, step);
      const int byte = step % CellSteps * LineBytes, cell = step / CellSteps;
      if (IsMatrix) copy_box(ring.x(count), x_map, ring.full(count), byte, row);
      else copy_cells(ring.x(count), x_map, ring.full(count), byte, left, top, image,
                      cell % WindowWidth * DilationX, cell / WindowWidth * DilationY);
    }
  }
}

// Where the region computes the left operand, each warpgroup does so on its own lines, in place.
constexpr int LineVectors = LineBytes / 16;
inline int vector_of(int step) { return step * LineVectors + threadIdx.x % LineVectors; }
inline void prepare_lines(char* lines, int group, int step, ByChannel& next, PARAMETERS) {
  const ByChannel own = next;
  if (vector_of(step + 1) < PixelBytes / 16) fetch(next, vector_of(step + 1), ARGUMENTS);
  if (vector_of(step) < PixelBytes / 16) {
    UNROLL for (int start = 0; start < GroupRows * LineBytes; start += 128 * 16) {
      const unsigned at = start + threadIdx.x % 128 * 16;
      prepare((X*)(lines + (at ^ at / 128 % LineVectors * 16)), own, vector_of(step), ARGUMENTS);
    }
  }
  publish_shared();
  sync_warpgroup(group);
}

inline void consume(const Ring ring, const int group, PARAMETERS) {
  const int thread = threadIdx.x % 32, group_row = group % TeamGroups * GroupRows;
  wait_for_previous_kernel();
  for (unsigned turn = group / TeamGroups; blockIdx.x + turn * Blocks < Tiles; turn += Teams) {
    const int tile = blockIdx.x + turn * Blocks;
    const int first_row = row_of(tile) + group_row + threadIdx.x / 32 % 4 * 16 + thread / 4;
    const int first_vector = column_of(tile) / Lanes + thread % 4;
    const auto row = [&](int piece) { return first_row + piece % ThreadRows / 2 * 64 + piece % 2 * 8; };
    const auto vector = [&](int piece) { return first_vector + piece / ThreadRows * 4; };
    const auto inside = [&](int piece) {
      return (Rows % TileRows == 0 || row(piece) < Rows) &&
             (Columns % TileColumns == 0 || vector(piece) < Columns / Lanes);
    };
    ByColumn by_column[2];
    ByElement by_element[Ahead];
    const auto fetch_columns = [&](int piece) {
      if (piece < Pieces && inside(piece)) fetch(by_column[piece / ThreadRows % 2], vector(piece), ARGUMENTS);
    };
    const auto fetch_elements = [&](int piece) {
      if (piece < Pieces && inside(piece)) fetch(by_element[piece % Ahead], row(piece), vector(piece), ARGUMENTS);
    };
    ByChannel by_channel;
    if (vector_of(0) < PixelBytes / 16) fetch(by_channel, vector_of(0), ARGUMENTS);
    fetch_columns(0);
    UNROLL for (int piece = 0; piece < Ahead; piece++) fetch_elements(piece);

    // A barrier only tells odd phases from even ones, so no team may run ahead of the one before.
    if (Teams > 1 && turn) wait_for_phase(ring.turn(turn), (turn - 1) / Teams);
    Sum sums[RowBlocks][TileColumns / 2];
    unsigned count = turn * Steps;
    _Pragma("unroll 1") for (int step = 0; step < Steps; step++, count++) {
      wait_for_phase(ring.full(count), count / Stages);
      if (Prepares) prepare_lines(ring.x(count) + group_row * LineBytes, group, step, by_channel, ARGUMENTS);
      const uint64 x = describe(ring.x(count) + group_row * LineBytes), w = describe(ring.w(count));
      start_products();
      UNROLL for (int byte = 0; byte < LineBytes; byte += 32)
        UNROLL for (int block = 0; block < RowBlocks; block++)
          MULTIPLY_TILES(sums[block], x + (block * 64 * LineBytes + byte) / 16, w + byte / 16, step | byte);
      commit_products();
      wait_for_products<1>();
      if (step && thread == 0) arrive(ring.empty(count - 1));
    }
    if (Teams > 1 && thread == 0) arrive(ring.turn(turn + 1));
    wait_for_products<0>();
    if (thread == 0) arrive(ring.empty(count - 1));
    UNROLL for (int block = 0; block < RowBlocks; block++) LANES(TileColumns / 2) settle(sums[block][lane]);

    UNROLL for (int piece = 0; piece < Pieces; piece++) {
      const int run = piece / ThreadRows;
      if (piece % ThreadRows == ThreadRows - 1) fetch_columns(piece + 1);
      Sum own[Lanes];
      LANES(Lanes) own[lane] = sums[piece % ThreadRows / 2][(run * Lanes + lane / 2 * 2 + piece % 2) * 2 + lane % 2];
      if (inside(piece)) finish(own, by_column[run % 2], by_element[piece % Ahead], row(piece), vector(piece), ARGUMENTS);
      fetch_elements(piece + Ahead);
    }
  }
}

extern "C" __global__ void __launch_bounds__(Threads, 1)
kernel(const __grid_constant__ TensorMap x_map, const __grid_constant__ TensorMap w_map, PARAMETERS) {
  // Swizzling goes by the address, in periods of up to 1,024 bytes.
  const Ring ring = {shared_memory() + -shared_address(shared_memory()) % 1024};
  if (threadIdx.x == 128 * Consumers) {
    prefetch_map(x_map);
    prefetch_map(w_map);
    for (int stage = 0; stage < Stages; stage++) {
      start_barrier(ring.full(stage), 1);
      start_barrier(ring.empty(stage), 4 * TeamGroups);
    }
    for (int team = 0; team < Teams; team++) start_barrier(ring.turn(team), 4 * TeamGroups);
    publish_shared();
  }
  __syncthreads();
  // The shuffle tells the compiler that a warp agrees on it.
  const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (group == Consumers) {
    if constexpr (Consumers > 1) release_registers<ProducerRegisters>();
    if (threadIdx.x == 128 * Consumers) produce(ring, x_map, w_map);
  } else {
    if constexpr (Consumers > 1) claim_registers<ConsumerRegisters>();
    consume(ring, group, ARGUMENTS);
  }
}
