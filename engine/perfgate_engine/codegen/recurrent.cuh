// A recurrent layer over all its time steps (after Diamos et al., Persistent RNNs, 2016).
//
// A team of Blocks blocks takes Rows sequences in one direction. Each block owns Units hidden
// units: their states, and their weights for all gates, which stay in registers where they fit.
// In a phase, the warps multiply the weights by one state of the whole team, and then a thread
// updates each unit of each row. `recurrent.py` defines the types, the sizes and `update`.

typedef Vector<unsigned, 4> Bytes16;

constexpr int Threads = Warps * 32, PerVector = 16 / sizeof(T), PerWord = 4 / sizeof(T);
// A warp multiplies tiles of 16 lines of weights, by chunks of one vector for each thread of a quad.
constexpr int ChunkDepth = 4 * PerVector, TileWarps = Warps / Splits;
// These lengths spread the lines over the banks.
constexpr int Line = (Splits * WarpChunks | 1) * ChunkDepth, SumLine = TileWarps * WarpTiles * 16 + 4;
constexpr int Cells = (Units * Rows + Threads - 1) / Threads;
constexpr int StepSize = Batch * Directions * Hidden, Groups = (Batch + Rows - 1) / Rows;
constexpr int RowSums = OnTensorCores ? (Rows + 7) / 8 : Rows;
constexpr int Unrolled = Resident ? WarpChunks : 4;
constexpr int MailLine = Blocks * Units, Vectors = (Hidden + PerVector - 1) / PerVector;

// An idle shuffle, so that the compiler keeps a value and does not make it again at each time step.
template <class Word> Word kept(Word x) { return exchange(x, 0); }

// A vector of a direction's weights, from a line of the block's share.
inline Bytes16 weights_at(const T* weights, int first_unit, int line, int depth) {
  const int gate = line / Units, unit = first_unit + line % Units;
  const T* const from = weights + ((int64)gate * Hidden + unit) * Hidden + depth;
  const bool valid = gate < Gates && unit < Hidden;
  Bytes16 vector = {};
  if constexpr (Hidden % PerVector == 0) {
    if (valid && depth < Hidden) vector = *(const Bytes16*)from;
  } else {
    T elements[PerVector] = {};
    LANES(PerVector) if (valid && depth + lane < Hidden) elements[lane] = from[lane];
    memcpy(&vector, elements, 16);
  }
  return vector;
}

// A tile's chunk as two fragments, whose words come in turn from a line and from eight below. A sum
// may take its terms in any order, so a thread's are adjacent in memory.
inline void fetch_weights(unsigned (&to)[2][4], const T* weights, int first_unit, int line, int depth) {
  UNROLL for (int half = 0; half < 2; half++) {
    const Bytes16 vector = weights_at(weights, first_unit, line + half * 8, depth);
    LANES(4) {
      unsigned word = vector.at[lane];
      if constexpr (OnTensorCores && !is_half<T>) word = __float_as_int(round_to_tf32(__int_as_float(word)));
      to[lane / 2][lane % 2 * 2 + half] = OnTensorCores && Resident ? kept(word) : word;
    }
  }
}

// A state as products read it. Its bits are never all ones.
inline T operand_of(float state) {
  if constexpr (is_half<T>) return convert<T>(state);
  else return convert<T>(state != state ? NOT_A_NUMBER : OnTensorCores ? round_to_tf32(state) : state);
}

// Blocks hand states to each other through the L2 cache. Each word of the mail is written once,
// and is all ones until then, so the data is its own flag and no fence is needed.
inline void collect(T* operand, const T* mail) {
  constexpr int Count = Rows * Vectors, Each = (Count + Threads - 1) / Threads;
  constexpr int Together = Each < 8 ? Each : 8;
  if (threadIdx.x >= Count) return;
  for (int round = 0; round < Each; round += Together) {
    const unsigned first = round * Threads + threadIdx.x;
    Bytes16 vectors[Together];
    for (bool missing = true; missing;) {
      LANES(Together) {
        const unsigned number = minimum(first + lane * Threads, Count - 1u);
        poll(vectors[lane].at, mail + number / Vectors * MailLine + number % Vectors * PerVector);
      }
      missing = false;
      LANES(4 * Together) missing |= vectors[lane / 4].at[lane % 4] == ~0u;
    }
    LANES(Together) {
      const unsigned number = first + lane * Threads;
      if (number < Count)
        *(Bytes16*)(operand + number / Vectors * Line + number % Vectors * PerVector) = vectors[lane];
    }
  }
}

