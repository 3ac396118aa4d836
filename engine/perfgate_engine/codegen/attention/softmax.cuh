// What the attention kernels share: the masks, and a softmax that keeps running from one tile of keys
// to the next (Dao, FlashAttention-2, 2023). `problem.py` defines the type T, the sizes and strides.
//
// A row is one query of one head. Fold heads that share their keys take turns in the rows of one
// matrix, so that they share a read of them too.
//
// A warp works on 16 rows. Of every 8 columns, a thread holds 2 * (thread % 4) and the next, in rows
// thread / 4 and eight below: element i of a fragment belongs to its row i / 2.

constexpr int Rows = Queries * Fold, Matrices = Heads / Fold;
constexpr float Log2E = 1.44269504f, Lowest = -3.4028234e38f;
// Up to here, rounding a score's multiple moves its weight by less than 16 bits do.
constexpr float Huge = 1024;

struct Matrix {
  int batch, first_head;
  explicit Matrix(unsigned number) : batch(number / Matrices), first_head(number % Matrices * Fold) {}
  int key_head() const { return (unsigned)first_head / (Heads / KeyHeads); }
  Matrix in_mask() const {
    Matrix same = *this;
    if (MaskBatches < Batches) same.batch = (unsigned)batch % MaskBatches;
    return same;
  }
  int64 at(unsigned row, int64 by_batch, int64 by_head, int64 by_line) const {
    return batch * by_batch + (first_head + row % Fold) * by_head + row / Fold * by_line;
  }
};
#define ROW_OF(NAME, matrix, row) (matrix).at(row, NAME##Batch, NAME##Head, NAME##Line)

// The matrix and the first row of a numbered block of Count rows. Later rows see more keys under a
// causal mask, so they go first, among Together matrices whose keys fit the L2 cache. Later
// matrices go first too, because the step before wrote them last and that cache still has them.
struct RowBlock { int matrix, first_row; };
template <int Count> RowBlock block_of(unsigned number) {
  constexpr unsigned Each = (Rows + Count - 1) / Count, All = Batches * Matrices;
  const unsigned first = number / (Together * Each) * Together, within = number % (Together * Each);
  const unsigned count = All % Together == 0 || first + Together <= All ? Together : All % Together;
  return {int(All - 1 - first - within % count), int(Each - 1 - within / count) * Count};
}

// The keys [first, end).
struct Span { int first, end; };

struct Mask {
  const Bias* bias;
  const int64* spans;

  int number(Matrix matrix, int row, int place) const {
    return spans[ROW_OF(Spans, matrix.in_mask(), row)] >> place * SpanBits & (1 << SpanBits) - 1;
  }
  // No key outside it has any weight.
  Span span(Matrix matrix, int row) const {
    Span span = {0, Keys};
    if (IsBanded) span = {maximum(row / Fold + BandStart, 0), minimum(row / Fold + BandEnd, Keys)};
    if (!HasSpans) return span;
    return {maximum(span.first, number(matrix, row, 0)), minimum(span.end, number(matrix, row, 1))};
  }
  // Whether the bias is anything but zero inside the span.
  bool is_biased(Matrix matrix, int row) const {
    return HasSpans ? number(matrix, row, 2) != number(matrix, row, 1) - number(matrix, row, 0) : HasBias;
  }
  // One span around those of Count rows, which starts on a whole vector. A whole warp must ask.
  template <int Count> Span around(Matrix matrix, int first_row) const {
    const int last_row = minimum(first_row + Count, Rows) - 1;
    Span all = {span(matrix, first_row).first, span(matrix, last_row).end};
    if constexpr (HasSpans) {
      UNROLL for (int row = 0; row < Count; row += 32) {
        const Span own = span(matrix, minimum<int>(first_row + row + threadIdx.x % 32, last_row));
        all = {minimum(all.first, own.first), maximum(all.end, own.end)};
      }
      UNROLL for (int distance = 1; distance < 32; distance *= 2)
        all = {minimum(all.first, exchange(all.first, distance)), maximum(all.end, exchange(all.end, distance))};
    }
    return {all.first & ~7, all.end};
  }
};

