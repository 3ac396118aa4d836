// All updates at once, in three launches: take the data in, update it atomically, and hand it out.
// Between them a place is held in 64 bits. Integers and extremes do not depend on the order of the
// updates. A sum of floats is a double, whose error lies 29 bits below what float32 keeps of it.
// Updates of one address wait for each other, so few places are held in several Copies.
constexpr int64 Most = 0x7fffffffffffffff, Places = (int64)Outer * Extent * Inner;

template <class To, class From> To same_bits(From x) {
  To to;
  memcpy(&to, &x, sizeof to);
  return to;
}
// For an extreme, the better of two numbers gives the larger integer, and NaN the largest.
inline int64 held_of(Wide x) {
  if constexpr (!is_real<Wide>) return Smallest ? ~(int64)x : (int64)x;
  const int64 bits = same_bits<int64>(Smallest ? -(double)x : (double)x);
  return Adds ? bits : x != x ? Most : bits < 0 ? bits ^ Most : bits;
}
inline Wide value_of(int64 held) {
  if constexpr (!is_real<Wide>) return Smallest ? ~held : held;
  const double x = same_bits<double>(Adds || held >= 0 ? held : held ^ Most);
  return Smallest ? -x : x;
}
inline int64 joined(int64 a, int64 b) {
  if (!Adds) return maximum(a, b);
  return is_real<Wide> ? same_bits<int64>(same_bits<double>(a) + same_bits<double>(b)) : (uint64)a + (uint64)b;
}

extern "C" __global__ void kernel(const T* data, const I* indices, const T* updates, T* y,
                                  int64* held, int* alarm) {
  wait_for_previous_kernel();
  LANES(Each) {
    const int64 id = ((int64)blockIdx.x * Each + lane) * Threads + threadIdx.x;
    if (id >= Count) return;
    if constexpr (Launch == 0) {
      held[id] = held_of(Adds && id >= Places ? Wide(0) : widen(data[id % Places]));
    } else if constexpr (Launch == 2) {
      int64 all = held[id];
      UNROLL for (int copy = 1; copy < Copies; copy++) all = joined(all, held[copy * Places + id]);
      y[id] = convert<T>(value_of(all));
    } else {
      const int64 outer = id / Inner / Updates, update = id / Inner % Updates, inner = id % Inner;
      const int64 row = outer * Extent + inside(indices[INDEX_OFFSET], Extent, alarm);
      int64* const place = held + update % Copies * Places + row * Inner + inner;
      const int64 given = held_of(widen(updates[id]));
      if (!Adds) atomicMax(place, given);
      else if (is_real<Wide>) atomicAdd((double*)place, same_bits<double>(given));
      else atomicAdd((uint64*)place, (uint64)given);
    }
  }
}
