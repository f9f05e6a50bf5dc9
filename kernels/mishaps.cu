// Kernels that go wrong, one way each, and some that use the runtime or wait for other blocks.
#include <cassert>
#include <cstdio>

#include <cooperative_groups.h>

#define KERNEL extern "C" __global__ void

KERNEL past_the_end(int *cells, int n) { cells[threadIdx.x + n] = 1; }
KERNEL misaligned(int *cells, int n) { *(int *)((char *)cells + n) = 1; }

KERNEL past_shared(int *cells, int n) {
  extern __shared__ int tile[];
  tile[threadIdx.x + n] = 1;
  __syncthreads();
  cells[threadIdx.x] = tile[0];
}

KERNEL past_the_stack(int *cells, int n) {
  int own[256]; for (int i = 0; i < 256; i++) own[i] = cells[i % 64];  // Too many for registers.
  cells[0] = own[n];
}

__device__ int table[4] = {1, 2, 3, 4};
KERNEL past_a_variable(int *cells, int n) { cells[0] = table[n]++; }

KERNEL trapping(int *, int n) {
  if (threadIdx.x == n) __trap();
}

KERNEL asserting(int *, int n) { assert(threadIdx.x != n); }

KERNEL deadlocked(int *, int) {
  if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");
  else asm volatile("bar.sync 2, 64;");
}

KERNEL endless(volatile int *cells, int n) {
  while (cells[0] != n) {}
}

KERNEL used_after_free(int *cells, int n) {
  volatile int *object = (int *)malloc(16);
  object[0] = 5;
  if (n) free((void *)object);
  cells[0] = object[0];
}

KERNEL textured(int *cells, int n) { cells[0] = tex1Dfetch<int>(n, 0); }

KERNEL printing(int *, int n) {
  if (threadIdx.x == 0)
    printf("%d %5.2f|%-3s|%#llx %c %hhd %e%%\n", blockIdx.x - n, n / 3.0, "ab", 1ull << 40, 'z', 511, 1e-3);
}

// Neither the sum nor the tickets would be the same if blocks came in another order.
KERNEL ordered(int *cells, int n) {
  float own = 1;
  for (int i = 0; i < n * (gridDim.x - blockIdx.x); i++) own = own * 1.001f + 0.1f;
  atomicAdd((float *)cells, own);
  if (threadIdx.x == 0) cells[2 + atomicAdd(cells + 1, 1)] = blockIdx.x;
}

KERNEL whole_grid(int *cells, int) {
  if (threadIdx.x == 0) cells[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) cells[gridDim.x + blockIdx.x] = cells[gridDim.x - 1 - blockIdx.x];
}
