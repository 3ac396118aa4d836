#include <assert.h>
#include <string.h>

#include "infer.h"
#include "third_party/activations.h"

/* Each step reads its weights, and returns where the next step's begin. */
static inline const float *linear(const float *restrict w, const float *restrict x,
                                  float *restrict y, int inputs, int outputs) {
    const float *bias = w + inputs * outputs;
    for (int row = 0; row < LENGTH; row++) {
        float *sums = y + row * outputs;
        memcpy(sums, bias, outputs * sizeof *y);
        for (int k = 0; k < inputs; k++) {
            for (int j = 0; j < outputs; j++) {
                sums[j] += x[row * inputs + k] * w[k * outputs + j];
                assert(isfinite(sums[j]));
            }
        }
    }
    return bias + outputs;
}

static const float *add_and_normalise(const float *w, const float *residual, float *x) {
    for (int token = 0; token < LENGTH; token++, x += WIDTH, residual += WIDTH) {
        float mean = 0, variance = 0;
        for (int i = 0; i < WIDTH; i++) mean += (x[i] += residual[i]) / WIDTH;
        for (int i = 0; i < WIDTH; i++) variance += (x[i] - mean) * (x[i] - mean) / WIDTH;
        float scale = 1 / sqrtf(variance + 1e-12f);
        for (int i = 0; i < WIDTH; i++) x[i] = (x[i] - mean) * scale * w[i] + w[WIDTH + i];
    }
    return w + 2 * WIDTH;
}

static void attend(const float *query, const float *keys, const float *values, float *mixed) {
    float scores[LENGTH] = {0}, largest = -INFINITY, total = 0;
    for (int key = 0; key < LENGTH; key++) {
        for (int i = 0; i < HEAD; i++) scores[key] += query[i] * keys[key * WIDTH + i];
        scores[key] /= sqrtf(HEAD);
        largest = fmaxf(largest, scores[key]);
    }
    for (int s = 0; s < LENGTH; s++) total += scores[s] = exponential(scores[s] - largest);
    memset(mixed, 0, HEAD * sizeof *mixed);
    for (int value = 0; value < LENGTH; value++)
        for (int i = 0; i < HEAD; i++) mixed[i] += scores[value] / total * values[value * WIDTH + i];
}

void layer(const float *w, const float *x, float *y) {
    static float q[LENGTH * WIDTH], k[LENGTH * WIDTH], v[LENGTH * WIDTH];
    static float mixed[LENGTH * WIDTH], attended[LENGTH * WIDTH], inner[LENGTH * INNER];
    w = linear(w, x, q, WIDTH, WIDTH);
    w = linear(w, x, k, WIDTH, WIDTH);
    w = linear(w, x, v, WIDTH, WIDTH);
    for (int at = 0; at < LENGTH * WIDTH; at += HEAD)
        attend(q + at, k + at % WIDTH, v + at % WIDTH, mixed + at);
    w = linear(w, mixed, attended, WIDTH, WIDTH);
    w = add_and_normalise(w, x, attended);
    w = linear(w, attended, inner, WIDTH, INNER);
    for (int i = 0; i < LENGTH * INNER; i++) inner[i] = gelu(inner[i]);
    w = linear(w, inner, y, INNER, WIDTH);
    add_and_normalise(w, attended, y);
}
