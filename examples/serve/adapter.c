// Serves an engine to perfgate (docs/backends.md#serve). Build it with: cc -O2 adapter.c -lm
//
// The engine here knows one model: y = tanh(x), in float32. Put calls of yours in `load` and `run`,
// and read the requests with a JSON library once the model has several inputs.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static float *x, *y;
static size_t count;
static char shape[256];

static void run(void) {
  for (size_t i = 0; i < count; i++) y[i] = tanhf(x[i]);
}

// Copies the value of the last `key`, which stands between two marks and has no escapes.
static char *field(const char *request, const char *key, char end, char *value, size_t size) {
  const char *start = "";
  for (const char *at = request; (at = strstr(at, key)); at++) start = at + strlen(key);
  const char *stop = strchr(start, end);
  snprintf(value, size, "%.*s", stop ? (int)(stop - start) : 0, start);
  return value;
}

static int load(const char *request) {
  char path[4096];
  FILE *file = fopen(field(request, "\"file\": \"", '"', path, sizeof path), "rb");
  if (!file) return 0;
  field(request, "\"shape\": [", ']', shape, sizeof shape);
  fseek(file, 0, SEEK_END);
  count = ftell(file) / sizeof(float);
  rewind(file);
  x = realloc(x, count * sizeof(float));
  y = realloc(y, count * sizeof(float));
  int is_whole = fread(x, sizeof(float), count, file) == count;
  return fclose(file) == 0 && is_whole;
}

static int save(const char *request) {
  char folder[4000], path[4096];
  snprintf(path, sizeof path, "%s/y", field(request, "\"folder\": \"", '"', folder, sizeof folder));
  FILE *file = fopen(path, "wb");
  if (!file) return 0;
  int is_whole = fwrite(y, sizeof(float), count, file) == count;
  return fclose(file) == 0 && is_whole;
}

int main(void) {
  // Answers keep the real stdout. Whatever a library prints goes to the log.
  FILE *answers = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);

  char *request = NULL, call[32], number[32];
  for (size_t size = 0; getline(&request, &size, stdin) > 0; fflush(answers)) {
    field(request, "{\"call\": \"", '"', call, sizeof call);
    if (!strcmp(call, "version")) {
      fputs("{\"version\": \"tanh-engine 1.0\"}\n", answers);
    } else if (!strcmp(call, "load") || !strcmp(call, "write")) {
      fputs(load(request) ? "{}\n" : "{\"error\": \"cannot read the input\"}\n", answers);
    } else if (!strcmp(call, "run")) {
      long runs = atol(field(request, "\"runs\": ", '}', number, sizeof number));
      for (long done = 0; done < runs; done++) {
        run();
        __asm__ volatile("" ::: "memory");  // or the compiler may run it only once
      }
      fprintf(answers, "{\"runs\": %ld}\n", runs);
    } else if (!strcmp(call, "outputs") && save(request)) {
      const char *answer = "{\"outputs\": [{\"type\": \"float32\", \"shape\": [%s], \"file\": \"y\"}]}\n";
      fprintf(answers, answer, shape);
    } else {
      fputs(strcmp(call, "outputs") ? "{}\n" : "{\"error\": \"cannot write the output\"}\n", answers);
    }
  }
  return 0;
}
