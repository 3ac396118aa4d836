// softmax(Scale * q k' + bias) v with mma.sync. `warps.py` defines the tile.
//
// A block has RowWarps x KeyWarps warps, each with 16 rows and WarpKeys keys of every tile. Where
// there are too few rows to fill the card, Splits blocks divide the keys and leave their parts in
// the workspace for `merge.cuh`.

constexpr int Threads = RowWarps * KeyWarps * 32, BlockRows = RowWarps * 16, TileKeys = KeyWarps * WarpKeys;
// A tile's lines are 8 numbers longer than their contents, which spreads them over the banks.
constexpr int KeyLine = PaddedWidth + 8, ValueLine = PaddedValueWidth + 8;
// Over few keys the rounding of the weights does not average out, so what it lost is added too.
constexpr bool FewKeys = Keys <= 32;
constexpr bool HoldsQueries = PaddedWidth + PaddedValueWidth <= 320;

// Start copying lines [first, first + Lines) of a matrix. What lies outside it becomes zero.
// A thread keeps its column and takes no branch, since a decoding step does little else than this.
template <int Lines, int Padded, int Real, class X, class F>
void fetch(X* tile, const X* matrix, F offset_of, int first, int end) {
  constexpr int Each = 16 / sizeof(X), Across = Padded < 32 * Each ? Padded / Each : 32, Down = Threads / Across;
  const int top = threadIdx.x / Across;
  if (Threads % Across && top >= Down) return;
  UNROLL for (int left = 0; left < Padded; left += Across * Each) {
    const int column = left + threadIdx.x % Across * Each;
    if (left + Across * Each > Padded && column >= Padded) return;
    const bool is_real = Real == Padded || column < Real;
    const X* const from = matrix + (is_real ? column : 0);
    X* const to = tile + top * (Padded + 8) + column;
    UNROLL for (int line = 0; line < Lines; line += Down) {
      const int n = first + top + line;
      if (line + Down <= Lines || top + line < Lines)
        copy_async(to + line * (Padded + 8), from + offset_of(minimum(n, end - 1)), is_real && n < end);
    }
  }
}

// 16 keys or values by 16 of their columns, as two right operands. A cache that the model holds in
// float32 is rounded on the way.
inline void load_keys(unsigned (&b)[4], const T* corner) {
  const int thread = threadIdx.x % 32;
  load_matrices(b, corner + (thread / 16 * 8 + thread % 8) * KeyLine + thread / 8 % 2 * 8);
}
inline void load_values(unsigned (&b)[4], const T* corner) {
  load_matrices_transposed(b, corner + threadIdx.x % 16 * ValueLine + threadIdx.x % 32 / 16 * 8);
}
inline void load_keys(unsigned (&b)[4], const float* corner) {
  LANES(4) {
    float pair[2];
    load<2>(pair, corner + (lane / 2 * 8 + threadIdx.x % 32 / 4) * KeyLine + lane % 2 * 8 + threadIdx.x % 4 * 2);
    b[lane] = pack(T{}, pair[0], pair[1]);
  }
}
inline void load_values(unsigned (&b)[4], const float* corner) {
  LANES(4) {
    const float* const first = corner + (lane % 2 * 8 + threadIdx.x % 4 * 2) * ValueLine + lane / 2 * 8 + threadIdx.x % 32 / 4;
    b[lane] = pack(T{}, first[0], first[ValueLine]);
  }
}

