// softmax(Scale * q k' + bias) v on tensor cores, with the softmax kept running from one tile of
// keys to the next (Dao, FlashAttention-2, 2023). A warp owns 16 queries. `attention.py` defines
// the type T, the sizes and the strides.

constexpr int Threads = Warps * 32, BlockQueries = Warps * 16;
constexpr int QueryBlocks = (Queries + BlockQueries - 1) / BlockQueries;
constexpr int KeyTiles = (Keys + TileKeys - 1) / TileKeys;
// A tile's lines are one vector longer than their contents, which spreads them over the banks.
constexpr int KeyLine = PaddedWidth + 8, ValueLine = PaddedValueWidth + 8;
constexpr int QueryLine = KeyLine > ValueLine ? KeyLine : ValueLine;
// Over few keys the rounding of the weights does not average out, so what it lost is added too.
constexpr bool FewKeys = Keys <= 32;
constexpr float Log2E = 1.44269504f;

// Start copying lines [first, first + Lines) of a matrix. What lies outside it becomes zero.
template <int Lines, int Line, int Padded, int Real>
void fetch(T* tile, const T* matrix, int64 stride, int first, int count) {
  constexpr int Vectors = Padded / 8;
  UNROLL for (int start = 0; start < Lines * Vectors; start += Threads) {
    const int number = start + threadIdx.x, line = number / Vectors, column = number % Vectors * 8;
    const bool valid = first + line < count && column < Real;
    if (line < Lines)
      copy_async(tile + line * Line + column,
                 valid ? matrix + (first + line) * stride + column : matrix, valid);
  }
}

template <class F> float across_quad(float x, F combine) {
  x = combine(x, exchange(x, 1));
  return combine(x, exchange(x, 2));
}

