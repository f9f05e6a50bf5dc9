// The product of kernels/tiled_product.cu in plain scalar C, for bench.py: product A B C SIDE.
#include <stdio.h>
#include <stdlib.h>

static float *matrix(const char *path, int n) {
  float *cells = malloc(sizeof(float) * n * n);
  return fread(cells, sizeof(float), n * n, fopen(path, "rb")) == (size_t)n * n ? cells : NULL;
}

int main(int count, char **words) {
  if (count != 5) return 2;
  int n = atoi(words[4]);
  float *a = matrix(words[1], n), *b = matrix(words[2], n), *c = malloc(sizeof(float) * n * n);
  if (!a || !b) return 2;
  for (int row = 0; row < n; row++)
    for (int column = 0; column < n; column++) {
      float sum = 0;
      for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
      c[row * n + column] = sum;
    }
  FILE *result = fopen(words[3], "wb");
  fwrite(c, sizeof(float), n * n, result);
  return fclose(result);
}
