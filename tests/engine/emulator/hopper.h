// Hopper's barriers, TMA and wgmma. Work in the background is done as late as it may be.

struct Barrier { int bytes : 24, phase : 8; short count, missing; };

inline void advance(Barrier* barrier) {
  progress++;
  if (!barrier->missing && !barrier->bytes) barrier->phase ^= 1, barrier->missing = barrier->count;
}
inline void start_barrier(Barrier* barrier, int count) { *barrier = {0, 0, (short)count, (short)count}; }
inline void arrive_expecting(Barrier* barrier, int bytes) {
  if (!barrier->missing--) __builtin_trap();
  barrier->bytes += bytes;
  advance(barrier);
}
inline void publish_shared() {}
template <int Count> void release_registers() {}
template <int Count> void claim_registers() {}
template <class T> void settle(T&) {}

struct TensorMap {
  const char* address;
  long extents[5], strides[4], box[5], lower[2], upper[2], steps[2];
};
inline void prefetch_map(const TensorMap&) {}

inline char& swizzled(unsigned address, int line_bytes) {
  return shared_bytes[address ^ (address >> 7) % (line_bytes / 16) << 4];
}

// One line of a box, which lands when its barrier is next waited for.
static struct Line { Barrier* barrier; unsigned to; int length, valid; const char* from; } lines[1 << 15];
static int line_count;

inline void copy_line(char*& to, const TensorMap& map, Barrier* barrier, long byte, const long* at, int rank) {
  const char* from = map.address + byte;
  long valid = map.extents[0] - byte;
  for (int axis = 1; axis < rank; axis++) {
    if (at[axis - 1] < 0 || at[axis - 1] >= map.extents[axis]) valid = 0;
    from += at[axis - 1] * map.strides[axis - 1];
  }
  if ((uintptr_t)from % 16) __builtin_trap();
  memset(to, 0xff, map.box[0]);
  lines[line_count++] = {barrier, shared_address(to), (int)map.box[0], (int)valid, from};
  to += map.box[0];
  progress++;
}
inline void copy_bytes(void* to, const void* from, int count, Barrier* barrier) {
  if ((uintptr_t)to % 16 || (uintptr_t)from % 16 || count % 16) __builtin_trap();
  memset(to, 0xff, count);
  // Lines of one vector are not swizzled.
  for (int at = 0; at < count; at += 16) lines[line_count++] = {barrier, shared_address(to) + at, 16, 16, (const char*)from + at};
  progress++;
}
inline void copy_box(char* to, const TensorMap& map, Barrier* barrier, int byte, int first) {
  for (long line = first; line < first + map.box[1]; line++) copy_line(to, map, barrier, byte, &line, 2);
}
inline void copy_box(char* to, const TensorMap& map, Barrier* barrier, int byte, int first, int head, int batch) {
  for (long at[] = {first, head, batch}; at[0] < first + map.box[1]; at[0]++) copy_line(to, map, barrier, byte, at, 4);
}
inline void copy_deep_box(char* to, const TensorMap& map, Barrier* barrier, int byte, int last) {
  const long *box = map.box, inner = box[1] * box[2] * box[3];
  for (long n = 0; n < inner * box[4]; n++) {
    const long at[] = {n % box[1], n / box[1] % box[2], n / box[1] / box[2] % box[3], last + n / inner};
    copy_line(to, map, barrier, byte, at, 5);
  }
}
inline void copy_cells(char* to, const TensorMap& map, Barrier* barrier, int byte, long left, long top,
                       long image, int right, int down) {
  for (int n = 0; n < map.box[1]; n++) {
    const long at[] = {left + right, top + down, image};
    copy_line(to, map, barrier, byte, at, 4);
    if ((left += map.steps[0]) < map.extents[1] + map.upper[0]) continue;
    left = map.lower[0];
    if ((top += map.steps[1]) >= map.extents[2] + map.upper[1]) top = map.lower[1], image++;
  }
}

