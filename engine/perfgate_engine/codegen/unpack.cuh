// Weights of `Bits` bits as tensor core fragments of whole numbers, which 16-bit floats hold exactly.

// A float whose last mantissa bit counts 1, twice in a word.
constexpr unsigned Counters = IsBfloat ? 0x43004300 : 0x64006400;
constexpr float Counter = IsBfloat ? 128 : 1024;

// Of a word's numbers less the zero point, a pair: i and i + 4 of eight, or 2i and 2i + 1 of four.
inline unsigned pair_of(unsigned word, int i, float zero) {
  const unsigned offsets = pack(X{}, -Counter - zero, -Counter - zero);
  if constexpr (Bits == 4) return add_pairs(X{}, (word >> 4 * i & 0x000f000f) | Counters, offsets);
  else if constexpr (IsBfloat) {
    const auto number = [&](unsigned char byte) { return is_fp8<W> ? widen(fp8{byte}) : dequantise(byte, 1.f, (char)0); };
    return pack(X{}, number(word >> 16 * i) - zero, number(word >> (16 * i + 8)) - zero);
  } else if constexpr (is_fp8<W>) return as_halves(fp8{}, word >> 16 * i);
  else return add_pairs(X{}, __byte_perm(word, Counters, i ? 0x5352 : 0x5150), offsets);
}

// The thread's share of a unit of x, in the order of `pair_of`.
inline void load_unit(unsigned (&to)[4], const X* unit, int quarter, bool valid) {
  if constexpr (Bits == 4) {
    Vector<unsigned, 4> words = {};
    if (valid) words = ((const Vector<unsigned, 4>*)unit)[quarter];
    LANES(4) to[lane] = __byte_perm(words.at[lane / 2], words.at[lane / 2 + 2], lane % 2 ? 0x7632 : 0x5410);
  } else {
    Vector<unsigned, 2> words[2] = {};
    LANES(2) if (valid) words[lane] = ((const Vector<unsigned, 2>*)unit)[4 * lane + quarter];
    LANES(4) to[lane] = words[lane / 2].at[lane % 2];
  }
}