extern "C" __global__ void __launch_bounds__(Threads)
kernel(const T* q, const T* k, const T* v, BIAS_PARAMETER T* y) {
  const int warp = threadIdx.x / 32, thread = threadIdx.x % 32;
  const int first_query = blockIdx.x % QueryBlocks * BlockQueries;
  const int64 head = blockIdx.x / QueryBlocks % Heads, batch = blockIdx.x / QueryBlocks / Heads;
  q += batch * QBatch + head * QHead;
  k += batch * KBatch + head * KHead;
  v += batch * VBatch + head * VHead;
  y += batch * YBatch + head * YHead;

  T* const queries = (T*)shared_memory();
  T* const keys = queries + BlockQueries * QueryLine;
  T* const values = keys + Stages * TileKeys * KeyLine;
  T* const own_queries = queries + warp * 16 * QueryLine;
  const auto fetch_tile = [&](int tile) {
    const int line = tile % Stages * TileKeys, first = tile * TileKeys;
    fetch<TileKeys, KeyLine, PaddedWidth, Width>(keys + line * KeyLine, k, KLine, first, Keys);
    fetch<TileKeys, ValueLine, PaddedValueWidth, ValueWidth>(
        values + line * ValueLine, v, VLine, first, Keys);
    commit_copies();
  };
  wait_for_previous_kernel();
  fetch<BlockQueries, QueryLine, PaddedWidth, Width>(queries, q, QLine, first_query, Queries);
  fetch_tile(0);

  // In a fragment, a thread holds columns 2 * (thread % 4) and the next, of rows thread / 4 and
  // eight below. Element i belongs to row i / 2.
  const int row = first_query + warp * 16 + thread / 4, column = thread % 4 * 2;
  const bool working = first_query + warp * 16 < Queries;
  unsigned query[PaddedWidth / 16][4];
  float result[PaddedValueWidth / 8][4] = {};
  float largest[2] = {-3.4028234e38f, -3.4028234e38f}, total[2] = {};

  for (int tile = 0; tile < KeyTiles; tile++) {
    if (tile + 1 < KeyTiles) {
      fetch_tile(tile + 1);
      wait_for_copies<1>();
    } else {
      wait_for_copies<0>();
    }
    __syncthreads();
    if (working) {
      if (tile == 0) {
        UNROLL for (int d = 0; d < PaddedWidth / 16; d++)
          load_matrices(query[d], own_queries + thread % 16 * QueryLine + d * 16 + thread / 16 * 8);
      }
      const T* const tile_keys = keys + tile % Stages * TileKeys * KeyLine;
      const T* const tile_values = values + tile % Stages * TileKeys * ValueLine;

      float scores[TileKeys / 8][4] = {};
      UNROLL for (int n = 0; n < TileKeys / 16; n++) {
        UNROLL for (int d = 0; d < PaddedWidth / 16; d++) {
          unsigned b[4];
          const int key = n * 16 + thread / 16 * 8 + thread % 8;
          load_matrices(b, tile_keys + key * KeyLine + d * 16 + thread / 8 % 2 * 8);
          multiply_add(T{}, scores[2 * n], query[d], b[0], b[1]);
          multiply_add(T{}, scores[2 * n + 1], query[d], b[2], b[3]);
        }
      }

      UNROLL for (int r = 0; r < 2; r++) {
        float top = largest[r];
        UNROLL for (int n = 0; n < TileKeys / 8; n++) {
          const int key = tile * TileKeys + n * 8 + column;
          float added[2] = {};
#ifdef HAS_BIAS
          const auto* const line = bias + batch * BiasBatch + head * BiasHead +
                                   (int64)minimum(row + r * 8, Queries - 1) * BiasLine;
          if constexpr (BiasInPairs) load<2>(added, line + minimum(key, Keys - 2));
          else LANES(2) added[lane] = widen(line[minimum(key + lane, Keys - 1) * BiasKey]);
#endif
          LANES(2) {
            float& score = scores[n][2 * r + lane];
            score = Keys % TileKeys == 0 || key + lane < Keys ? score * Scale + added[lane] : -INF;
            top = fmaxf(top, score);
          }
        }
        top = across_quad(top, [](float a, float b) { return fmaxf(a, b); });
        const float decay = quick_exp2((largest[r] - top) * Log2E);
        largest[r] = top;
        total[r] *= decay;
        UNROLL for (int n = 0; n < PaddedValueWidth / 8; n++) LANES(2) result[n][2 * r + lane] *= decay;
        UNROLL for (int n = 0; n < TileKeys / 8; n++) LANES(2) {
          float& score = scores[n][2 * r + lane];
          total[r] += score = quick_exp2((score - top) * Log2E);
        }
      }

      UNROLL for (int n = 0; n < TileKeys / 16; n++) {
        unsigned weights[4], rests[4];
        LANES(4) {
          const float* const pair = scores[2 * n + lane / 2] + lane % 2 * 2;
          const unsigned both = weights[lane] = pack(T{}, pair[0], pair[1]);
          rests[lane] = pack(T{}, pair[0] - widen(T{(unsigned short)both}),
                             pair[1] - widen(T{(unsigned short)(both >> 16)}));
        }
        UNROLL for (int d = 0; d < PaddedValueWidth / 16; d++) {
          unsigned b[4];
          load_matrices_transposed(
              b, tile_values + (n * 16 + thread % 16) * ValueLine + d * 16 + thread / 16 * 8);
          LANES(2) {
            multiply_add(T{}, result[2 * d + lane], weights, b[2 * lane], b[2 * lane + 1]);
            if (FewKeys) multiply_add(T{}, result[2 * d + lane], rests, b[2 * lane], b[2 * lane + 1]);
          }
        }
      }
    }
    if (tile + 2 < KeyTiles) __syncthreads();
  }
  if (!working) return;

  // The result leaves through the warp's queries, so that it is stored in whole vectors.
  __syncwarp();
  UNROLL for (int r = 0; r < 2; r++) {
    // The largest score adds 1, so the sum is less only where every key is masked.
    const float sum = across_quad(total[r], [](float a, float b) { return a + b; });
    const float scale = 1.f / maximum(sum, 1.f);
    T* const line = own_queries + (thread / 4 + r * 8) * QueryLine + column;
    UNROLL for (int n = 0; n < ValueWidth / 8; n++)
      *(unsigned*)(line + n * 8) = pack(T{}, result[n][2 * r] * scale, result[n][2 * r + 1] * scale);
  }
  __syncwarp();
  typedef Vector<unsigned, 4> Bytes16;
  UNROLL for (int start = 0; start < 2 * ValueWidth; start += 32) {
    const int line = (start + thread) / (ValueWidth / 8), at = (start + thread) % (ValueWidth / 8) * 8;
    const int64 out = first_query + warp * 16 + line;
    if (line < 16 && out < Queries)
      *(Bytes16*)(y + out * YLine + at) = *(const Bytes16*)(own_queries + line * QueryLine + at);
  }
}
