// Tools for the tests of the `call` pass.
#include <cstdio>
#include <sass2mlir.cuh>

__device__ unsigned long long calls = 1000, skipped;
__device__ unsigned residues[3];
__device__ float halves;

__device__ __noinline__ unsigned residue(unsigned long long number, unsigned long long divisor) {
  volatile unsigned cells[4] = {0, 1, 2, 3};
  return cells[number % divisor];
}

// It diverges, has a stack, and calls a function that calls one of the compiler's.
__device__ void tally(bool guard, unsigned site) {
  atomicAdd(guard ? &calls : &skipped, 1);
  if (threadIdx.x % 4 == 0) atomicAdd(&residues[residue(site * 3ull + 1, blockDim.x / 10)], 1);
}

__device__ void loaded(unsigned value, const unsigned *address) {
  atomicAdd(&halves, 0.5f);
  sass2mlir::send(threadIdx.x, value, *address, -1, 0.25f);
}

// On sm_75 its shuffle stands behind a `BRA.DIV` that has no operand but its target.
__device__ unsigned products;
__device__ void shuffles() { atomicAdd(&products, threadIdx.x * __shfl_xor_sync(~0u, threadIdx.x, 1)); }

// Fills the ring one and a half times, from 32 threads.
__device__ void flood() {
#pragma unroll 1
  for (int turn = 0; turn < 3072; turn++) sass2mlir::send();
}

__device__ void prints() { printf("no"); }
