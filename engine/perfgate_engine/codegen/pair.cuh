// Two products in a row on Hopper's warpgroups. `pair.py` defines the types, sizes and tensor maps,
// and `result.py` what becomes of the sums: those of the second product have names with `Next`.
//
// A block stays on its SM and takes every Blocks-th tile of rows, of which each warpgroup has 64.
// It makes the value between the products a chunk of columns at a time, and multiplies that from
// shared memory into the second product's sums. While one warpgroup waits, the others work.
//
// A thread for each of the three operands has TMA copy it into a ring. Weights that fit stay there.
// Their maps shuffle the lines as in `warpgroup.cuh`, so that a thread's sums are runs of columns.

constexpr int TileRows = 64 * Groups, Tiles = (Rows + TileRows - 1) / TileRows;
constexpr int Parts = (Depth + 63) / 64, Chunks = Between / 64;
constexpr bool KeepsWeights = Stages == Chunks;
// A piece is a run of columns in one of a thread's two rows.
constexpr int Pieces = 2 * 64 / (4 * Lanes), NextPieces = 2 * Columns / (4 * NextLanes);
constexpr int Affordable = SpareBytes / (sizeof(NextByColumn) + sizeof(NextByElement));
constexpr int Ahead = Affordable < 1 ? 1 : Affordable < NextPieces ? Affordable : NextPieces;

typedef X Line[64];

template <int Count, int Lines> struct alignas(1024) Ring {
  Line stages[Count][Lines];
  Barrier full[Count], empty[Count];

  void start() {
    LANES(Count) start_barrier(full + lane, 1), start_barrier(empty + lane, 4 * Groups);
  }
  // `copy(to, barrier)` starts the copies of a whole stage.
  template <class F> void fill(unsigned count, F copy) {
    if (count >= Count) wait_for_phase(empty + count % Count, count / Count - 1);
    arrive_expecting(full + count % Count, sizeof stages[0]);
    copy(stages[count % Count], full + count % Count);
  }
  const Line* take(unsigned count) {
    wait_for_phase(full + count % Count, count / Count);
    return stages[count % Count];
  }
  void release(unsigned count) {
    if (threadIdx.x % 32 == 0) arrive(empty + count % Count);
  }
};
struct Shared {
  Ring<XStages, Parts * TileRows> x;
  Ring<Stages, Parts * 64> w;
  Ring<Stages, Columns> next_w;
  Line held[Groups][64];
};
static_assert(sizeof(Shared) + 1024 <= SharedBytes);

// wgmma's name for swizzled lines in shared memory.
inline uint64 describe(const Line* lines) { return (shared_address(lines) >> 4 & 0x3fff) | 1 << 16 | 64ull << 32 | 1ull << 62; }

inline unsigned turns() { return (Tiles - blockIdx.x + Blocks - 1) / Blocks; }
inline int first_row(unsigned turn) { return (blockIdx.x + turn * Blocks) * TileRows; }

inline void produce(Shared& shared, const TensorMap& x_map, const TensorMap& w_map, const TensorMap& next_map) {
  const unsigned warp = threadIdx.x / 32 % 4, chunks = KeepsWeights ? Chunks : Chunks * turns();
  if (threadIdx.x % 32) return;
  if (warp == 0) {
    wait_for_previous_kernel();
    _Pragma("unroll 1") for (unsigned turn = 0; turn < turns(); turn++)
      shared.x.fill(turn, [&](Line* to, Barrier* barrier) {
        LANES(Parts) copy_box((char*)(to + lane * TileRows), x_map, barrier, lane * sizeof(Line), first_row(turn));
      });
    return;
  }
  // The first weights are fetched while the kernel before is still running.
  _Pragma("unroll 1") for (unsigned count = 0; count < chunks && warp < 3; count++) {
    if (warp == 1) shared.w.fill(count, [&](Line* to, Barrier* barrier) {
      LANES(Parts) copy_deep_box((char*)(to + lane * 64), w_map, barrier, lane * sizeof(Line), count % Chunks * Pieces / 2);
    });
    else shared.next_w.fill(count, [&](Line* to, Barrier* barrier) {
      copy_deep_box((char*)to, next_map, barrier, count % Chunks * sizeof(Line), 0);
    });
    // The next kernel may start once every thread has been here.
    if (count == Stages - 1) wait_for_previous_kernel();
  }
}

template <int Count, int All> void pick(float (&to)[Count], const float (&sums)[All], int piece) {
  LANES(Count) to[lane] = sums[(piece / 2 * Count + lane / 2 * 2 + piece % 2) * 2 + lane % 2];
}

