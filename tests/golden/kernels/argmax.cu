extern "C" __global__ void __launch_bounds__(1024) kernel(const half* x0, const half* x1, const half* x2, int64* y) {
  wait_for_previous_kernel();
  const int v1 = threadIdx.x % 1024;
  const unsigned group = (unsigned)blockIdx.x * 1 + threadIdx.x / 1024;
  const int v2 = minimum<unsigned>(group, 1);
  const auto combine3 = [](Candidate<float, int> a, Candidate<float, int> b) -> Candidate<float, int> { return extreme<1, 0>(a, b); };
  Candidate<float, int> total4[8];
  LANES(8) total4[lane] = {((float)-INF), 100000};
  #pragma unroll 4
  for (int i5 = v1; i5 < 12500; i5 += 1024) {
    float v6[8];
    load<8>(v6, x0 + (v2 * 100000 + i5 * 8));
    float v7[8];
    load<8>(v7, x1 + (v2 * 100000 + i5 * 8));
    float v8[8];
    LANES(8) v8[lane] = v6[lane] * v7[lane];
    float v9[8];
    load<8>(v9, x2 + (v2 * 100000 + i5 * 8));
    float v10[8];
    LANES(8) v10[lane] = v8[lane] + v9[lane];
    LANES(8) total4[lane] = combine3(total4[lane], {v10[lane], i5 * 8 + lane});
  }
  Candidate<float, int> total11[1] = {total4[0]};
  LANES(8) if (lane) total11[0] = combine3(total11[0], total4[lane]);
  combine_threads<1024, 1, 1024>(total11, combine3);
  if (v1 > 0) return;
  y[v2] = convert<int64>(((int64)total11[0].index));
}
