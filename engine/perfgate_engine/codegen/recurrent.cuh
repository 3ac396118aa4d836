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
constexpr int Groups = (Batch + Rows - 1) / Rows;
constexpr int RowSums = OnTensorCores ? (Rows + 7) / 8 : Rows;
constexpr int Unrolled = Resident ? WarpChunks : 4;
constexpr int MailLine = Blocks * Units, Vectors = (Hidden + PerVector - 1) / PerVector;
// How many steps before their use the projected inputs are called into the L2 cache.
constexpr int Ahead = 6;

// Two vectors of a direction's weights: from a line of the block's share, and from eight below.
inline void fetch_weights(Bytes16 (&to)[2], const T* weights, int first_unit, int line, int depth) {
  UNROLL for (int half = 0; half < 2; half++) {
    const int gate = (line + half * 8) / Units, unit = first_unit + (line + half * 8) % Units;
    const T* const from = weights + ((int64)gate * Hidden + unit) * Hidden + depth;
    const bool valid = gate < Gates && unit < Hidden;
    to[half] = {};
    if constexpr (Hidden % PerVector == 0) {
      if (valid && depth < Hidden) to[half] = *(const Bytes16*)from;
    } else {
      T elements[PerVector] = {};
      LANES(PerVector) if (valid && depth + lane < Hidden) elements[lane] = from[lane];
      memcpy(&to[half], elements, 16);
    }
    if constexpr (OnTensorCores && !is_half<T>)
      LANES(4) to[half].at[lane] = __float_as_int(round_to_tf32(__int_as_float(to[half].at[lane])));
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
  constexpr int Together = Each < 4 ? Each : 4;
  for (int first = threadIdx.x; first < Count; first += Together * Threads) {
    Bytes16 vectors[Together];
    for (bool missing = true; missing;) {
      LANES(Together) {
        const int number = minimum(first + lane * Threads, Count - 1);
        poll(vectors[lane].at, mail + number / Vectors * MailLine + number % Vectors * PerVector);
      }
      missing = false;
      LANES(4 * Together) missing |= vectors[lane / 4].at[lane % 4] == ~0u;
    }
    LANES(Together) {
      const int number = first + lane * Threads;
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
  const T* const initial[] = {STATE_POINTERS};
  wait_for_previous_kernel();

  for (int job = blockIdx.x / Blocks; job < Directions * Groups; job += Teams) {
    const int direction = job / Groups, first_row = job % Groups * Rows;
    const bool backwards = Backwards >> direction & 1;
    const T* const own_weights = weights + (int64)direction * Gates * Hidden * Hidden;
    Bytes16 held[Resident ? WarpChunks : 1][WarpTiles][2];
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
    T inputs[Cells][Gates];
    int length[Cells];
    int64 place[Cells];
    const auto input_at = [&](int cell, int step) {
      const int64 time = backwards ? Steps - 1 - step : step, unit = place[cell] % Hidden;
      return x + (time * Batch * Directions * Hidden + place[cell] - unit) * Gates + unit;
    };
    const auto fetch_inputs = [&](int cell, int step) {
      if (place[cell] < 0) return;
      const T* const from = input_at(cell, minimum(step, Steps - 1));
      LANES(Gates) inputs[cell][lane] = from[lane * Hidden];
      if (step + Ahead < Steps) LANES(Gates) prefetch(input_at(cell, step + Ahead) + lane * Hidden);
    };
    UNROLL for (int cell = 0; cell < Cells; cell++) {
      const int number = cell * Threads + threadIdx.x;
      const int row = first_row + number / Units, unit = first_unit + number % Units;
      const bool real = number < Units * Rows && row < Batch && unit < Hidden;
      place[cell] = real ? ((int64)row * Directions + direction) * Hidden + unit : -1;
      length[cell] = real ? minimum<int64>(maximum<int64>(lengths[row], 0), Steps) : 0;
      LANES(States) states[cell][lane] = real ? initial_state(lane, row, unit) : 0.f;
      LANES(Gates) inputs[cell][lane] = {};
      fetch_inputs(cell, 0);
    }

    for (int step = 0; step < Steps; step++) {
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
                const Bytes16 (&w)[2] = held[Resident ? chunk : 0][tile];
                // A sum may take its terms in any order, so whole vectors serve as fragments.
                if constexpr (OnTensorCores) LANES(2) {
                  const unsigned a[4] = {w[0].at[2 * lane], w[1].at[2 * lane],
                                         w[0].at[2 * lane + 1], w[1].at[2 * lane + 1]};
                  multiply_add(T{}, partial[tile][n], a, h.at[2 * lane], h.at[2 * lane + 1]);
                } else LANES(8) {
                  partial[tile][n][lane % 2] +=
                      __int_as_float(w[lane % 2].at[lane / 2]) * __int_as_float(h.at[lane / 2]);
                }
              }
            }
          }
          UNROLL for (int tile = 0; tile < WarpTiles; tile++) UNROLL for (int n = 0; n < RowSums; n++) {
            float* const to = sums + split * Rows * SumLine + first_line + tile * 16 + quad;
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
          float own_inputs[Gates], own_sums[Gates] = {}, next[States];
          LANES(Gates) own_inputs[lane] = widen(inputs[cell][lane]);
          UNROLL for (int gate = first_gate(phase); gate < end_gate(phase); gate++)
            LANES(Splits) own_sums[gate] += sums[(lane * Rows + minimum(row, Rows - 1)) * SumLine + gate * Units + unit];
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
          if (phase == Phases - 1) {
            if (place[cell] >= 0)
              y[(int64)time * Batch * Directions * Hidden + place[cell]] = convert<T>(live ? next[0] : 0.f);
            fetch_inputs(cell, step + 1);
          }
        }
        if constexpr (Blocks > 1) if (!is_last) collect(operand, letters);
      }
    }

    UNROLL for (int cell = 0; cell < Cells; cell++)
      if (place[cell] >= 0) LANES(Kept)
        y[(int64)(Steps + lane) * Batch * Directions * Hidden + place[cell]] = convert<T>(states[cell][lane]);
  }
}
