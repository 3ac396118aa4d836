// A 1 x 1 convolution and the windows over its result, which never leaves shared memory.
// `chain.py` defines the types and sizes, `multiplied` and `reduced`.
//
// A block makes 32 channels of one tile of the output. First its warps compute the pixels under
// that tile's windows, 16 at a time. Their operands go straight to registers: a sum does not care
// for the order of its terms, so a thread loads 4 adjacent channels where the tensor cores expect
// two pairs. The filters are shuffled so that a thread ends up with 8 adjacent columns.

constexpr int Slices = (Columns + 31) / 32, DepthSteps = (Channels + 15) / 16, Warps = Threads / 32;
constexpr int TilesDown = (OutHeight + TileHeight - 1) / TileHeight, TilesAcross = (OutWidth + TileWidth - 1) / TileWidth;
constexpr int Pixels = HeldHeight * HeldWidth, Turns = (Pixels + 16 * Warps - 1) / (16 * Warps);
// How many turns have their loads under way.
constexpr int Ahead = Turns * DepthSteps <= 12 ? Turns : DepthSteps < 12 ? 12 / DepthSteps : 1;
constexpr int LineVectors = 32 / WindowLanes, Items = LineVectors * TileWidth * (TileHeight / ThreadRows);

typedef Vector<unsigned, 2> Four;
inline Four load_four(const X* line, int step) {
  const int channel = step * 16 + threadIdx.x % 4 * 4;
  return channel < Channels ? *(const Four*)(line + channel) : Four{};
}
inline int clamp(int x, int most) { return maximum(minimum(x, most), 0); }

extern "C" __global__ void __launch_bounds__(Threads) kernel(STEP_PARAMETERS) {
  const int warp = threadIdx.x / 32, thread = threadIdx.x % 32;
  const int first_column = blockIdx.x % Slices * 32, tile = blockIdx.x / Slices;
  const int image = tile / TilesAcross / TilesDown;
  // Where tiles do not divide the output, the last one overlaps its neighbour.
  const int out_top = minimum(tile / TilesAcross % TilesDown * TileHeight, OutHeight - TileHeight);
  const int out_left = minimum(tile % TilesAcross * TileWidth, OutWidth - TileWidth);
  const int top = clamp(out_top * StrideY - PadY, Height - HeldHeight);
  const int left = clamp(out_left * StrideX - PadX, Width - HeldWidth);
  X* const held = (X*)shared_memory() - first_column;

  Four w[4][DepthSteps], x[Ahead][2][DepthSteps];
  const auto fetch_w = [&] {
    LANES(4) {
      const int column = minimum(first_column + thread / 8 * 8 + lane * 2 + thread / 4 % 2, Columns - 1);
      UNROLL for (int step = 0; step < DepthSteps; step++) w[lane][step] = load_four(RIGHT + column * Channels, step);
    }
  };
  const auto pixel_of = [&](int turn, int half) { return (turn * Warps + warp) * 16 + half * 8 + thread / 4; };
  const auto row_of = [&](int turn, int half) {
    const unsigned pixel = minimum(pixel_of(turn, half), Pixels - 1);
    return (image * Height + top) * Width + left + pixel + pixel / HeldWidth * (Width - HeldWidth);
  };
  const auto fetch_x = [&](int turn) {
    LANES(2) UNROLL for (int step = 0; step < DepthSteps; step++)
      x[turn % Ahead][lane][step] = load_four(LEFT + row_of(turn, lane) * Channels, step);
  };
  if (ConstantWeights) fetch_w();
  wait_for_previous_kernel();
  if (!ConstantWeights) fetch_w();
  UNROLL for (int turn = 0; turn < Ahead; turn++) fetch_x(turn);

  const int vector = minimum(first_column / 8 + thread % 4, Columns / 8 - 1);
  ByColumn by_column;
  fetch(by_column, vector, CONV_INPUTS(held));
  UNROLL for (int turn = 0; turn < Turns; turn++) {
    if ((turn * Warps + warp) * 16 >= Pixels) break;
    float sums[4][4] = {};
    UNROLL for (int step = 0; step < DepthSteps; step++) {
      const Four &upper = x[turn % Ahead][0][step], &lower = x[turn % Ahead][1][step];
      const unsigned a[4] = {upper.at[0], lower.at[0], upper.at[1], lower.at[1]};
      LANES(4) multiply_add(X{}, sums[lane], a, w[lane][step].at[0], w[lane][step].at[1]);
    }
    if (turn + Ahead < Turns) fetch_x(turn + Ahead);
    UNROLL for (int half = 0; half < 2; half++) {
      if (pixel_of(turn, half) >= Pixels || first_column + thread % 4 * 8 >= Columns) continue;
      float own[8];
      LANES(8) own[lane] = sums[lane / 2][half * 2 + lane % 2];
      ByElement by_element;
      fetch(by_element, row_of(turn, half), vector, CONV_INPUTS(held));
      finish(own, by_column, by_element, row_of(turn, half), vector, CONV_INPUTS(held + pixel_of(turn, half) * 32));
    }
  }
  __syncthreads();

  for (int item = threadIdx.x; item < Items; item += Threads) {
    const int run = first_column / WindowLanes + item % LineVectors;
    const int down = item / LineVectors / TileWidth * ThreadRows, across = item / LineVectors % TileWidth;
    if (run < Columns / WindowLanes)
      reduce_windows(image, run, out_top + down, out_left + across, WINDOW_PLACES(held - (top * HeldWidth + left) * 32));
  }
}
