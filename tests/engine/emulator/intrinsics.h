// Enough of CUDA to run the engine's kernels on the host. Each thread of a block is a coroutine,
// which hands over at barriers and at instructions that a warp executes together.
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __launch_bounds__(...)
#define __shared__ static
#define __grid_constant__

struct half { unsigned short bits; };
struct bfloat { unsigned short bits; };
struct fp8 { unsigned char bits; };
template <class To, class From> To as(From x) { To y; memcpy(&y, &x, sizeof y); return y; }

inline float __int_as_float(int x) { return as<float>(x); }
inline int __float_as_int(float x) { return as<int>(x); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  unsigned y = 0;
  for (int i = 0; i < 4; i++) y |= ((low | (uint64_t)high << 32) >> (picks >> 4 * i & 7) * 8 & 255) << 8 * i;
  return y;
}
inline float __fdividef(float x, float y) { return x / y; }
inline float quick_exp2(float x) { return exp2f(x); }
inline float round_to_tf32(float x) { return x != x ? x : as<float>(as<unsigned>(x) + 0x1000 & ~0x1fff); }
inline float maximum(float x, float y) { return x > y || x != x ? x : y; }
inline float minimum(float x, float y) { return x < y || x != x ? x : y; }
inline float widen(half x) { return as<_Float16>(x.bits); }
inline float widen(bfloat x) { return as<float>((unsigned)x.bits << 16); }
inline unsigned bits_of(half, float x) { return as<unsigned short>((_Float16)x); }
inline unsigned bits_of(bfloat, float x) {
  const unsigned bits = as<unsigned>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
template <class T> unsigned pack(T, float low, float high) {
  return bits_of(T{}, low) | bits_of(T{}, high) << 16;
}
template <class T> unsigned pack_bytes(T, float low, float high, unsigned rest) {
  const float least = T(-1) < 0 ? -128 : 0;
  const auto byte = [&](float x) { return x != x ? 0 : (int)rintf(fminf(fmaxf(x, least), least + 255)) & 255; };
  return byte(low) | byte(high) << 8 | rest << 16;
}
template <class T> unsigned multiply_add_pairs(T, unsigned x, unsigned y, unsigned z) {
  const auto at = [](unsigned word, int shift) { return widen(T{(unsigned short)(word >> shift)}); };
  return pack(T{}, fmaf(at(x, 0), at(y, 0), at(z, 0)), fmaf(at(x, 16), at(y, 16), at(z, 16)));
}
template <class T> unsigned add_pairs(T, unsigned x, unsigned y) {
  const auto sum = [&](int shift) { return widen(T{(unsigned short)(x >> shift)}) + widen(T{(unsigned short)(y >> shift)}); };
  return pack(T{}, sum(0), sum(16));
}
inline void start_next_kernel() {}
template <bool StartsNext = true> void wait_for_previous_kernel() {}
inline void prefetch_line(const void*) {}
inline void prefetch_to_l2(const void*) {}

// Scheduling

static struct { unsigned x; } threadIdx, blockIdx;
enum Waiting { Nothing, Warp, Others, Block, Ended };
struct Copy { void* to; const void* from; int group; };
static struct Thread {
  ucontext_t context;
  Waiting waiting;
  uint64_t offered[6];
  Copy copies[512];
  int pending, group;
} threads[1024];
static ucontext_t scheduler;
alignas(16) static char stacks[1024][1 << 16];
alignas(1024) static char shared_bytes[232448];
static unsigned long progress;

inline void wait_for(Waiting what) {
  threads[threadIdx.x].waiting = what;
  swapcontext(&threads[threadIdx.x].context, &scheduler);
}
inline void __syncthreads() { wait_for(Block); }
inline void __syncwarp() { wait_for(Warp); }
inline uint64_t* offer_of(int lane) { return threads[threadIdx.x / 32 * 32 + lane].offered; }

// Each warp runs as far as it can alone, so that a missing barrier shows. False if the block is stuck.
inline bool try_block(unsigned count, void (*body)()) {
  memset(shared_bytes, 0xff, sizeof shared_bytes);
  for (unsigned t = 0; t < count; t++) {
    Thread& thread = threads[t];
    getcontext(&thread.context);
    thread.context.uc_stack = {stacks[t], 0, sizeof stacks[t]};
    thread.context.uc_link = &scheduler;
    thread.waiting = Nothing;
    thread.pending = thread.group = 0;
    makecontext(&thread.context, body, 0);
  }
  for (bool alive = true; alive;) {
    alive = false;
    const unsigned long before = progress;
    for (unsigned first = 0; first < count; first += 32) {
      for (bool again = true; again;) {
        bool polls = again = false;
        for (threadIdx.x = first; threadIdx.x < first + 32; threadIdx.x++) {
          Thread& thread = threads[threadIdx.x];
          if (thread.waiting == Nothing) {
            thread.waiting = Ended;
            swapcontext(&scheduler, &thread.context);
            progress += thread.waiting != Others;
          }
          polls |= thread.waiting == Others;
        }
        for (unsigned t = first; t < first + 32 && !polls; t++)
          if (threads[t].waiting == Warp) threads[t].waiting = Nothing, again = true;
      }
    }
    // Threads that wait for a flag look again first. If nothing changes any more, they never get it.
    bool polling = false;
    for (unsigned t = 0; t < count; t++) polling |= threads[t].waiting == Others;
    if (polling && progress == before) return false;
    for (unsigned t = 0; t < count; t++)
      if (threads[t].waiting == (polling ? Others : Block)) threads[t].waiting = Nothing, alive = true;
  }
  return true;
}
inline void run_block(unsigned count, void (*body)()) {
  if (!try_block(count, body)) __builtin_trap();
}

// Blocks that wait for each other's mail start over, until all that they need has been posted.
static unsigned long posted;
inline void run_together(unsigned blocks, unsigned count, void (*body)()) {
  for (bool stuck = true; stuck;) {
    const unsigned long before = posted;
    stuck = false;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) stuck |= !try_block(count, body);
    if (stuck && posted == before) __builtin_trap();
  }
}
inline void post(void* to, unsigned word) {
  unsigned& held = *(unsigned*)to;
  if (held != ~0u && held != word) __builtin_trap();
  posted += held != word;
  held = word;
}
template <class T> unsigned bits_at(const T* from) {
  unsigned bits = 0;
  memcpy(&bits, from, sizeof *from);
  return bits;
}
inline void poll(unsigned (&r)[4], const void* from) {
  if ((uintptr_t)from % 16) __builtin_trap();
  memcpy(r, from, 16);
  while (r[0] == ~0u || r[1] == ~0u || r[2] == ~0u || r[3] == ~0u) wait_for(Others);
}

