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
template <class T> constexpr bool is_fp8 = false;
template <> constexpr bool is_fp8<fp8> = true;
template <class T> constexpr bool is_real = T(0.5) > T(0) && T(0.5) < T(1);

// Storage

#if __CUDA_ARCH__ < 890
inline unsigned fp8_bits(float x) {
  const float size = fminf(fabsf(x), 448.f);
  const unsigned sign = __float_as_int(x) >> 24 & 0x80, bits = __float_as_int(size);
  if (x != x) return 0x7f;
  if (size < 1.f / 64) return sign | (unsigned)rintf(size * 512);
  return sign | (((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - (120 << 3));
}
inline unsigned pack(fp8, float low, float high) { return fp8_bits(low) | fp8_bits(high) << 8; }
inline unsigned as_halves(fp8, unsigned short pair) {
  const auto value = [](unsigned bits) {
    const half scaled = {(unsigned short)((bits & 0x80) << 8 | (bits & 0x7f) << 7)};
    return (bits & 0x7f) == 0x7f ? NOT_A_NUMBER : widen(scaled) * 256;
  };
  return pack(half{}, value(pair), value(pair >> 8));
}
#endif

template <class T> T widen(T x) { return x; }
inline float widen(fp8 x) { return widen(half{(unsigned short)as_halves(x, x.bits)}); }

template <class To, class From> To convert(From x) {
  if constexpr (is_half<To>) return To{(unsigned short)pack(To{}, (float)x, 0.f)};
  else if constexpr (is_fp8<To>) return To{(unsigned char)(fabsf(x) > 464 ? 0x7f : pack(To{}, x, 0.f))};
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

// Two 4-bit numbers share a byte.
inline unsigned char nibble(const unsigned char* from, uint64 at) { return from[at / 2] >> at % 2 * 4 & 15; }
inline void load_nibbles(unsigned char (&to)[8], const unsigned char* from, uint64 at) {
  const unsigned word = *(const unsigned*)(from + at / 2);
  LANES(8) to[lane] = word >> 4 * lane & 15;
}

// N adjacent elements as they lie in memory. Nothing waits for them until they are unpacked.
template <class T, int N> struct Raw { unsigned words[N * sizeof(T) / 4]; };
template <int Width, class T, int N> void fetch(Raw<T, N>& to, const T* from) {
  constexpr int Words = Width * sizeof(T) / 4;
  UNROLL for (int part = 0; part < N / Width; part++) {
    const Vector<unsigned, Words> vector = ((const Vector<unsigned, Words>*)from)[part];
    LANES(Words) to.words[part * Words + lane] = vector.at[lane];
  }
}
template <class Wide, class T, int N> void unpack(Wide (&to)[N], const Raw<T, N>& from) {
  LANES(N) {
    const unsigned bits = from.words[lane * sizeof(T) / 4] >> lane * sizeof(T) % 4 * 8;
    T element;
    memcpy(&element, &bits, sizeof element);
    to[lane] = widen(element);
  }
}

// A place on a quantised type's grid. Storing rounds it and holds it to the type's range.
struct OnGrid { float value; };

inline unsigned pack_bytes(fp8, float low, float high, unsigned rest) { return pack(fp8{}, low, high) | rest << 16; }
template <class T> T convert(OnGrid x) {
  const unsigned char bits = pack_bytes(T{}, x.value, 0.f, 0);
  if constexpr (is_fp8<T>) return T{bits};
  else return (T)bits;
}
template <class T> unsigned pack_word(const OnGrid* four) {
  return pack_bytes(T{}, four[0].value, four[1].value, pack_bytes(T{}, four[2].value, four[3].value, 0));
}
template <class T, class Wide> unsigned pack_word(const Wide* four) {
  const auto pair = [](Wide low, Wide high) {
    if constexpr (is_fp8<T>) return pack(T{}, low, high);
    else return __byte_perm(convert<T>(low), convert<T>(high), 0x40);
  };
  return __byte_perm(pair(four[0], four[1]), pair(four[2], four[3]), 0x5410);
}

template <int Width, int N, class Wide, class T> void store(T* to, const Wide (&from)[N]) {
  UNROLL for (int start = 0; start < N; start += Width) {
    if constexpr (is_half<T> && Width > 1) {
      Vector<unsigned, Width / 2> pairs;
      LANES(Width / 2) pairs.at[lane] = pack(T{}, from[start + 2 * lane], from[start + 2 * lane + 1]);
      *(Vector<unsigned, Width / 2>*)(to + start) = pairs;
    } else if constexpr (sizeof(T) == 1 && Width >= 4) {
      Vector<unsigned, Width / 4> words;
      LANES(Width / 4) words.at[lane] = pack_word<T>(from + start + 4 * lane);
      *(Vector<unsigned, Width / 4>*)(to + start) = words;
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

// Quantising. Near 1.5 * 2^23, floats are the integers, and their low bits count them. Going through
// there spares the instructions that convert, which run at an eighth of the rate of additions.

constexpr int RounderBits = 0x4b400000;

inline float steps_of(float x, float scale) { return approximate ? x * __fdividef(1.f, scale) : x / scale; }
// The rounder, plus the whole steps from the zero point.
template <class T> float rounded_steps(float x, float scale, T zero) {
  constexpr int Count = 1 << 8 * sizeof(T), Low = T(-1) < 0 ? -Count / 2 : 0;
  return fminf(fmaxf(steps_of(x, scale), Low - zero), Low + Count - 1 - zero) + __int_as_float(RounderBits);
}
template <class T> T quantise(float x, float scale, T zero) {
  if constexpr (!is_real<T>) return (T)(__float_as_int(rounded_steps(x, scale, zero)) + zero);
  else return widen(fp8{(unsigned char)pack(fp8{}, steps_of(x, scale) + zero, 0.f)});
}
// For a value that is stored next. An odd zero point would send ties the other way.
template <class T> OnGrid on_grid(float x, float scale, T zero) {
  if (is_real<T> || (approximate && (int)zero % 2 == 0)) return {steps_of(x, scale) + zero};
  return {steps_of(x, scale) + __int_as_float(RounderBits) - __int_as_float(RounderBits - (int)zero)};
}
template <class T> float round_trip(float x, float scale, T zero) {
  if constexpr (is_real<T>) return (quantise(x, scale, zero) - zero) * scale;
  else return (rounded_steps(x, scale, zero) - __int_as_float(RounderBits)) * scale;
}
template <class T, class Zero> float dequantise(T x, float scale, Zero zero) {
  if constexpr (sizeof(T) < 4 && sizeof(Zero) < 4)
    return (__int_as_float(RounderBits + x) - __int_as_float(RounderBits + zero)) * scale;
  else return ((float)x - (float)zero) * scale;
}

// E4M3 goes to the warp's tensor cores as 16-bit floats, which Ampere has too.
inline void multiply_add(fp8, float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  LANES(2) {
    const unsigned b = lane ? b1 : b0;
    unsigned wide[4];
    UNROLL for (int i = 0; i < 4; i++) wide[i] = as_halves(fp8{}, a[2 * lane + i % 2] >> i / 2 * 16);
    multiply_add(half{}, c, wide, as_halves(fp8{}, b), as_halves(fp8{}, b >> 16));
  }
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
