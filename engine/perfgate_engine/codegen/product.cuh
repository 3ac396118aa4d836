// A convolution or matrix product on tensor cores, as an implicit GEMM: a row is an output pixel,
// and the depth runs over the window's cells and their channels. `product.py` defines the types
// and sizes, and `result.py` what becomes of the sums.
//
// Libraries win where arithmetic is the limit. This kernel is for where latency or memory is: its
// tiles can be small, warps can share the depth, and it reads constant weights while the kernel
// before it is still running.

constexpr int V = 16 / sizeof(X);  // Elements in a vector.
constexpr int Threads = 32 * RowWarps * ColumnWarps * DepthWarps;
constexpr int Depth = WindowHeight * WindowWidth * Channels;
constexpr int DepthTiles = (Depth + TileDepth - 1) / TileDepth;
constexpr int RowTiles = (Rows + TileRows - 1) / TileRows;
constexpr int ColumnTiles = (Columns + TileColumns - 1) / TileColumns;
constexpr int WarpRows = TileRows / RowWarps, WarpColumns = TileColumns / ColumnWarps;
// Lines in shared memory are one vector longer than their contents, to spread them over the banks.
constexpr int XLine = TileDepth + V, SumLine = TileColumns + 8;
constexpr int WLines = ByColumns ? TileColumns : TileDepth;
constexpr int WLine = (ByColumns ? TileDepth : TileColumns) + V;
constexpr int StageSize = TileRows * XLine + WLines * WLine;
constexpr int shares(int vectors) { return (vectors + Threads - 1) / Threads; }
constexpr int XVectors = TileDepth / V, WVectors = WLine / V - 1, YVectors = TileColumns / 8;
constexpr int XShares = shares(TileRows * XVectors), YShares = shares(TileRows * YVectors);

