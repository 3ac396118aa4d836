// A thread computes Lanes channels of one bin. The image and the result are channels-last.

// A sample's two neighbours along one axis.
struct Taps { int cells[2]; Wide weights[2]; };

// The samples of one bin along one axis. Of a huge box, only those near the image are taken.
template <int Extent, int Bins, int Most> struct Side {
  Wide start, size, count, skipped;
  int taken;

  Side(Wide edge, Wide length, int bin) {
    size = length / Bins;
    count = Samples ? Samples : ceil(size);
    taken = Samples ? Samples : (int)fmin(fmax(count, Wide(0)), Wide(Most));
    start = edge + bin * size;
    skipped = Samples ? 0 : fmin(fmax(floor((-1 - start) * count / size) - 2, Wide(0)), count - taken);
  }

  Taps taps(int sample) const {
    const Wide place = start + (skipped + sample + Wide(0.5)) * size / count;
    if (!(place >= -1 && place <= Extent)) return {};
    const Wide within = fmin(fmax(place, Wide(0)), Wide(Extent - 1));
    const int low = within;
    return {{low, minimum(low + 1, Extent - 1)}, {1 - (within - low), within - low}};
  }
};

extern "C" __global__ void kernel(const T* x, const Corner* boxes, const int64* images, T* y,
                                  int* alarm) {
  wait_for_previous_kernel();
  const int64 id = ((int64)blockIdx.x * Threads + threadIdx.x) * Lanes;
  if (id >= Size) return;
  const int64 bin = id / Channels, box = bin / (Rows * Columns);
  const Corner* const own = boxes + box * 4;
  const Side<Height, Rows, MostDown> down(widen(own[1]), widen(own[3]), bin / Columns % Rows);
  const Side<Width, Columns, MostAcross> across(widen(own[0]), widen(own[2]), bin % Columns);
  x += inside(images[box], Batch, alarm) * Height * Width * Channels + id % Channels;

  Wide total[Lanes];
  LANES(Lanes) total[lane] = IsMean || !down.taken || !across.taken ? 0 : -INF;
  for (int i = 0; i < down.taken; i++)
    for (int j = 0; j < across.taken; j++) {
      const Taps rows = down.taps(i), columns = across.taps(j);
      UNROLL for (int corner = 0; corner < 4; corner++) {
        Wide cell[Lanes];
        load<Lanes>(cell, x + ((int64)rows.cells[corner / 2] * Width + columns.cells[corner % 2]) * Channels);
        const Wide weight = rows.weights[corner / 2] * columns.weights[corner % 2];
        LANES(Lanes) total[lane] = IsMean ? total[lane] + cell[lane] * weight : maximum(total[lane], cell[lane] * weight);
      }
    }
  if (IsMean && down.taken && across.taken) LANES(Lanes) total[lane] /= down.count * across.count;
  store<Lanes>(y + id, total);
}
