// What generated kernels call: conversions, vector loads, ONNX's arithmetic, and reductions.
// `approximate` is defined above this text.

#define UNROLL _Pragma("unroll")
#define LANES(N) UNROLL for (int lane = 0; lane < N; lane++)
#define INF __int_as_float(0x7f800000)
#define NOT_A_NUMBER __int_as_float(0x7fffffff)

typedef long long int64;
typedef unsigned long long uint64;

template <class T> constexpr bool is_half = false;
template <> constexpr bool is_half<half> = true;
template <> constexpr bool is_half<bfloat> = true;
template <class T> constexpr bool is_real = T(0.5) > T(0) && T(0.5) < T(1);

// Storage

template <class T> T widen(T x) { return x; }

template <class To, class From> To convert(From x) {
  if constexpr (is_half<To>) return To{(unsigned short)pack(To{}, (float)x, 0.f)};
  else if constexpr (is_real<From> && sizeof(To) < 4 && To(2) != To(1)) return (To)(int)x;
  else return (To)x;
}

template <class T, int N> struct alignas(sizeof(T) * N) Vector { T at[N]; };

// N adjacent elements, read Width at a time. Where they are not valid, all are `fill`.
template <int Width, int N, class Wide, class T>
void load(Wide (&to)[N], const T* from, bool valid = true, Wide fill = 0) {
  UNROLL for (int start = 0; start < N; start += Width) {
    if constexpr (is_half<T> && Width > 1) {
      Vector<unsigned, Width / 2> pairs;
      LANES(Width / 2) pairs.at[lane] = pack(T{}, fill, fill);
      if (valid) pairs = *(const Vector<unsigned, Width / 2>*)(from + start);
      LANES(Width) to[start + lane] = widen(T{(unsigned short)(pairs.at[lane / 2] >> lane % 2 * 16)});
    } else {
      Vector<T, Width> vector;
      LANES(Width) vector.at[lane] = convert<T>(fill);
      if (valid) vector = *(const Vector<T, Width>*)(from + start);
      LANES(Width) to[start + lane] = widen(vector.at[lane]);
    }
  }
}

template <int Width, int N, class Wide, class T> void store(T* to, const Wide (&from)[N]) {
  UNROLL for (int start = 0; start < N; start += Width) {
    if constexpr (is_half<T> && Width > 1) {
      Vector<unsigned, Width / 2> pairs;
      LANES(Width / 2) pairs.at[lane] = pack(T{}, from[start + 2 * lane], from[start + 2 * lane + 1]);
      *(Vector<unsigned, Width / 2>*)(to + start) = pairs;
    } else {
      Vector<T, Width> vector;
      LANES(Width) vector.at[lane] = convert<T>(from[start + lane]);
      *(Vector<T, Width>*)(to + start) = vector;
    }
  }
}

// An index from the data. Negative ones count from the end. A wild one sets the alarm, if it is
// `used`, and stays inside the tensor so that it cannot reach other memory.
template <class T> int64 inside(T index, int64 extent, int* alarm, bool used = true) {
  const int64 wrapped = index < 0 ? index + extent : index;
  const bool fits = (uint64)wrapped < (uint64)extent;
  if (!fits && used) *alarm = 1;
  return fits ? wrapped : 0;
}

// Arithmetic

template <class T> T maximum(T x, T y) { return x > y || x != x ? x : y; }
template <class T> T minimum(T x, T y) { return x < y || x != x ? x : y; }
template <class T> T absolute(T x) {
  if constexpr (is_real<T>) return fabs(x);
  else return x < 0 ? -x : x;
}
template <class T> T invert(T x) { return ~x; }
inline bool invert(bool x) { return !x; }
template <class T> T shift_left(T x, T n) { return (uint64)n < sizeof(T) * 8 ? x << n : 0; }
template <class T> T shift_right(T x, T n) { return (uint64)n < sizeof(T) * 8 ? x >> n : -(x < 0); }

template <class T> T divide(T x, T y) {
  if constexpr (!is_real<T>) return y ? x / y : 0;
  else if constexpr (approximate && sizeof(T) == 4) return __fdividef(x, y);
  else return x / y;
}
template <class T> T truncated_mod(T x, T y) {
  if constexpr (is_real<T>) return fmod(x, y);
  else return y ? x % y : 0;
}
template <class T> T floored_mod(T x, T y) {
  const T rest = truncated_mod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}
template <class T> T power(T x, T n) {
  if constexpr (is_real<T>) return pow(x, n);
  else {
    if (n < 0 && absolute(x) != 1) return 0;
    T result = 1;
    for (n = absolute(n); n; n /= 2, x *= x) if (n % 2) result *= x;
    return result;
  }
}

template <class T> T exponential(T x) {
  if constexpr (approximate && sizeof(T) == 4) return quick_exp2(x * 1.44269504f);
  else return exp(x);
}
template <class T> T sigmoid(T x) { return divide(T(1), 1 + exponential(-x)); }
template <class T> T gelu(T x) { return x * T(0.5) * (1 + erf(x * T(0.7071067811865476))); }
template <class T> T gelu_tanh(T x) {
  return x * sigmoid(T(1.5957691216057308) * x * (1 + T(0.044715) * x * x));
}

// Reductions

template <class T, class Index> struct Candidate { T value; Index index; };

// The more extreme of two (value, index) pairs. NaN beats numbers, and the index breaks ties.
template <bool Largest, bool Last, class C> C extreme(C a, C b) {
  const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  const bool beats = (Largest ? b.value > a.value : b.value < a.value) || (b_nan && !a_nan);
  const bool ties = b.value == a.value || (a_nan && b_nan);
  return beats || (ties && (Last ? b.index > a.index : b.index < a.index)) ? b : a;
}

template <class T> T exchange(T x, int distance) {
  if constexpr (sizeof(T) < 4) return (T)__shfl_xor_sync(~0u, (int)x, distance);
  else return __shfl_xor_sync(~0u, x, distance);
}
template <class T, class I> Candidate<T, I> exchange(Candidate<T, I> x, int distance) {
  return {exchange(x.value, distance), exchange(x.index, distance)};
}

// Combine N values over groups of Count threads that lie Stride apart. Each thread gets the result.
template <int Count, int Stride, int Block, int N, class T, class F>
void combine_threads(T (&values)[N], F combine) {
  constexpr int Span = Count * Stride, Step = Stride > 32 ? Stride : 32;
  UNROLL for (int distance = Stride; distance < Span && distance < 32; distance *= 2)
    LANES(N) values[lane] = combine(values[lane], exchange(values[lane], distance));
  if constexpr (Span > Step) {
    __shared__ T cells[N][Block];
    LANES(N) cells[lane][threadIdx.x] = values[lane];
    __syncthreads();
    const int first = threadIdx.x / Span * Span + threadIdx.x % Step;
    LANES(N) values[lane] = cells[lane][first];
    UNROLL for (int other = Step; other < Span; other += Step)
      LANES(N) values[lane] = combine(values[lane], cells[lane][first + other]);
    __syncthreads();
  }
}
