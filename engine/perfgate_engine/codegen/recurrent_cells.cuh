// The cells of a recurrent layer for one phase of one time step, between two matrix products.
// Turn 0 only takes in the initial states. `recurrent_cells.py` defines the sizes and `update`.

constexpr int64 StepSize = (int64)Batch * Directions * Hidden;

extern "C" __global__ void __launch_bounds__(Threads)
kernel(const T* x, const Length* lengths, STATE_PARAMETERS T* y, char* workspace, int64 turn) {
  const int64 place = ((int64)blockIdx.x * Threads + threadIdx.x) * Lanes;
  if (place >= StepSize) return;
  const int unit = place % Hidden, direction = place / Hidden % Directions, row = place / Hidden / Directions;
  const int64 line = (int64)direction * Batch + row;
  const T* const initial[] = {STATE_POINTERS};
  float* const held = (float*)(workspace + StatesAt) + place;
  float states[States][Lanes];
  wait_for_previous_kernel();

  if (turn == 0) {
    UNROLL for (int state = 0; state < States; state++)
      load<Lanes>(states[state], initial[state] + (PerRow >> state & 1 ? place : direction * Hidden + unit));
  } else {
    const int step = (turn - 1) / Phases, phase = (turn - 1) % Phases;
    const int time = Backwards >> direction & 1 ? Steps - 1 - step : step;
    const bool live = time < lengths[row];
    float inputs[Gates][Lanes], sums[Gates][Lanes], result[Lanes];
    UNROLL for (int gate = 0; gate < Gates; gate++) {
      load<Lanes>(inputs[gate], x + (time * StepSize + place - unit) * Gates + gate * Hidden + unit);
      load<Lanes>(sums[gate], (const float*)(workspace + SumsAt) + (line * Gates + gate) * Hidden + unit);
    }
    UNROLL for (int state = 0; state < States; state++) load<Lanes>(states[state], held + state * StepSize);
    UNROLL for (int own = 0; own < Lanes; own++) {
      float own_inputs[Gates], own_sums[Gates], old[States], next[States];
      LANES(Gates) own_inputs[lane] = inputs[lane][own], own_sums[lane] = sums[lane][own];
      LANES(States) next[lane] = old[lane] = states[lane][own];
      update(direction, phase, own_inputs, own_sums, old, next);
      LANES(States) states[lane][own] = live ? next[lane] : old[lane];
      result[own] = live ? next[0] : 0.f;
    }
    if (phase == Phases - 1) store<Lanes>(y + time * StepSize + place, result);
  }

  UNROLL for (int state = 0; state < States; state++) {
    store<Lanes>(held + state * StepSize, states[state]);
    if (state == multiplied(turn % Phases)) store<Lanes>((T*)workspace + line * Hidden + unit, states[state]);
    if (state < Kept && turn == Steps * Phases) store<Lanes>(y + (Steps + state) * StepSize + place, states[state]);
  }
}
