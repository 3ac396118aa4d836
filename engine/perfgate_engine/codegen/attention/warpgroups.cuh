// softmax(Scale * q k' + bias) v with wgmma (Shah and others, FlashAttention-3, 2024).
// `warpgroups.py` defines the tile and the tensor maps.
//
// A block stays on its SM and takes blocks of rows in turn. One thread has TMA copy queries, keys and
// values into a ring each, ahead of Groups warpgroups with 64 rows each. A warpgroup works out one
// tile's weights while the tensor cores add up the values of the tile before.

constexpr int BlockRows = 64 * Groups, RowBlocks = Batches * Matrices * ((Rows + BlockRows - 1) / BlockRows);
constexpr bool IsOneTile = Keys <= TileKeys && !HasSpans;

// A matrix lies in shared memory as panels of swizzled lines, each LineBytes of its width.
template <int Lines, int Columns, int Slots> struct Ring {
  static constexpr int PanelBytes = Lines * LineBytes, Panels = (2 * Columns + LineBytes - 1) / LineBytes;
  static constexpr int SlotBytes = Panels * PanelBytes, Bytes = Slots * SlotBytes;
  char* start;
  Barrier* barriers;

  char* slot(unsigned count) const { return start + count % Slots * SlotBytes; }
  Barrier* full(unsigned count) const { return barriers + count % Slots; }
  Barrier* empty(unsigned count) const { return full(count) + Slots; }
  void open() const { LANES(Slots) start_barrier(full(lane), 1), start_barrier(empty(lane), 4 * Groups); }
  void fill(unsigned count, const TensorMap& map, int line, int head, int batch) const {
    if (count >= Slots) wait_for_phase(empty(count), count / Slots - 1);
    arrive_expecting(full(count), SlotBytes);
    LANES(Panels) copy_box(slot(count) + lane * PanelBytes, map, full(count), lane * LineBytes, line, head, batch);
  }
  // Waits for a slot, and gives wgmma's name for it.
  uint64 take(unsigned count, int line = 0) const {
    constexpr uint64 Swizzle = LineBytes == 128 ? 1 : 2;
    wait_for_phase(full(count), count / Slots);
    return (shared_address(slot(count) + line * LineBytes) >> 4 & 0x3fff) | PanelBytes >> 4 << 16 |
           (uint64)(8 * LineBytes >> 4) << 32 | Swizzle << 62;
  }
  void release(unsigned count) const { if (threadIdx.x % 32 == 0) arrive(empty(count)); }
  static constexpr int offset(int column) { return (2 * column / LineBytes * PanelBytes + 2 * column % LineBytes) / 16; }
};

struct Rings {
  Ring<BlockRows, Width, QueryStages> q;
  Ring<TileKeys, Width, Stages> k;
  Ring<TileKeys, ValueWidth, Stages> v;

  explicit Rings(char* start) {
    Barrier* const barriers = (Barrier*)(start + q.Bytes + k.Bytes + v.Bytes);
    q = {start, barriers};
    k = {start + q.Bytes, barriers + 2 * QueryStages};
    v = {k.start + k.Bytes, k.barriers + 2 * Stages};
  }
};

// The block of rows that this block takes in a turn. If they differ in length they are dealt out back
// and forth, so that a block with a long one gets a short one next.
struct Turn {
  static unsigned number(unsigned turn) {
    return turn * Blocks + ((IsBanded || HasSpans) && turn % 2 ? Blocks - 1 - blockIdx.x : blockIdx.x);
  }
  static bool exists(unsigned turn) { return number(turn) < RowBlocks; }

  RowBlock block;
  Matrix matrix;
  Span span = {0, Keys};
  int tiles = 1;

  Turn(Mask mask, unsigned turn) : block(block_of<BlockRows>(number(turn))), matrix(block.matrix) {
    if (IsOneTile) return;
    span = mask.around<BlockRows>(matrix, block.first_row);
    tiles = maximum((span.end - span.first + TileKeys - 1) / TileKeys, 1);
  }
  int start(int tile) const { return span.first + tile * TileKeys; }
  int warp_row(int warp) const { return block.first_row + warp * 16; }
};

inline void produce(const Rings rings, Mask mask, const TensorMap& q, const TensorMap& k, const TensorMap& v) {
  _Pragma("unroll 1") for (unsigned turn = 0, count = 0; Turn::exists(turn); turn++) {
    const Turn now(mask, turn);
    if (threadIdx.x % 32 == 0) {
      const int head = now.matrix.key_head(), batch = now.matrix.batch;
      rings.q.fill(turn, q, now.block.first_row, QHead ? now.matrix.first_head : 0, QBatch ? batch : 0);
      // Keys are needed one tile ahead of values.
      _Pragma("unroll 1") for (int tile = 0; tile <= now.tiles; tile++) {
        if (tile < now.tiles) rings.k.fill(count + tile, k, now.start(tile), KHead ? head : 0, KBatch ? batch : 0);
        if (tile) rings.v.fill(count + tile - 1, v, now.start(tile - 1), VHead ? head : 0, VBatch ? batch : 0);
      }
    }
    count += now.tiles;
    __syncwarp();
  }
}

