// A block finds the elements of one line that have a slice of the ranks, and sorts them. It finds
// the keys at the slice's ends by radix selection: a histogram of each byte in turn, until few
// enough keys are left to sort.

constexpr int ValueBytes = sizeof(T), Bytes = ValueBytes + IndexBytes, Slices = (Count + Sorted - 1) / Sorted;
constexpr int Turns = (Extent + Threads - 1) / Threads;

// Better elements have smaller keys, and no two keys of a line are equal.
struct Key { Bits value; unsigned index; };

inline bool precedes(Key a, Key b) {
  if constexpr (sizeof(Bits) == 4) return ((uint64)a.value << 32 | a.index) < ((uint64)b.value << 32 | b.index);
  else return (a.value < b.value) | ((a.value == b.value) & (a.index < b.index));
}
inline Key either(Key a, Key b) { return {a.value | b.value, a.index | b.index}; }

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

// A key that at least `rank` keys do not come after, and at most `slack` more.
template <class Each> Key bound_at(unsigned rank, unsigned slack, Each each_key) {
  __shared__ unsigned counts[256];
  alignas(16) __shared__ unsigned found[4];  // It is read as one vector, which must hold nothing else.
  Key bound = {}, known = {};
  int byte = 0;
  #pragma unroll 1
  for (unsigned surplus = ~0u; surplus > slack; byte++) {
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
        if (before < rank && rank <= before + own[lane])
          found[0] = 8 * threadIdx.x + lane, found[1] = rank - before, found[2] = before + own[lane] - rank;
        before += own[lane];
      }
    }
    __syncthreads();
    bound = either(bound, in_byte(byte, found[0])), known = either(known, in_byte(byte, 255));
    rank = found[1], surplus = found[2];
  }
  for (; byte < Bytes; byte++) bound = either(bound, in_byte(byte, 255));
  return bound;
}

extern "C" __global__ void __launch_bounds__(Threads) kernel(const T* x, int64* y) {
  __shared__ Key keys[2][Sorted];
  __shared__ unsigned filled;
  wait_for_previous_kernel();
  const int64 outer = blockIdx.x / Slices / Inner, inner = blockIdx.x / Slices % Inner;
  const int first = blockIdx.x % Slices * Sorted, end = minimum<int>(first + Sorted, Count);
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
  if (threadIdx.x < Sorted) keys[0][threadIdx.x] = beyond;
  if (threadIdx.x == 0) filled = 0;
  const Key low = Slices > 1 && first ? bound_at(first, 0, each_key) : beyond;
  const Key high = first + Sorted < Extent ? bound_at(end, first + Sorted - end, each_key) : beyond;
  __syncthreads();
  each_key([&](Key key) {
    if ((!first || precedes(low, key)) && !precedes(high, key)) keys[0][atomicAdd(&filled, 1u)] = key;
  });
  __syncthreads();

  // Bitonic sort, with one key for each thread. Spare warps only keep the barriers.
  const int place = threadIdx.x;
  const bool sorts = place < Sorted;
  Key own = keys[0][place % Sorted];
  int side = 0;
  #pragma unroll 1
  for (int run = 2; run <= Sorted; run *= 2) {
    const auto meet = [&](Key other, int gap) {
      if (precedes(other, own) == (!(place & gap) == !(place & run))) own = other;
    };
    #pragma unroll 1
    for (int gap = run / 2; gap >= 32; gap /= 2) {
      side ^= 1;
      if (sorts) keys[side][place] = own;
      __syncthreads();
      if (sorts) meet(keys[side][place ^ gap], gap);
    }
    UNROLL for (int gap = 16; gap > 0; gap /= 2)
      if (sorts && gap < run) meet({exchange(own.value, gap), exchange(own.index, gap)}, gap);
  }
  if (place < end - first) y[(outer * Count + first + place) * Inner + inner] = own.index;
}