// Instructions of a warp

template <class T> T __shfl_xor_sync(unsigned, T x, int distance) {
  memcpy(offer_of(threadIdx.x % 32), &x, sizeof x);
  __syncwarp();
  memcpy(&x, offer_of(threadIdx.x % 32 ^ distance), sizeof x);
  __syncwarp();
  return x;
}

template <class T> T __shfl_sync(unsigned all, T x, int lane) { return __shfl_xor_sync(all, x, threadIdx.x % 32 ^ lane); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline float __fmul_rn(float x, float y) { return x * y; }
template <class T> T atomicAdd(T* to, T x) { return (*to += x) - x; }
template <class T> void atomicMax(T* to, T x) { *to = x > *to ? x : *to; }
inline unsigned __ballot_sync(unsigned, bool vote) {
  *offer_of(threadIdx.x % 32) = vote;
  __syncwarp();
  unsigned votes = 0;
  for (int lane = 0; lane < 32; lane++) votes |= *offer_of(lane) << lane;
  __syncwarp();
  return votes;
}

inline char* shared_memory() { return shared_bytes; }
inline unsigned shared_address(const void* p) { return (const char*)p - shared_bytes; }

// A copy lands as late as it may.
template <bool Again = false> void copy_async(void* to, const void* from, bool valid) {
  static const char zeros[16] = {};
  Thread& thread = threads[threadIdx.x];
  if ((uintptr_t)to % 16 || (uintptr_t)from % 16) __builtin_trap();
  memset(to, 0xff, 16);
  thread.copies[thread.pending++] = {to, valid ? from : zeros, thread.group};
}
inline void commit_copies() { threads[threadIdx.x].group++; }
template <int Pending> void wait_for_copies() {
  Thread& thread = threads[threadIdx.x];
  int left = 0;
  for (int i = 0; i < thread.pending; i++) {
    const Copy copy = thread.copies[i];
    if (copy.group < thread.group - Pending) memcpy(copy.to, copy.from, 16);
    else thread.copies[left++] = copy;
  }
  thread.pending = left;
}

inline void gather_matrices(unsigned (&r)[4], const void* row, bool transposed) {
  const int lane = threadIdx.x % 32;
  if ((uintptr_t)row % 16) __builtin_trap();
  offer_of(lane)[0] = (uint64_t)row;
  __syncwarp();
  for (int m = 0; m < 4; m++) {
    const auto at = [&](int i, int j) -> unsigned {
      return ((const unsigned short*)offer_of(m * 8 + (transposed ? j : i))[0])[transposed ? i : j];
    };
    r[m] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
  }
  __syncwarp();
}
inline void load_matrices(unsigned (&r)[4], const void* row) { gather_matrices(r, row, false); }
inline void load_matrices_transposed(unsigned (&r)[4], const void* row) { gather_matrices(r, row, true); }

template <class T>
void multiply_add(T, float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 6; i++) offer_of(lane)[i] = i < 4 ? a[i] : i == 4 ? b0 : b1;
  __syncwarp();
  for (int i = 0; i < 4; i++) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 16; k++) {
      const unsigned left = offer_of(row % 8 * 4 + k % 8 / 2)[row / 8 + k / 8 * 2];
      const unsigned right = offer_of(column * 4 + k % 8 / 2)[4 + k / 8];
      c[i] += widen(T{(unsigned short)(left >> k % 2 * 16)}) *
              widen(T{(unsigned short)(right >> k % 2 * 16)});
    }
  }
  __syncwarp();
}

inline void multiply_add(float, float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 6; i++) offer_of(lane)[i] = (i < 4 ? a[i] : i == 4 ? b0 : b1) & ~0x1fff;
  __syncwarp();
  for (int i = 0; i < 4; i++)
    for (int k = 0; k < 8; k++)
      c[i] += as<float>(offer_of(lane / 4 * 4 + k % 4)[i / 2 + k / 4 * 2]) *
              as<float>(offer_of((lane % 4 * 2 + i % 2) * 4 + k % 4)[4 + k / 4]);
  __syncwarp();
}

template <class T>
void multiply_add(T, int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 6; i++) offer_of(lane)[i] = i < 4 ? a[i] : i == 4 ? b0 : b1;
  __syncwarp();
  for (int i = 0; i < 4; i++) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 32; k++) {
      const unsigned left = offer_of(row % 8 * 4 + k % 16 / 4)[row / 8 + k / 16 * 2];
      const unsigned right = offer_of(column * 4 + k % 16 / 4)[4 + k / 16];
      c[i] += (T)(left >> k % 4 * 8) * (signed char)(right >> k % 4 * 8);
    }
  }
  __syncwarp();
}

template <unsigned Mask, unsigned Bits> unsigned keep_and_set(unsigned word) { return word & Mask | Bits; }

#include "hopper.h"
