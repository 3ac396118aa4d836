// Every instruction that plain C++ cannot spell. The tests swap this file for a host emulation.
// The CUDA headers are left out on purpose: parsing them triples the time of a compilation.

struct half { unsigned short bits; };
struct bfloat { unsigned short bits; };
struct fp8 { unsigned char bits; };

inline float widen(half x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
  return y;
}
inline float widen(bfloat x) { return __uint_as_float((unsigned)x.bits << 16); }

// Two floats, rounded to the type of the first argument, in one word.
inline unsigned pack(half, float low, float high) {
  unsigned y;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low));
  return y;
}
inline unsigned pack(bfloat, float low, float high) {
  unsigned y;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low));
  return y;
}

// The sum of two words that each hold two numbers of the first argument's type.
inline unsigned add_pairs(half, unsigned x, unsigned y) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}
inline unsigned add_pairs(bfloat, unsigned x, unsigned y) {
  asm("fma.rn.bf16x2 %0, %0, %2, %1;" : "+r"(x) : "r"(y), "r"(0x3f803f80));
  return x;
}

// x * y + z, likewise.
inline unsigned multiply_add_pairs(half, unsigned x, unsigned y, unsigned z) {
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(x) : "r"(x), "r"(y), "r"(z));
  return x;
}
inline unsigned multiply_add_pairs(bfloat, unsigned x, unsigned y, unsigned z) {
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(x) : "r"(x), "r"(y), "r"(z));
  return x;
}

// (word & Mask) | Bits. The compiler makes two instructions of that.
template <unsigned Mask, unsigned Bits> unsigned keep_and_set(unsigned word) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "n"(Mask), "n"(Bits));
  return word;
}

// Two floats, rounded to integers and held to a byte's range, below the low half of `rest`.
#define PACK_BYTES(T, NAME) \
  inline unsigned pack_bytes(T, float low, float high, unsigned rest) { \
    asm("{ .reg .s32 a, b; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; " \
        "cvt.pack.sat." NAME ".s32.b32 %0, b, a, %0; }" : "+r"(rest) : "f"(low), "f"(high)); \
    return rest; \
  }
PACK_BYTES(signed char, "s8")
PACK_BYTES(unsigned char, "u8")

// The prelude has these two for older cards.
#if __CUDA_ARCH__ >= 890
inline unsigned pack(fp8, float low, float high) {
  unsigned short y;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(y) : "f"(high), "f"(low));
  return y;
}
inline unsigned as_halves(fp8, unsigned short pair) {
  unsigned y;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(y) : "h"(pair));
  return y;
}
#endif

inline float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
inline float minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float round_to_tf32(float x) {
  unsigned y;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x));
  return __uint_as_float(y);
}

// Words that one block writes while another waits for them.
inline void post(void* to, unsigned word) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" :: "l"(to), "r"(word) : "memory");
}
inline void poll(unsigned (&r)[4], const void* from) {
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "l"(from) : "memory");
}
// An element's bits in a register of their own. Packing two into one would wait for the load.
template <class T> unsigned bits_at(const T* from) {
  unsigned bits;
  if constexpr (sizeof(T) == 2) asm volatile("ld.global.u16 %0, [%1];" : "=r"(bits) : "l"(from));
  else asm volatile("ld.global.u32 %0, [%1];" : "=r"(bits) : "l"(from));
  return bits;
}

// A kernel may be launched while the one before it still runs, which hides the launch's latency.
// It must call this before it touches anything but weights.
// Pointers are never `__restrict__`, because the
// compiler would then be free to move their loads above the wait.
inline void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
template <bool StartsNext = true> void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (StartsNext) start_next_kernel();
}
inline void prefetch_line(const void* at) { asm volatile("prefetch.global.L1 [%0];" :: "l"(at)); }

inline char* shared_memory() {
  extern __shared__ __align__(128) char bytes[];
  return bytes;
}
inline unsigned shared_address(const void* p) { return (unsigned)__cvta_generic_to_shared(p); }

// Start a copy of 16 bytes to shared memory, or of zeros where the source is not valid.
// Bytes that the block will ask for again are kept in its processor's cache.
template <bool Again = false> void copy_async(void* to, const void* from, bool valid) {
  const unsigned address = shared_address(to), bytes = valid ? 16 : 0;
  if constexpr (Again)
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                 :: "r"(address), "l"(from), "r"(bytes) : "memory");
  else
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(address), "l"(from), "r"(bytes) : "memory");
}
inline void prefetch_to_l2(const void* line) { asm volatile("prefetch.global.L2 [%0];" :: "l"(line)); }
inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending> void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory");
}

// Four 8 x 8 matrices from shared memory, as tensor core fragments. Lane i names row i of the 32.
inline void load_matrices(unsigned (&r)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row)) : "memory");
}
inline void load_matrices_transposed(unsigned (&r)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row)) : "memory");
}

// c[16 x 8] += a[16 x 16] * b[16 x 8], over a warp. Floats go as tf32, 8 deep.
#define MULTIPLY_ADD(T, DEPTH, NAME) \
  inline void multiply_add(T, float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
    asm("mma.sync.aligned.m16n8k" DEPTH ".row.col.f32." NAME "." NAME ".f32 " \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1)); \
  }
MULTIPLY_ADD(half, "16", "f16")
MULTIPLY_ADD(bfloat, "16", "bf16")
MULTIPLY_ADD(float, "8", "tf32")