inline void wait_for_phase(Barrier* barrier, unsigned phase) {
  while (barrier->phase == phase % 2) {
    int left = 0;
    for (int i = 0; i < line_count; i++) {
      const Line line = lines[i];
      if (line.barrier != barrier) {
        lines[left++] = line;
        continue;
      }
      for (int b = 0; b < line.length; b++) swizzled(line.to + b, line.length) = b < line.valid ? line.from[b] : 0;
      barrier->bytes -= line.length;
      advance(barrier);
    }
    line_count = left;
    if (barrier->phase == phase % 2) wait_for(Others);
  }
}
inline void arrive(Barrier* barrier) { arrive_expecting(barrier, 0); }

inline void sync_warpgroup(int group) {
  static unsigned arrived[8];
  const unsigned round = arrived[group]++ / 128;
  for (progress++; arrived[group] / 128 == round;) wait_for(Others);
}

struct Multiplication { void (*run)(void*, uint64_t, uint64_t, bool); void* sums; uint64_t a, b; bool keep; int group; };
static struct { Multiplication queue[256]; int pending, group; } products[1024];

template <class X, class W, class Sum, int Count, class Widen>
void multiply_tiles(void* sums, uint64_t a, uint64_t b, bool keep) {
  const auto read = [](auto type, auto widen, uint64_t described, int line, Sum* to) {
    const int line_bytes = 256 >> (described >> 62);
    const unsigned start = (described & 0x3fff) * 16 + line / 8 * (described >> 32 & 0x3fff) * 16 + line % 8 * line_bytes;
    for (int k = 0; k < 32 / sizeof type; k++) to[k] = widen(*(decltype(type)*)&swizzled(start + k * sizeof type, line_bytes));
  };
  const int lane = threadIdx.x % 32;
  Sum rows[2][32], column[32];
  for (int i = 0; i < 2; i++) read(X{}, Widen::left, a, threadIdx.x / 32 % 4 * 16 + i * 8 + lane / 4, rows[i]);
  for (int n = 0; n < Count / 2; n++) {
    read(W{}, Widen::right, b, n / 2 * 8 + lane % 4 * 2 + n % 2, column);
    for (int i = 0; i < 2; i++) {
      Sum& sum = ((Sum*)sums)[n / 2 * 4 + i * 2 + n % 2];
      if (!keep) sum = 0;
      for (int k = 0; k < 32 / sizeof(X); k++) sum += rows[i][k] * column[k];
    }
  }
}
// The struct reaches the kernel's own `widen`, which knows E4M3.
#define MULTIPLY_TILES(sums, a, b, keep) { \
    struct Widen { static Sum left(X x) { return widen(x); } static Sum right(W w) { return widen(w); } }; \
    auto& own = products[threadIdx.x]; \
    own.queue[own.pending++] = {multiply_tiles<X, W, Sum, sizeof sums / 4, Widen>, sums, a, b, (bool)(keep), own.group}; \
  }
#define MULTIPLY_NEXT_TILES MULTIPLY_TILES
#define MULTIPLY_SCORES(sums, a, b, keep) { typedef T X; typedef T W; typedef float Sum; MULTIPLY_TILES(sums, a, b, keep) }

// `a` names the thread's registers, which lie at the same place in each thread's stack.
template <class T, int Count> void multiply_values(void* sums, uint64_t a, uint64_t b, bool keep) {
  if (!keep) memset(sums, 0, Count * sizeof(float));
  const int lane = threadIdx.x % 32, line_bytes = 256 >> (b >> 62);
  for (int k = 0; k < 16; k++) {
    const unsigned start = (b & 0x3fff) * 16 + k / 8 * (b >> 32 & 0x3fff) * 16 + k % 8 * line_bytes;
    const T* const left = (const T*)(a + (k % 8 / 2 - lane % 4) * (long)sizeof stacks[0]) + k / 8 * 4 + k % 2;
    const float rows[2] = {widen(left[0]), widen(left[2])};
    for (int n = 0; n < Count / 2; n++) {
      const int byte = 2 * (n / 2 * 8 + lane % 4 * 2 + n % 2);
      const float right = widen(*(T*)&swizzled(start + byte / line_bytes * (b >> 16 & 0x3fff) * 16 + byte % line_bytes, line_bytes));
      for (int i = 0; i < 2; i++) ((float*)sums)[n / 2 * 4 + i * 2 + n % 2] += rows[i] * right;
    }
  }
}
#define MULTIPLY_VALUES(sums, a, b, keep) { \
    __syncwarp(); \
    auto& own = products[threadIdx.x]; \
    own.queue[own.pending++] = {multiply_values<T, sizeof sums / 4>, sums, (uint64_t)a, b, (bool)(keep), own.group}; \
  }