inline void add_values(float (&result)[PaddedValueWidth / 8][4], const float (*weights)[4], const Value* values) {
  unsigned rounded[4], rests[4];
  as_operand(rounded, weights);
  LANES(4) {
    const float* const pair = weights[lane / 2] + lane % 2 * 2;
    rests[lane] = pack(T{}, pair[0] - widen(T{(unsigned short)rounded[lane]}),
                       pair[1] - widen(T{(unsigned short)(rounded[lane] >> 16)}));
  }
  UNROLL for (int d = 0; d < PaddedValueWidth / 16; d++) {
    unsigned b[4];
    load_values(b, values + d * 16);
    LANES(2) {
      multiply_add(T{}, result[2 * d + lane], rounded, b[2 * lane], b[2 * lane + 1]);
      if (FewKeys) multiply_add(T{}, result[2 * d + lane], rests, b[2 * lane], b[2 * lane + 1]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(Threads) kernel(PARAMETERS) {
  const int warp = threadIdx.x / 32, thread = threadIdx.x % 32;
  const RowBlock block = block_of<BlockRows>(blockIdx.x / Splits);
  const int split = blockIdx.x % Splits, first_row = block.first_row;
  const Matrix matrix(block.matrix);
  const Mask mask = {MASK};
  k += matrix.batch * (int64)KBatch + matrix.key_head() * (int64)KHead;
  v += matrix.batch * (int64)VBatch + matrix.key_head() * (int64)VHead;

  wait_for_previous_kernel();
  Span span = mask.around<BlockRows>(matrix, first_row);
  if (Splits > 1) {
    const int each = (maximum(span.end - span.first, 0) + 8 * Splits - 1) / (8 * Splits) * 8;
    span = {span.first + split * each, minimum(span.first + (split + 1) * each, span.end)};
  }

  T* const queries = (T*)shared_memory();
  Key* const keys = (Key*)(queries + BlockRows * KeyLine);
  Value* const values = (Value*)(keys + Stages * TileKeys * KeyLine);
  const int tiles = (span.end - span.first + TileKeys - 1) / TileKeys;
  const auto fetch_tile = [&](int tile) {
    const int line = tile % Stages * TileKeys, first = span.first + tile * TileKeys;
    fetch<TileKeys, PaddedWidth, Width>(keys + line * KeyLine, k, [](int64 n) { return n * KLine; }, first, span.end);
    fetch<TileKeys, PaddedValueWidth, ValueWidth>(
        values + line * ValueLine, v, [](int64 n) { return n * VLine; }, first, span.end);
  };
  if (tiles > 0)
    fetch<BlockRows, PaddedWidth, Width>(queries, q, [&](int row) { return ROW_OF(Q, matrix, row); }, first_row, Rows);
  UNROLL for (int tile = 0; tile < Stages; tile++) {
    if (tile < tiles) fetch_tile(tile);
    commit_copies();
  }

  const int block_row = warp % RowWarps * 16, warp_row = first_row + block_row, warp_key = warp / RowWarps * WarpKeys;
  const T* const own_queries = queries + (block_row + thread % 16) * KeyLine + thread / 16 * 8;
  Softmax<WarpKeys> softmax(mask, matrix, warp_row, span.end);
  unsigned query[PaddedWidth / 16][4];
  float result[PaddedValueWidth / 8][4] = {};

  for (int tile = 0; tile < tiles; tile++) {
    const int start = span.first + tile * TileKeys + warp_key, line = tile % Stages * TileKeys + warp_key;
    wait_for_copies<Stages - 1>();
    __syncthreads();
    if (warp_row < Rows && start < span.end) {
      if (HoldsQueries && tile == 0) LANES(PaddedWidth / 16) load_matrices(query[lane], own_queries + lane * 16);
      Softmax<WarpKeys>::Biases biases;
      softmax.fetch(biases, start);
      float scores[WarpKeys / 8][4] = {};
      UNROLL for (int d = 0; d < PaddedWidth / 16; d++) {
        if (!HoldsQueries) load_matrices(query[d], own_queries + d * 16);
        UNROLL for (int n = 0; n < WarpKeys / 16; n++) {
          unsigned b[4];
          load_keys(b, keys + (line + n * 16) * KeyLine + d * 16);
          LANES(2) multiply_add(T{}, scores[2 * n + lane], query[d], b[2 * lane], b[2 * lane + 1]);
        }
      }
      softmax.weigh(scores, biases, start);
      softmax.fade(result);
      UNROLL for (int n = 0; n < WarpKeys / 16; n++) add_values(result, scores + 2 * n, values + (line + n * 16) * ValueLine);
    }
    if (tile + Stages < tiles) {
      __syncthreads();
      fetch_tile(tile + Stages);
    }
    commit_copies();
  }
  if constexpr (KeyWarps * Splits == 1) return store_rows(y, matrix, warp_row, softmax, result);

  // The warps' parts take the place of the tiles.
  constexpr int PartRows = BlockRows < Rows ? BlockRows : Rows;
  float* const parts = (float*)shared_memory();
  __syncthreads();
  UNROLL for (int r = 0; r < 2; r++) {
    const int row = block_row + thread / 4 + r * 8;
    const float weight[2] = {softmax.largest[r], softmax.sum(r)};
    if (row >= PartRows) continue;
    float* const line = parts + (warp / RowWarps * PartRows + row) * PartLine;
    UNROLL for (int n = 0; n < ValueWidth / 8; n++) LANES(2) line[n * 8 + thread % 4 * 2 + lane] = result[n][2 * r + lane];
    if (thread % 4 == 0) store<2>(line + ValueWidth, weight);
  }
  __syncthreads();
  for (int n = threadIdx.x; n < PartRows * ValueWidth / 4; n += Threads) {
    const int line = n / (ValueWidth / 4), row = first_row + line, column = n % (ValueWidth / 4) * 4;
    if (row >= Rows) break;
    Part part;
    LANES(KeyWarps) part.add(Part::at(parts + (lane * PartRows + line) * PartLine, column));
    if (Splits == 1) part.finish(y + ROW_OF(Y, matrix, row) + column);
    else part.keep(WORKSPACE + ((block.matrix * Rows + row) * Splits + split) * PartLine, column);
  }
}
