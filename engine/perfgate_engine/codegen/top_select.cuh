// A block finds the elements of one line that have a slice of the ranks, and sorts them. It finds
// the keys at the slice's ends by radix selection: a histogram of each byte in turn.

constexpr int ValueBytes = sizeof(T), Bytes = ValueBytes + IndexBytes, Slices = (Count + Slice - 1) / Slice;
constexpr int Turns = (Extent + Threads - 1) / Threads;

// Better elements have smaller keys, and no two keys of a line are equal.
struct Key { Bits value; unsigned index; };

inline bool precedes(Key a, Key b) { return a.value < b.value || (a.value == b.value && a.index < b.index); }

inline Bits ordered(T x) {
  constexpr Bits All = Bits(~Bits(0)) >> 8 * (sizeof(Bits) - ValueBytes), Sign = All - All / 2;
  Bits bits = 0;
  memcpy(&bits, &x, sizeof x);
  const Wide wide = widen(x);
  if constexpr (is_real<Wide>) bits = wide != wide ? All : wide == 0 ? Sign : bits & Sign ? bits ^ All : bits | Sign;
  else if constexpr (Wide(-1) < Wide(0)) bits ^= Sign;
  return Largest ? bits ^ All : bits;
}

// A key with only this byte, counted from the most significant.
inline Key in_byte(int byte, unsigned digit) {
  if (byte < ValueBytes) return {Bits(digit) << 8 * (ValueBytes - 1 - byte), 0};
  return {0, digit << 8 * (Bytes - 1 - byte)};
}
inline unsigned byte_of(Key key, int byte) {
  return (byte < ValueBytes ? key.value >> 8 * (ValueBytes - 1 - byte) : key.index >> 8 * (Bytes - 1 - byte)) & 255;
}

// A bound that exactly `rank` keys precede, for a rank below the extent.
template <class Each> Key bound_at(unsigned rank, Each each_key) {
  __shared__ unsigned counts[256], found[2];
  Key bound = {}, known = {};
  #pragma unroll 1
  for (int byte = 0; byte < Bytes && rank > 0; byte++) {
    for (int i = threadIdx.x; i < 256; i += Threads) counts[i] = 0;
    __syncthreads();
    each_key([&](Key key) {
      if ((key.value & known.value) == bound.value && (key.index & known.index) == bound.index)
        atomicAdd(&counts[byte_of(key, byte)], 1u);
    });
    __syncthreads();
    if (threadIdx.x < 32) {
      unsigned own[8], total = 0, before = 0;
      LANES(8) total += own[lane] = counts[8 * threadIdx.x + lane];
      UNROLL for (int distance = 1; distance < 32; distance *= 2) {
        const unsigned other = exchange(total, distance);
        if (threadIdx.x & distance) before += other;
        total += other;
      }
      LANES(8) {
        if (before <= rank && rank < before + own[lane]) found[0] = 8 * threadIdx.x + lane, found[1] = rank - before;
        before += own[lane];
      }
    }
    __syncthreads();
    const Key digit = in_byte(byte, found[0]), mask = in_byte(byte, 255);
    bound = {bound.value | digit.value, bound.index | digit.index};
    known = {known.value | mask.value, known.index | mask.index};
    rank = found[1];
  }
  return bound;
}

extern "C" __global__ void __launch_bounds__(Threads) kernel(const T* x, int64* y) {
  __shared__ Key keys[Slice];
  __shared__ unsigned filled;
  wait_for_previous_kernel();
  const int64 outer = blockIdx.x / Slices / Inner, inner = blockIdx.x / Slices % Inner;
  const int first = blockIdx.x % Slices * Slice, end = minimum<int>(first + Slice, Count);
  const T* const line = x + outer * Extent * Inner + inner;

  const auto load = [&](int turn) { return ordered(line[minimum<int64>(turn * Threads + threadIdx.x, Extent - 1) * Inner]); };
  Bits held[Holds ? Turns : 1];
  if constexpr (Holds) LANES(Turns) held[lane] = load(lane);
  const auto each_key = [&](auto use) {
    constexpr int Batch = Holds ? Turns : 8;
    #pragma unroll 1
    for (int start = 0; start < Turns; start += Batch) {
      Bits values[Batch];
      LANES(Batch) values[lane] = Holds ? held[Holds * lane] : load(start + lane);
      LANES(Batch) {
        const unsigned index = (start + lane) * Threads + threadIdx.x;
        if (index < Extent) use(Key{values[lane], index});
      }
    }
  };

  const Key beyond = {~Bits(0), ~0u};
  for (int i = threadIdx.x; i < Slice; i += Threads) keys[i] = beyond;
  if (threadIdx.x == 0) filled = 0;
  // A line that fits is sorted whole.
  const Key low = Slices > 1 ? bound_at(first, each_key) : Key{};
  const Key high = first + Slice >= Extent ? beyond : bound_at(end, each_key);
  __syncthreads();
  each_key([&](Key key) {
    if (!precedes(key, low) && precedes(key, high)) keys[atomicAdd(&filled, 1u)] = key;
  });

  // Bitonic sort. A warp's 32 pairs are its own while they lie less than 64 apart.
  __syncthreads();
  #pragma unroll 1
  for (int run = 2; run <= Slice; run *= 2) {
    #pragma unroll 1
    for (int gap = run / 2; gap > 0; gap /= 2) {
      #pragma unroll 2
      for (int pair = threadIdx.x; pair < Slice / 2; pair += Threads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const Key a = keys[i], b = keys[i + gap];
        if (precedes(b, a) == !(i & run)) keys[i] = b, keys[i + gap] = a;
      }
      if (gap > 32 || (gap == 1 && run > 32)) __syncthreads();
      else __syncwarp();
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < end - first; i += Threads) y[(outer * Count + first + i) * Inner + inner] = keys[i].index;
}