inline void start_products() {}

// `a` names the thread's registers, which lie at the same place in each thread's stack.
template <class X, int Count> void multiply_words(void* sums, uint64_t a, uint64_t b, bool keep) {
  const int lane = threadIdx.x % 32;
  if (!keep) memset(sums, 0, 4 * Count);
  for (int k = 0; k < 16; k++) {
    const X* const left = (const X*)(a + (k % 8 / 2 - lane % 4) * (long)sizeof stacks[0]) + k / 8 * 4 + k % 2;
    const float rows[2] = {widen(left[0]), widen(left[2])};
    for (int n = 0; n < Count / 2; n++) {
      const unsigned line = (b & 0x3fff) * 16 + n / 2 * (b >> 32 & 0x3fff) * 16 + (lane % 4 * 2 + n % 2) * 128;
      const float right = widen(*(X*)&swizzled(line + 2 * k, 128));
      for (int i = 0; i < 2; i++) ((float*)sums)[n / 2 * 4 + i * 2 + n % 2] += rows[i] * right;
    }
  }
}
#define MULTIPLY_WORDS(sums, a, b, keep) { \
    __syncwarp(); \
    auto& own = products[threadIdx.x]; \
    own.queue[own.pending++] = {multiply_words<X, sizeof sums / 4>, sums, (uint64_t)a, b, (bool)(keep), own.group}; \
  }
inline void commit_products() { products[threadIdx.x].group++; }
template <int Pending> void wait_for_products() {
  auto& own = products[threadIdx.x];
  int left = 0;
  for (int i = 0; i < own.pending; i++) {
    const Multiplication m = own.queue[i];
    if (m.group < own.group - Pending) m.run(m.sums, m.a, m.b, m.keep);
    else own.queue[left++] = m;
  }
  own.pending = left;
  // A warp leaves the wait together.
  static unsigned arrived[32];
  const unsigned warp = threadIdx.x / 32, round = arrived[warp]++ / 32;
  for (progress++; arrived[warp] / 32 == round;) wait_for(Others);
}

// The blocks of a cluster run twice. The second time, each finds what the others sent the first.
#define __cluster_dims__(...)
static struct { bool sent; char bytes[16]; } letters[8][sizeof shared_bytes / 16];
template <class Four> void send(int rank, Four* to, const Four& four) {
  letters[rank][shared_address(to) / 16].sent = true;
  memcpy(letters[rank][shared_address(to) / 16].bytes, &four, 16);
}
static unsigned cluster_size, cluster_syncs;
inline void sync_cluster() {
  __syncthreads();
  // The first one only starts the kernel.
  for (unsigned at = 0; threadIdx.x == 0 && cluster_syncs && at < sizeof shared_bytes / 16; at++)
    if (const auto& letter = letters[blockIdx.x % cluster_size][at]; letter.sent) memcpy(shared_bytes + 16 * at, letter.bytes, 16);
  cluster_syncs += threadIdx.x == 0;
  __syncthreads();
}
inline void run_clusters(unsigned blocks, unsigned size, unsigned count, void (*body)()) {
  cluster_size = size;
  for (unsigned first = 0; first < blocks; first += size) {
    memset(letters, 0, sizeof letters);
    for (unsigned turn = 0; turn < 2 * size; turn++) {
      blockIdx.x = first + turn % size;
      cluster_syncs = 0;
      run_block(count, body);
    }
  }
}
