// A tiled matrix product and a five-point stencil. Prints each one's best time and a checksum.
// With --short, it times only a smaller product, and only once.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

constexpr int TILE = 16;
static bool is_short;

extern "C" __global__ void matmul(const float *a, const float *b, float *c, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

extern "C" __global__ void stencil(const float *in, float *out, int n) {
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y, at = y * n + x;
  bool inner = x > 0 && y > 0 && x < n - 1 && y < n - 1;
  out[at] = inner ? 0.2f * (in[at] + in[at - 1] + in[at + 1] + in[at - n] + in[at + n]) : in[at];
}

static void require(cudaError_t status) {
  if (!status) return;
  fprintf(stderr, "%s\n", cudaGetErrorName(status));
  exit(2);
}

static float *matrix(int n) {
  std::vector<float> values(n * n);
  for (int i = 0; i < n * n; i++) values[i] = i % 7;
  float *copy;
  require(cudaMalloc(&copy, n * n * sizeof(float)));
  require(cudaMemcpy(copy, values.data(), n * n * sizeof(float), cudaMemcpyHostToDevice));
  return copy;
}

// The host's clock also sees what a checker does around each launch. The first turn loads the code.
template <class Launch> static void measure(const char *name, int n, const float *out, Launch launch) {
  double best = 1e30;
  for (int turn = 0; turn < (is_short ? 2 : 4); turn++) {
    auto start = std::chrono::steady_clock::now();
    launch(dim3(n / TILE, n / TILE), dim3(TILE, TILE));
    require(cudaGetLastError());
    require(cudaDeviceSynchronize());
    std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (turn) best = std::min(best, time.count());
  }
  std::vector<float> values(n * n);
  require(cudaMemcpy(values.data(), out, n * n * sizeof(float), cudaMemcpyDeviceToHost));
  printf("{\"%s_ms\": %.4f, \"%s\": %.17g}\n", name, best, name, std::accumulate(values.begin(), values.end(), 0.0));
}

int main(int count, char **words) {
  is_short = count > 1 && !strcmp(words[1], "--short");
  const int N = is_short ? 512 : 1024, GRID = 4096;
  float *a = matrix(N), *b = matrix(N), *c = matrix(N), *in = matrix(GRID), *out = matrix(GRID);
  measure("matmul", N, c, [&](dim3 grid, dim3 block) { matmul<<<grid, block>>>(a, b, c, N); });
  if (is_short) return 0;
  measure("stencil", GRID, out, [&](dim3 grid, dim3 block) { stencil<<<grid, block>>>(in, out, GRID); });
}