inline void consume(Shared& shared, const int group, STEP_PARAMETERS) {
  const int thread = threadIdx.x % 32, line = threadIdx.x / 32 % 4 * 16 + thread / 4;
  const auto row = [&](unsigned turn, int piece) { return first_row(turn) + group * 64 + line + piece % 2 * 8; };
  const auto vector = [&](int piece) { return piece / 2 * 4 + thread % 4; };
  const auto inside = [&](unsigned turn, int piece) { return Rows % TileRows == 0 || row(turn, piece) < Rows; };

  // Loads for the first product's results run a chunk early, from one tile into the next.
  ByColumn by_column[Pieces / 2];
  ByElement by_element[Pieces];
  const auto fetch_chunk = [&](unsigned turn, unsigned chunk) {
    LANES(Pieces) {
      const int at = chunk * 8 + vector(lane);
      if (lane % 2) fetch(by_column[lane / 2], at, FIRST_PLACES(nullptr));
      if (row(turn, lane) < Rows) fetch(by_element[lane], row(turn, lane), at, FIRST_PLACES(nullptr));
    }
  };
  wait_for_previous_kernel();
  fetch_chunk(0, 0);

  _Pragma("unroll 1") for (unsigned turn = 0; turn < turns(); turn++) {
    const uint64 x = describe(shared.x.take(turn) + group * 64), held = describe(shared.held[group]);
    const unsigned first = KeepsWeights ? 0 : turn * Chunks;
    float totals[Columns / 2];
    _Pragma("unroll 1") for (unsigned chunk = 0; chunk < Chunks; chunk++) {
      float sums[32];
      const uint64 w = describe(shared.w.take(first + chunk));
      start_products();
      LANES((Depth + 15) / 16) MULTIPLY_TILES(sums, x + lane / 4 * TileRows * 8 + lane % 4 * 2, w + lane / 4 * 64 * 8 + lane % 4 * 2, lane);
      commit_products();
      // This also ends the second product of the chunk before.
      wait_for_products<0>();
      LANES(32) settle(sums[lane]);
      if (!KeepsWeights) shared.w.release(first + chunk);
      if (!KeepsWeights && chunk) shared.next_w.release(first + chunk - 1);
      if (chunk == Chunks - 1) shared.x.release(turn);

      UNROLL for (int piece = 0; piece < Pieces; piece++) {
        const int at = chunk * 8 + vector(piece);
        X* const to = shared.held[group][line + piece % 2 * 8] + (vector(piece) ^ line % 8) * 8;
        float own[Lanes];
        pick(own, sums, piece);
        if (inside(turn, piece)) finish(own, by_column[piece / 2], by_element[piece], row(turn, piece), at, FIRST_PLACES(to - at * 8));
      }
      // The fence would wait for loads before it.
      publish_shared();
      fetch_chunk(turn + (chunk + 1) / Chunks, (chunk + 1) % Chunks);
      sync_warpgroup(group);

      const uint64 next_w = describe(shared.next_w.take(first + chunk));
      start_products();
      LANES(4) MULTIPLY_NEXT_TILES(totals, held + 2 * lane, next_w + 2 * lane, lane ? 1 : chunk);
      commit_products();
    }

    NextByColumn next_by_column[Ahead];
    NextByElement next_by_element[Ahead];
    const auto fetch_next = [&](int piece) {
      if (piece >= NextPieces) return;
      fetch(next_by_column[piece % Ahead], vector(piece), SECOND_PLACES);
      if (inside(turn, piece)) fetch(next_by_element[piece % Ahead], row(turn, piece), vector(piece), SECOND_PLACES);
    };
    LANES(Ahead) fetch_next(lane);
    wait_for_products<0>();
    LANES(Columns / 2) settle(totals[lane]);
    if (!KeepsWeights) shared.next_w.release(first + Chunks - 1);
    UNROLL for (int piece = 0; piece < NextPieces; piece++) {
      float own[NextLanes];
      pick(own, totals, piece);
      if (inside(turn, piece))
        finish(own, next_by_column[piece % Ahead], next_by_element[piece % Ahead], row(turn, piece), vector(piece), SECOND_PLACES);
      fetch_next(piece + Ahead);
    }
  }
}

extern "C" __global__ void __launch_bounds__(128 * Groups + 128, 1)
kernel(const __grid_constant__ TensorMap x_map, const __grid_constant__ TensorMap w_map,
       const __grid_constant__ TensorMap next_map, STEP_PARAMETERS) {
  Shared& shared = *(Shared*)(shared_memory() + -shared_address(shared_memory()) % 1024);
  if (threadIdx.x == 0) {
    shared.x.start(), shared.w.start(), shared.next_w.start();
    publish_shared();
  }
  __syncthreads();
  // The shuffle tells the compiler that a warp agrees on it.
  const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (group == Groups) {
    release_registers<ProducerRegisters>();
    produce(shared, x_map, w_map, next_map);
  } else {
    claim_registers<ConsumerRegisters>();
    consume(shared, group, STEP_ARGUMENTS);
  }
}