extern "C" __global__ void __launch_bounds__(Threads, 1)
kernel(const T* x, const T* weights, const Length* lengths, STATE_PARAMETERS T* y MAIL_PARAMETER) {
  const int warp = threadIdx.x / 32, quad = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const int first_unit = blockIdx.x % Blocks * Units, split = warp / TileWarps;
  const int first_line = warp % TileWarps * WarpTiles * 16;
  const int first_depth = split * WarpChunks * ChunkDepth + member * PerVector;
  T* const operand = (T*)shared_memory();
  float* const sums = (float*)(operand + Rows * Line);
  const int first_sum = kept(split * Rows * SumLine + first_line + quad);
  const T* const initial[] = {STATE_POINTERS};
  wait_for_previous_kernel();

  for (int job = blockIdx.x / Blocks; job < Directions * Groups; job += Teams) {
    const int direction = job / Groups, first_row = job % Groups * Rows;
    const bool backwards = Backwards >> direction & 1;
    const T* const own_weights = weights + (int64)direction * Gates * Hidden * Hidden;
    unsigned held[Resident ? WarpChunks : 1][WarpTiles][2][4];
    const auto fetch_chunk = [&](int chunk) {
      UNROLL for (int tile = 0; tile < WarpTiles; tile++)
        fetch_weights(held[Resident ? chunk : 0][tile], own_weights, first_unit,
                      first_line + tile * 16 + quad, first_depth + chunk * ChunkDepth);
    };
    if constexpr (Resident) UNROLL for (int chunk = 0; chunk < WarpChunks; chunk++) fetch_chunk(chunk);

    const auto initial_state = [&](int state, int row, int unit) {
      const int64 line = (PerRow >> state & 1 ? row : 0) * Directions + direction;
      return row < Batch && unit < Hidden ? widen(initial[state][line * Hidden + unit]) : 0.f;
    };
    __syncthreads();
    for (int at = threadIdx.x; at < Rows * Line; at += Threads)
      operand[at] = operand_of(initial_state(0, first_row + at / Line, at % Line));

    // A thread's cells: one unit of one row each. `place` is its offset in a time step of y.
    float states[Cells][States];
    int length[Cells], place[Cells];
    // Projected inputs are fetched for Ahead steps at once, while those before them are used up.
    unsigned inputs[Cells][Ahead][Gates] = {}, coming[Cells][Ahead][Gates] = {};
    const T* source[Cells];
    const auto fetch_inputs = [&](int first) {
      UNROLL for (int cell = 0; cell < Cells; cell++) UNROLL for (int ahead = 0; ahead < Ahead; ahead++) {
        LANES(Gates) inputs[cell][ahead][lane] = coming[cell][ahead][lane];
        LANES(Gates) coming[cell][ahead][lane] = first + ahead < Steps ? bits_at(source[cell] + lane * Hidden) : 0;
        source[cell] += (int64)(backwards ? -StepSize : StepSize) * Gates;
      }
    };
    UNROLL for (int cell = 0; cell < Cells; cell++) {
      const int number = cell * Threads + threadIdx.x;
      const int row = first_row + number / Units, unit = first_unit + number % Units;
      const bool real = number < Units * Rows && row < Batch && unit < Hidden;
      const int start = (row * Directions + direction) * Hidden;
      place[cell] = kept(real ? start + unit : -1);
      source[cell] = x + (backwards ? Steps - 1ll : 0) * StepSize * Gates + (real ? (int64)start * Gates + unit : 0);
      length[cell] = real ? minimum<int64>(maximum<int64>(lengths[row], 0), Steps) : 0;
      LANES(States) states[cell][lane] = real ? initial_state(lane, row, unit) : 0.f;
    }
    const bool has_cells = warp * 32 < Units * Rows;
    if (has_cells) fetch_inputs(0);

    const auto advance = [&](int step) {
      const int time = backwards ? Steps - 1 - step : step;
      UNROLL for (int phase = 0; phase < Phases; phase++) {
        __syncthreads();
        if (first_line < end_gate(phase) * Units && first_line + WarpTiles * 16 > first_gate(phase) * Units) {
          float partial[WarpTiles][RowSums][4] = {};
          _Pragma("unroll Unrolled") for (int chunk = 0; chunk < WarpChunks; chunk++) {
            if constexpr (!Resident) fetch_chunk(chunk);
            UNROLL for (int n = 0; n < RowSums; n++) {
              const int row = OnTensorCores ? minimum(n * 8 + quad, Rows - 1) : n;
              const Bytes16 h = *(const Bytes16*)(operand + row * Line + first_depth + chunk * ChunkDepth);
              UNROLL for (int tile = 0; tile < WarpTiles; tile++) {
                const unsigned (&w)[2][4] = held[Resident ? chunk : 0][tile];
                float (&own)[4] = partial[tile][n];
                if constexpr (OnTensorCores)
                  LANES(2) multiply_add(T{}, own, w[lane], h.at[2 * lane], h.at[2 * lane + 1]);
                else
                  LANES(8) own[lane % 2] += __int_as_float(w[lane / 4][lane % 4]) * __int_as_float(h.at[lane / 2]);
              }
            }
          }
          UNROLL for (int tile = 0; tile < WarpTiles; tile++) UNROLL for (int n = 0; n < RowSums; n++) {
            float* const to = sums + first_sum + tile * 16;
            const float (&own)[4] = partial[tile][n];
            if constexpr (OnTensorCores) LANES(4) {
              const int row = n * 8 + member * 2 + lane % 2;
              if (row < Rows) to[row * SumLine + lane / 2 * 8] = own[lane];
            } else {
              // Even members add up the upper line, and odd ones the lower.
              float sum = (member % 2 ? own[1] : own[0]) + exchange(member % 2 ? own[0] : own[1], 1);
              sum += exchange(sum, 2);
              if (member < 2) to[n * SumLine + member * 8] = sum;
            }
          }
        }
        __syncthreads();

        const bool is_last = step == Steps - 1 && phase == Phases - 1;
        T* const letters = mail + (((int64)job * Steps + step) * Phases + phase) * Rows * MailLine;
        UNROLL for (int cell = 0; cell < Cells; cell++) {
          const int number = cell * Threads + threadIdx.x, row = number / Units, unit = number % Units;
          if (cell * Threads + warp * 32 >= Units * Rows) continue;
          float own_inputs[Gates], own_sums[Gates], next[States];
          LANES(Gates) {
            T input;
            memcpy(&input, &inputs[cell][0][lane], sizeof input);
            own_inputs[lane] = widen(input);
          }
          UNROLL for (int gate = first_gate(phase); gate < end_gate(phase); gate++) {
            const float* const from = sums + minimum(row, Rows - 1) * SumLine + gate * Units + unit;
            own_sums[gate] = *from;
            LANES(Splits - 1) own_sums[gate] += from[(lane + 1) * Rows * SumLine];
          }
          update(direction, phase, own_inputs, own_sums, states[cell], next);
          const bool live = time < length[cell];
          LANES(States) states[cell][lane] = live ? next[lane] : states[cell][lane];

          const T handed = operand_of(states[cell][multiplied((phase + 1) % Phases)]);
          if constexpr (Blocks == 1) {
            if (row < Rows) operand[row * Line + unit] = handed;
          } else {
            unsigned word = 0;
            memcpy(&word, &handed, sizeof handed);
            if constexpr (is_half<T>) word |= exchange(word, 1) << 16;
            if (row < Rows && unit % PerWord == 0 && !is_last)
              post(letters + row * MailLine + first_unit + unit, word);
          }
          // A long sequence's mail has left the cache since it was filled.
          if (Blocks > 1 && row < Rows && unit % 8 == 0 && step + 3 < Steps)
            prefetch_to_l2(letters + (3 * Phases * Rows + row) * MailLine + first_unit + unit);
          if (phase == Phases - 1 && place[cell] >= 0)
            y[(int64)time * StepSize + place[cell]] = convert<T>(live ? next[0] : 0.f);
        }
        if constexpr (Blocks > 1) if (!is_last) collect(operand, letters);
      }
    };
    for (int first = 0; first < Steps; first += Ahead) {
      if (has_cells) fetch_inputs(first + Ahead);
      _Pragma("unroll 1") for (int step = first; step < minimum(first + Ahead, Steps); step++) {
        advance(step);
        UNROLL for (int cell = 0; cell < Cells; cell++) UNROLL for (int ahead = 1; ahead < Ahead; ahead++)
          LANES(Gates) inputs[cell][ahead - 1][lane] = inputs[cell][ahead][lane];
      }
    }

    UNROLL for (int cell = 0; cell < Cells; cell++)
      if (place[cell] >= 0) LANES(Kept)
        y[(int64)(Steps + lane) * StepSize + place[cell]] = convert<T>(states[cell][lane]);
  }
}
