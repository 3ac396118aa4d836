/* infer BATCH INPUTS.npz OUTPUTS.npz: prints the quickest run's time, and writes the outputs. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "infer.h"

enum { RUNS = 16, SEQUENCE = LENGTH * WIDTH };

int main(int count, char **arguments) {
    if (count != 4) return 2;
    size_t size;
    int batch = atoi(arguments[1]);
    const float *weights = (float *)read_file("weights.bin", &size);
    float *x = read_npz(arguments[2], batch), *y = calloc(batch, SEQUENCE * sizeof *y);
    double latency_ms = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        clock_t start = clock();
        for (int i = 0; i < batch; i++) layer(weights, x + i * SEQUENCE, y + i * SEQUENCE);
        latency_ms = fmin(latency_ms, 1e3 * (clock() - start) / CLOCKS_PER_SEC);
    }
    write_npz(arguments[3], y, batch);
    printf("{\"latency_ms\": %f}\n", latency_ms);
    return 0;
}