template <class F> float across_quad(float x, F combine) {
  x = combine(x, exchange(x, 1));
  return combine(x, exchange(x, 2));
}

inline float scaled(float product) {
  if constexpr (Cap == 0) return product * Scale;
  else return Cap - __fdividef(2 * Cap, 1 + quick_exp2(product * (2 * Log2E * Scale / Cap)));
}

// The biases of two neighbouring keys. Nothing waits for their loads until they are used.
struct BiasPair {
  Raw<Bias, 2> both;
  Bias each[2];

  void read(const Bias* line, int key, bool is_inside) {
    *this = {};
    if (!BiasInPairs) {
      LANES(2) if (is_inside || key + lane < Keys) each[lane] = line[(key + lane) * BiasColumn];
    } else if (is_inside || key < Keys) {
      fetch<2>(both, line + key);
    }
  }
  float at(int i) const {
    float pair[2];
    unpack(pair, both);
    return BiasInPairs ? pair[i] : widen(each[i]);
  }
};

// The softmax of a thread's two rows, over tiles of Count keys.
template <int Count> struct Softmax {
  static constexpr int BiasRows = BiasLine == 0 && (Fold == 1 || BiasHead == 0) ? 1 : 2;
  typedef BiasPair Biases[BiasRows][Count / 8];

  Span spans[2];
  const Bias* biases[2];
  bool is_biased;
  float largest[2] = {Lowest, Lowest}, total[2] = {}, decay[2];

  Softmax(Mask mask, Matrix matrix, int warp_row, int end) {
    int any = 0;
    LANES(2) {
      const int row = minimum<int>(warp_row + threadIdx.x % 32 / 4 + lane * 8, Rows - 1);
      spans[lane] = mask.span(matrix, row);
      spans[lane].end = minimum(spans[lane].end, end);
      biases[lane] = mask.bias + ROW_OF(Bias, matrix.in_mask(), row);
      any |= mask.is_biased(matrix, row);
    }
    if constexpr (HasSpans) LANES(3) any |= exchange(any, 4 << lane);
    is_biased = any;
  }

  void fetch(Biases& to, int start) const {
    if (!is_biased) return;
    UNROLL for (int r = 0; r < BiasRows; r++)
      LANES(Count / 8) to[r][lane].read(biases[r], start + lane * 8 + threadIdx.x % 4 * 2, start + Count <= Keys);
  }

  // Turns the products with the keys from `start` on into weights. Earlier results must then `fade`.
  void weigh(float (&scores)[Count / 8][4], const Biases& added, int start) {
    if (is_biased || Cap != 0 || Scale <= 0) weigh<true>(scores, added, start);
    else weigh<false>(scores, added, start);
  }

  // Without a bias, the scale is left to the one multiply-add before each exponential.
  template <bool ScalesFirst> void weigh(float (&scores)[Count / 8][4], const Biases& added, int start) {
    UNROLL for (int r = 0; r < 2; r++) {
      const auto each = [&](auto work) {
        UNROLL for (int n = 0; n < Count / 8; n++) LANES(2) work(scores[n][2 * r + lane], n, lane);
      };
      if (ScalesFirst)
        each([&](float& x, int n, int i) { x = scaled(x) + (is_biased ? added[r % BiasRows][n].at(i) : 0.f); });
      if (start < spans[r].first || start + Count > spans[r].end) {
        const int own = start + threadIdx.x % 4 * 2, first = spans[r].first - own, end = spans[r].end - own;
        each([&](float& x, int n, int i) {
          if (n * 8 + i >= end || ((HasSpans || BandStart + Queries > 1) && n * 8 + i < first)) x = -INF;
        });
      }
      float tops[2] = {-INF, -INF};
      each([&](float& x, int n, int i) { tops[i] = fmaxf(tops[i], x); });
      float top = across_quad(fmaxf(tops[0], tops[1]), [](float a, float b) { return fmaxf(a, b); });
      top = fmaxf(largest[r], ScalesFirst ? top : top * Scale);
      decay[r] = quick_exp2((largest[r] - top) * Log2E);
      largest[r] = top;
      // In a row of fills alone, only their differences can be multiplied.
      if (ScalesFirst && fabsf(top) > Huge) {
        each([&](float& x, int n, int i) { x -= top; });
        top = 0;
      }
      const float shift = fmaxf(top * Log2E, Lowest);
      float sums[2] = {total[r] * decay[r], 0};
      each([&](float& x, int n, int i) { sums[i] += x = quick_exp2(x * (ScalesFirst ? Log2E : Scale * Log2E) - shift); });
      total[r] = sums[0] + sums[1];
    }
  }

  template <int N> void fade(float (&result)[N][4]) const {
    UNROLL for (int n = 0; n < N; n++) LANES(4) result[n][lane] *= decay[lane / 2];
  }
  float sum(int r) const { return across_quad(total[r], [](float a, float b) { return a + b; }); }
};