// The same 32 deep, for bytes. Those of b have a sign.
#define MULTIPLY_ADD_BYTES(T, NAME) \
  inline void multiply_add(T, int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." NAME ".s8.s32 " \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1)); \
  }
MULTIPLY_ADD_BYTES(signed char, "s8")
MULTIPLY_ADD_BYTES(unsigned char, "u8")

#if __CUDA_ARCH__ == 900
// Barriers in shared memory. A phase ends when all have arrived and all expected bytes have landed.
typedef unsigned long long Barrier;
inline void start_barrier(Barrier* barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(count) : "memory");
}
inline void arrive(Barrier* barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}
inline void arrive_expecting(Barrier* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}
inline void wait_for_phase(Barrier* barrier, unsigned phase) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
               :: "r"(shared_address(barrier)), "r"(phase % 2) : "memory");
}
inline void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" :: "r"(group + 1) : "memory"); }
// Makes a thread's stores to shared memory visible to TMA and to wgmma.
inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Store four words in the shared memory of a block of this cluster, where `to` lies in our own.
template <class Four> void send(int rank, Four* to, const Four& four) {
  unsigned words[4];
  memcpy(words, &four, sizeof words);
  asm volatile("{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; st.shared::cluster.v4.b32 [at], {%2, %3, %4, %5}; }"
               :: "r"(shared_address(to)), "r"(rank), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
// Of all the cluster's threads that have not ended.
inline void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Copy whole vectors to shared memory, and count their bytes on a barrier.
inline void copy_bytes(void* to, const void* from, int count, Barrier* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"(shared_address(to)), "l"(from), "r"(count), "r"(shared_address(barrier)) : "memory");
}
// TMA: copy a box of a tensor to shared memory, and count its bytes on a barrier.
struct alignas(64) TensorMap { char opaque[128]; };
inline void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map)); }
#define COPY_BOX(SHAPE, PLACE, ...) \
  asm volatile("cp.async.bulk.tensor." SHAPE ".mbarrier::complete_tx::bytes [%0], [%1, " PLACE \
               :: "r"(shared_address(to)), "l"(&map), "r"(shared_address(barrier)), __VA_ARGS__ : "memory")
inline void copy_box(void* to, const TensorMap& map, Barrier* barrier, int byte, int line) {
  COPY_BOX("2d.shared::cluster.global", "{%3, %4}], [%2];", "r"(byte), "r"(line));
}
inline void copy_box(void* to, const TensorMap& map, Barrier* barrier, int byte, int line, int head, int batch) {
  COPY_BOX("4d.shared::cluster.global", "{%3, %4, %5, %6}], [%2];", "r"(byte), "r"(line), "r"(head), "r"(batch));
}
// Of five axes, where the box holds all of the middle three.
inline void copy_deep_box(void* to, const TensorMap& map, Barrier* barrier, int byte, int last) {
  COPY_BOX("5d.shared::cluster.global", "{%3, %4, %4, %4, %5}], [%2];", "r"(byte), "r"(0), "r"(last));
}
// One cell of each window, from the window whose corner is given on.
inline void copy_cells(void* to, const TensorMap& map, Barrier* barrier, int byte, int left, int top,
                       int image, unsigned short right, unsigned short down) {
  COPY_BOX("4d.shared::cluster.global.im2col", "{%3, %4, %5, %6}], [%2], {%7, %8};",
           "r"(byte), "r"(left), "r"(top), "r"(image), "h"(right), "h"(down));
}

template <int Count> void release_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Count)); }
template <int Count> void claim_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Count)); }

// wgmma: sums[64 x N] += a[64 x 32 bytes] * b[N x 32 bytes]', over a warpgroup and in the background.
// The kernel defines WGMMA, the instruction with its operands, and WGMMA_SUMS.
#define MULTIPLY_TILES(sums, a, b, keep) asm volatile(WGMMA : WGMMA_SUMS(sums) : "l"(a), "l"(b), "r"(keep))
// The second of two products in a row.
#define MULTIPLY_NEXT_TILES(sums, a, b, keep) asm volatile(NEXT_WGMMA : NEXT_WGMMA_SUMS(sums) : "l"(a), "l"(b), "r"(keep))
// Attention's two. For its values, a is in registers as mma.sync takes it, and b lies as [16 x N].
#define MULTIPLY_SCORES(sums, a, b, keep) asm volatile(WGMMA_SCORES : SCORES(sums) : "r"(keep), "l"(a), "l"(b))
#define MULTIPLY_VALUES(sums, a, b, keep) \
  asm volatile(WGMMA_VALUES : VALUES(sums) : "r"(keep), "l"(b), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
inline void start_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
// The same with a in registers, as mma.sync takes it. They must not change until it is done.
#define MULTIPLY_WORDS(sums, a, b, keep) \
  asm volatile(WGMMA : WGMMA_SUMS(sums) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(keep))
inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending> void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory");
}
// Keeps the compiler from reading a sum before the wait for it.
inline void settle(float& sum) { asm volatile("" : "+f"(sum) :: "memory"); }
inline void settle(unsigned& word) { asm volatile("" : "+r"(word) :: "memory"); }
inline void settle(int& sum) { asm volatile("" : "+r"(sum) :: "memory"); }
#endif
