#include <stddef.h>

enum { LENGTH = 19, WIDTH = 128, HEADS = 2, HEAD = WIDTH / HEADS, INNER = 512 };

/* One of BERT's encoder layers, on one sequence. */
void layer(const float *weights, const float *x, float *y);

char *read_file(const char *path, size_t *size);
/* The one float32 array of an uncompressed .npz file, of shape [batch, LENGTH, WIDTH]. */
float *read_npz(const char *path, int batch);
void write_npz(const char *path, const float *values, int batch);