// A row whose keys are all at minus infinity gives zeros.
inline float share_of(float total) { return total == 0 ? 0.f : __fdividef(1.f, total); }

// The weights of 16 keys, as the left operand of a product.
inline void as_operand(unsigned (&to)[4], const float (*weights)[4]) {
  LANES(4) to[lane] = pack(T{}, weights[lane / 2][lane % 2 * 2], weights[lane / 2][lane % 2 * 2 + 1]);
}

// Stores a warp's results. The four threads of a row trade their pairs, so that each has whole vectors.
template <int Count, int N>
void store_rows(T* y, Matrix matrix, int warp_row, const Softmax<Count>& softmax, const float (&result)[N][4]) {
  const int own = threadIdx.x % 4;
  UNROLL for (int r = 0; r < 2; r++) {
    const int row = warp_row + threadIdx.x % 32 / 4 + r * 8;
    const float share = share_of(softmax.sum(r));
    UNROLL for (int n = 0; n < ValueWidth / 8; n += 4) {
      Vector<unsigned, 4> words = {};
      LANES(4) if (n + lane < N) words.at[lane] = pack(T{}, result[n + lane][2 * r] * share, result[n + lane][2 * r + 1] * share);
      UNROLL for (int distance = 1; distance < 4; distance *= 2) LANES(4) if (!(lane & distance)) {
        unsigned &low = words.at[lane], &high = words.at[lane + distance];
        const bool is_high = own & distance;
        const unsigned traded = exchange(is_high ? low : high, distance);
        low = is_high ? traded : low;
        high = is_high ? high : traded;
      }
      if (row < Rows && n + own < ValueWidth / 8)
        *(Vector<unsigned, 4>*)(y + ROW_OF(Y, matrix, row) + (n + own) * 8) = words;
    }
  }
}

// A row's result over some of its keys is held as its sums, its largest score and its total weight.
constexpr int PartLine = ValueWidth + 4;

// Four columns of that.
struct Part {
  float sums[4] = {}, largest = Lowest, total = 0;

  static Part at(const float* line, int column) {
    Part part;
    float weight[2];
    load<4>(part.sums, line + column);
    load<2>(weight, line + ValueWidth);
    part.largest = weight[0], part.total = weight[1];
    return part;
  }
  void add(Part other) {
    const float top = fmaxf(largest, other.largest);
    const float own = quick_exp2((largest - top) * Log2E), added = quick_exp2((other.largest - top) * Log2E);
    LANES(4) sums[lane] = sums[lane] * own + other.sums[lane] * added;
    total = total * own + other.total * added;
    largest = top;
  }
  void keep(float* line, int column) const {
    store<4>(line + column, sums);
    if (column == 0) line[ValueWidth] = largest, line[ValueWidth + 1] = total;
  }
  void finish(T* to) {
    LANES(4) sums[lane] *= share_of(total);
    store<4>(to, sums);
  }
};