extern "C" __global__ void __launch_bounds__(Threads)
kernel(PARAMETERS) {
  const int id = threadIdx.x, warp = id / 32, thread = id % 32;
  const int first_column = blockIdx.x % ColumnTiles * TileColumns;
  const int group = blockIdx.x / ColumnTiles % Groups;
  const int batch = Batches > 1 ? blockIdx.x / ColumnTiles / Groups / RowTiles : 0;
  const int first_row = (blockIdx.x / ColumnTiles / Groups - batch * RowTiles) * TileRows;
  const X* const x = LEFT;
  const W* const w = RIGHT;
  X* const stages = (X*)shared_memory();

  // A thread copies the same vector of the same few rows from every tile.
  int corner[XShares], top[XShares], left[XShares];
  UNROLL for (int i = 0; i < XShares; i++) {
    const int row = minimum(first_row + (i * Threads + id) / XVectors, Rows - 1);
    top[i] = row / OutWidth % OutHeight * StrideY - PadY;
    left[i] = row % OutWidth * StrideX - PadX;
    corner[i] = ((row / OutWidth / OutHeight * Height + top[i]) * Width + left[i]) * XPixel;
  }
  const auto fetch_x = [&](int tile) {
    const int depth = tile * TileDepth + id % XVectors * V, cell = depth / Channels;
    const int down = cell / WindowWidth * DilationY, right = cell % WindowWidth * DilationX;
    const int offset = (down * Width + right) * XPixel + group * Channels + depth % Channels;
    UNROLL for (int i = 0; i < XShares; i++) {
      const int line = (i * Threads + id) / XVectors;
      const bool valid = depth < Depth && (!PadY || (unsigned)(top[i] + down) < Height) &&
                         (!PadX || (unsigned)(left[i] + right) < Width);
      if (line < TileRows)
        copy_async<(WindowWidth > 1)>(
            stages + tile % Stages * StageSize + line * XLine + id % XVectors * V,
            x + (valid ? corner[i] + offset : 0), valid);
    }
  };
  const auto fetch_w = [&](int tile) {
    UNROLL for (int i = 0; i < shares(WLines * WVectors); i++) {
      const int line = (i * Threads + id) / WVectors, at = (i * Threads + id) % WVectors * V;
      const int column = first_column + (ByColumns ? line : at);
      const int depth = tile * TileDepth + (ByColumns ? at : line);
      const int offset = ByColumns ? (group * Columns + column) * WStride + depth
                                   : depth * WStride + column;
      const bool valid = column < Columns && depth < Depth;
      if (line < WLines)
        copy_async(stages + tile % Stages * StageSize + TileRows * XLine + line * WLine + at,
                   w + (valid ? offset : 0), valid);
    }
  };

  // Where the region computes the left operand, each thread does so on the vectors that it copied.
  constexpr int Held = !Prepares ? 1 : DepthTiles < 8 ? DepthTiles : 8;
  ByChannel by_channel[Held];
  const auto vector_of = [&](int tile) { return minimum(tile * XVectors + id % XVectors, Depth / V - 1); };
  UNROLL for (int tile = 0; tile < Held; tile++) fetch(by_channel[tile], vector_of(tile), ARGUMENTS);
  const auto prepare_x = [&](int tile, ByChannel& own) {
    UNROLL for (int i = 0; i < XShares; i++) {
      const int line = (i * Threads + id) / XVectors;
      if (line < TileRows && tile * TileDepth + id % XVectors * V < Depth)
        prepare(stages + tile % Stages * StageSize + line * XLine + id % XVectors * V, own, vector_of(tile), ARGUMENTS);
    }
    if (tile + Held < DepthTiles) fetch(own, vector_of(tile + Held), ARGUMENTS);
  };

  constexpr int Ahead = Stages < DepthTiles ? Stages - 1 : DepthTiles;
  if (!ConstantWeights) wait_for_previous_kernel();
  for (int tile = 0; tile < Ahead; tile++) fetch_w(tile);
  if (ConstantWeights) wait_for_previous_kernel();
  for (int tile = 0; tile < Ahead; tile++) {
    fetch_x(tile);
    commit_copies();
  }

  // What the result needs is asked for now, so that it has arrived when the product is done.
  ByColumn by_column[YShares];
  ByElement by_element[YShares];
  const auto each_output = [&](auto visit) {
    UNROLL for (int i = 0; i < YShares; i++) {
      const int line = (i * Threads + id) / YVectors, at = (i * Threads + id) % YVectors * 8;
      if (line < TileRows && first_row + line < Rows && first_column + at < Columns)
        visit(i, line * SumLine + at, batch * Rows + first_row + line, (group * Columns + first_column + at) / 8);
    }
  };
  // Where threads divide evenly over a line, all of a thread's shares lie in the same columns.
  const auto column_share = [](int i) { return Threads % YVectors ? i : 0; };
  each_output([&](int i, int, int row, int vector) {
    if (column_share(i) == i) fetch(by_column[i], vector, ARGUMENTS);
    fetch(by_element[i], row, vector, ARGUMENTS);
  });

  const int warp_row = warp % RowWarps * WarpRows;
  const int warp_column = warp / RowWarps % ColumnWarps * WarpColumns;
  const int depth_warp = warp / RowWarps / ColumnWarps;
  Sum sums[WarpRows / 16][WarpColumns / 8][4] = {};
  const auto multiply = [&](int tile, ByChannel& own) {
    wait_for_copies<Ahead - 1>();
    if (Prepares) prepare_x(tile, own);
    __syncthreads();
    if (tile + Ahead < DepthTiles) {
      fetch_w(tile + Ahead);
      fetch_x(tile + Ahead);
    }
    commit_copies();
    const X* const xs = stages + tile % Stages * StageSize;
    const X* const ws = xs + TileRows * XLine;
    UNROLL for (int step = 0; step < TileDepth / (2 * V) / DepthWarps; step++) {
      const int depth = (step * DepthWarps + depth_warp) * 2 * V;
      unsigned a[WarpRows / 16][4];
      UNROLL for (int m = 0; m < WarpRows / 16; m++)
        load_matrices(a[m], xs + (warp_row + m * 16 + thread % 16) * XLine + depth + thread / 16 * V);
      UNROLL for (int n = 0; n < WarpColumns / 16; n++) {
        const int column = warp_column + n * 16 + thread / 16 * 8;
        unsigned b[4];
        if (ByColumns) load_matrices(b, ws + (column + thread % 8) * WLine + depth + thread / 8 % 2 * V);
        else load_matrices_transposed(b, ws + (depth + thread % 16) * WLine + column);
        UNROLL for (int m = 0; m < WarpRows / 16; m++) {
          multiply_add(X{}, sums[m][2 * n], a[m], b[0], b[1]);
          multiply_add(X{}, sums[m][2 * n + 1], a[m], b[2], b[3]);
        }
      }
    }
  };
  for (int first = 0; first < DepthTiles; first += Held)
    LANES(Held) if (first + lane < DepthTiles) multiply(first + lane, by_channel[lane]);

  // The sums pass through shared memory, where the warps' parts meet and vectors become whole.
  __syncthreads();
  Sum* const parts = (Sum*)shared_memory();
  UNROLL for (int m = 0; m < WarpRows / 16; m++)
    UNROLL for (int n = 0; n < WarpColumns / 8; n++)
      LANES(2) {
        const int line = depth_warp * TileRows + warp_row + m * 16 + lane * 8 + thread / 4;
        *(Vector<Sum, 2>*)(parts + line * SumLine + warp_column + n * 8 + thread % 4 * 2) = {
            sums[m][n][2 * lane], sums[m][n][2 * lane + 1]};
      }
  __syncthreads();
  each_output([&](int i, int at, int row, int vector) {
    Sum result[8], part[8];
    load<4>(result, parts + at);
    UNROLL for (int d = 1; d < DepthWarps; d++) {
      load<4>(part, parts + d * TileRows * SumLine + at);
      LANES(8) result[lane] += part[lane];
    }
    finish(result, by_column[column_share(i)], by_element[i], row, vector, ARGUMENTS);
  });
}
