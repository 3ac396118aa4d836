#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "infer.h"

enum { HEADER = 128 };
static const char NAME[] = "y.npy";

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file) perror(path), exit(1);
    fseek(file, 0, SEEK_END);
    char *bytes = malloc(*size = ftell(file));
    rewind(file);
    if (fread(bytes, 1, *size, file) != *size) perror(path), exit(1);
    fclose(file);
    return bytes;
}

float *read_npz(const char *path, int batch) {
    size_t size, wanted = sizeof(float) * batch * LENGTH * WIDTH;
    char *bytes = read_file(path, &size), *array = memmem(bytes, size, "\x93NUMPY", 6);
    if (!array || size < wanted) fprintf(stderr, "%s has no such array\n", path), exit(1);
    return memcpy(malloc(wanted), (char *)memchr(array + 10, '\n', size) + 1, wanted);
}

static uint32_t crc32(const char *bytes, size_t size) {
    uint32_t crc = ~0u;
    for (size_t i = 0; i < size; i++) {
        crc ^= (uint8_t)bytes[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    return ~crc;
}

void write_npz(const char *path, const float *values, int batch) {
    uint32_t size = HEADER + sizeof(float) * batch * LENGTH * WIDTH, name = strlen(NAME);
    char text[HEADER], *array = malloc(size);
    sprintf(text, "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d, %d)}", batch,
            LENGTH, WIDTH);
    sprintf(array, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, HEADER - 10, 0, HEADER - 11, text);
    memcpy(array + HEADER, values, size - HEADER);

    /* A zip file: the entry, the directory and its end, in little-endian halves of words. */
    uint32_t crc = crc32(array, size), start = 30 + name + size;
    uint16_t entry[] = {20, 0, 0, 0, 33, crc, crc >> 16, size, size >> 16, size, size >> 16, name, 0};
    uint16_t rest[7] = {0}, end[] = {0, 0, 1, 1, 46 + name, 0, start, start >> 16, 0};
    FILE *file = fopen(path, "wb");
    if (!file) perror(path), exit(1);
    fputs("PK\3\4", file), fwrite(entry, sizeof entry, 1, file), fputs(NAME, file);
    fwrite(array, size, 1, file);
    fputs("PK\1\2\24\3", file), fwrite(entry, sizeof entry, 1, file);
    fwrite(rest, sizeof rest, 1, file), fputs(NAME, file);
    fputs("PK\5\6", file), fwrite(end, sizeof end, 1, file);
    fclose(file);
}
