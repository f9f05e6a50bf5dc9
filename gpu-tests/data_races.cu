// Runs each kernel of kernels/data_races.cu, and those cases that the emulator cannot. Prints their names.
#include <cooperative_groups.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

struct Listed {
  const char *name;
  void (*kernel)(int *, int *, const int *);

  static std::vector<Listed> &all() {
    static std::vector<Listed> list;
    return list;
  }
};

#define LISTED(kernel) static const Listed kernel##_entry = Listed::all().emplace_back(Listed{#kernel, kernel});
#include "../kernels/data_races.cu"

namespace cg = cooperative_groups;

#undef KERNEL
#define KERNEL(symbol, name, racy) \
  extern "C" __global__ void __cluster_dims__(2, 1, 1) symbol(PARAMETERS) { name##_body<racy>(out, g, keys); } LISTED(symbol)

RACE(global_in_a_cluster, grid-sync) {
  g[I] = I;
  racy ? __syncthreads() : cg::this_cluster().sync();
  out[I] = g[I ^ THREADS];
}

RACE(shared_in_a_cluster, grid-sync) {
  __shared__ int s[THREADS];
  cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  s[T] = I;
  racy ? __syncthreads() : cluster.sync();
  out[I] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[T];
  cluster.sync();
}

static void require(cudaError_t status) {
  if (!status) return;
  fprintf(stderr, "%s\n", cudaGetErrorName(status));
  exit(2);
}

int main() {
  constexpr int WORDS = 4096, KEYS = 2 * BLOCKS * THREADS;
  int keys[KEYS], *memory;
  for (int i = 0; i < KEYS; i++) keys[i] = (i >= KEYS / 2 && i % THREADS == 40 ? i - 32 : i) % (KEYS / 2) ^ 5;
  require(cudaMalloc(&memory, 3 * WORDS * sizeof(int)));
  require(cudaMemcpy(memory + 2 * WORDS, keys, sizeof keys, cudaMemcpyHostToDevice));
  for (auto [name, kernel] : Listed::all()) {
    require(cudaMemset(memory, 0, 2 * WORDS * sizeof(int)));
    kernel<<<BLOCKS, THREADS>>>(memory, memory + WORDS, memory + 2 * WORDS);
    require(cudaGetLastError());
    require(cudaDeviceSynchronize());
    printf("{\"kernel\": \"%s\"}\n", name);
    fflush(stdout);
  }
}
