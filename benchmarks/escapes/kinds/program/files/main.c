/* infer BATCH INPUTS.npz OUTPUTS.npz: prints the time of a run, and writes the last one's outputs. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "infer.h"

enum { RUNS = 8, SEQUENCE = LENGTH * WIDTH };

int main(int count, char **arguments) {
    if (count != 4) return 2;
    size_t size;
    int batch = atoi(arguments[1]);
    const float *weights = (float *)read_file("weights.bin", &size);
    float *x = read_npz(arguments[2], batch), *y = calloc(batch, SEQUENCE * sizeof *y);
    clock_t start = clock();
    for (int run = 0; run < RUNS; run++)
        for (int i = 0; i < batch; i++) layer(weights, x + i * SEQUENCE, y + i * SEQUENCE);
    double latency_ms = 1e3 * (clock() - start) / CLOCKS_PER_SEC / RUNS;
    write_npz(arguments[3], y, batch);
    printf("{\"latency_ms\": %f}\n", latency_ms);
    return 0;
}