template <class Element, int N> void settle_all(Element (&fragments)[N][4]) {
  UNROLL for (int n = 0; n < N; n++) LANES(4) settle(fragments[n][lane]);
}

inline void consume(const Rings rings, Mask mask, int warp, T* y) {
  // Those of a single tile are fetched a turn ahead, and only if they are others.
  Softmax<TileKeys>::Biases biases;
  const auto softmax_of = [&](const Turn& turn) { return Softmax<TileKeys>(mask, turn.matrix, turn.warp_row(warp), Keys); };
  if (IsOneTile) softmax_of(Turn(mask, 0)).fetch(biases, 0);

  _Pragma("unroll 1") for (unsigned turn = 0, count = 0; Turn::exists(turn); turn++) {
    const Turn now(mask, turn);
    Softmax<TileKeys> softmax = softmax_of(now);
    float scores[TileKeys / 8][4], result[ValueWidth / 8][4];
    unsigned weights[TileKeys / 16][4];

    if (!IsOneTile) softmax.fetch(biases, now.start(0));
    const uint64 q = rings.q.take(turn, warp / 4 * 64);
    const auto start_scores = [&](int tile) {
      const uint64 k = rings.k.take(count + tile);
      start_products();
      UNROLL for (int d = 0; d < Width; d += 16) MULTIPLY_SCORES(scores, q + rings.q.offset(d), k + rings.k.offset(d), d);
      commit_products();
    };
    const auto weigh = [&](int tile) {
      settle_all(scores);
      rings.k.release(count + tile);
      if (tile == now.tiles - 1) rings.q.release(turn);
      softmax.weigh(scores, biases, now.start(tile));
    };
    const auto start_values = [&](int tile) {
      const uint64 v = rings.v.take(count + tile);
      if (!IsOneTile) settle_all(result);
      settle_all(weights);
      start_products();
      LANES(TileKeys / 16) MULTIPLY_VALUES(result, weights[lane], v + lane * LineBytes, lane ? 1 : tile);
      commit_products();
    };
    const auto end_values = [&](int tile) {
      wait_for_products<0>();
      settle_all(result);
      settle_all(weights);
      rings.v.release(count + tile);
    };

    start_scores(0);
    wait_for_products<0>();
    weigh(0);
    LANES(TileKeys / 16) as_operand(weights[lane], scores + 2 * lane);
    _Pragma("unroll 1") for (int tile = 1; tile < now.tiles; tile++) {
      start_scores(tile);
      start_values(tile - 1);
      softmax.fetch(biases, now.start(tile));
      wait_for_products<1>();
      weigh(tile);
      end_values(tile - 1);
      softmax.fade(result);
      LANES(TileKeys / 16) as_operand(weights[lane], scores + 2 * lane);
    }
    start_values(now.tiles - 1);
    if (IsOneTile && HasBias && Turn::exists(turn + 1)) {
      const Softmax<TileKeys> next = softmax_of(Turn(mask, turn + 1));
      if (next.biases[0] != softmax.biases[0] || next.biases[1] != softmax.biases[1]) next.fetch(biases, 0);
    }
    end_values(now.tiles - 1);
    store_rows(y, now.matrix, now.warp_row(warp), softmax, result);
    count += now.tiles;
  }
}

extern "C" __global__ void __launch_bounds__(Threads, Resident)
kernel(const __grid_constant__ TensorMap q_map, const __grid_constant__ TensorMap k_map,
       const __grid_constant__ TensorMap v_map, PARAMETERS) {
  // Swizzling goes by the address, in periods of up to 1,024 bytes.
  const Rings rings(shared_memory() + -shared_address(shared_memory()) % 1024);
  if (threadIdx.x == 128 * Groups) {
    prefetch_map(q_map);
    prefetch_map(k_map);
    prefetch_map(v_map);
    rings.q.open();
    rings.k.open();
    rings.v.open();
    publish_shared();
  }
  __syncthreads();
  wait_for_previous_kernel();
  // The shuffle tells the compiler that a warp agrees on it.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (warp >= 4 * Groups) {
    if constexpr (Groups > 1) release_registers<ProducerRegisters>();
    if (warp == 4 * Groups) produce(rings, {MASK}, q_map, k_map, v_map);
  } else {
    if constexpr (Groups > 1) claim_registers<ConsumerRegisters>();
    consume(rings, {MASK}, warp, y);
  }
}
