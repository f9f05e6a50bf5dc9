// Threads that work together: CUB's block algorithms, cooperative groups, barriers and atomics.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>
#include <cuda_fp16.h>

#include "program.cuh"

namespace cg = cooperative_groups;

KERNEL(exact_block_scan) {
  using Load = cub::BlockLoad<unsigned, 128, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<unsigned, 128>;
  __shared__ Load::TempStorage loading;
  __shared__ Scan::TempStorage scanning;
  unsigned items[2];
  Load(loading).Load(in + 256 * blockIdx.x, items);
  Scan(scanning).ExclusiveSum(items, items);
  put(out, items[0], items[1]);
}

KERNEL(exact_block_reduce) {
  using Wide = cub::BlockReduce<u64, 128, cub::BLOCK_REDUCE_RAKING>;
  using Real = cub::BlockReduce<float, 128>;
  __shared__ Wide::TempStorage first;
  __shared__ Real::TempStorage second;
  u64 sum = Wide(first).Sum(wide(in, thread()), 3 * n);
  float top = Real(second).Reduce(real(in[thread()]), [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x == 0) put(out, fold(sum), bits(top));
}

KERNEL(exact_radix_sort) {
  using Sort = cub::BlockRadixSort<unsigned, 128, 2>;
  __shared__ Sort::TempStorage storage;
  unsigned keys[2] = {in[thread()], in[thread() + 256]};
  Sort(storage).Sort(keys);
  put(out, keys[0], keys[1]);
}

KERNEL(exact_merge_sort) {
  using Sort = cub::BlockMergeSort<int, 128, 2>;
  __shared__ Sort::TempStorage storage;
  int keys[2] = {(int)in[thread()], (int)in[thread() + 256]};
  Sort(storage).Sort(keys, [](int a, int b) { return a > b; });
  put(out, keys[0], keys[1]);
}

KERNEL(exact_block_histogram) {
  using Histogram = cub::BlockHistogram<unsigned char, 128, 2, 128>;
  __shared__ Histogram::TempStorage storage;
  __shared__ unsigned bins[128];
  unsigned char samples[2] = {(unsigned char)(in[thread()] % 128), (unsigned char)(in[thread()] >> 25)};
  Histogram(storage).Histogram(samples, bins);
  __syncthreads();
  out[thread()] = bins[threadIdx.x];
}

KERNEL(exact_groups) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  unsigned a = in[thread()];
  auto part = cg::binary_partition(warp, a & 4);
  put(out, cg::inclusive_scan(tile, a) + cg::reduce(warp, (int)a, cg::less<int>()),
      cg::reduce(part, a, cg::bit_xor<unsigned>()) + part.thread_rank() + tile.any(a % 9 == 0));
}

KERNEL(exact_counting_barriers) {
  unsigned a = in[thread()];
  int count = __syncthreads_count(a & 1), all = __syncthreads_and(a != 0), any = __syncthreads_or(a == 0);
  int same;
  unsigned peers = __match_all_sync(~0u, threadIdx.x / 64, &same);
  put(out, count + 1000 * all + 2000 * any, peers + same + __uni_sync(~0u, a & 1));
}

// Two warps fill what the other two read.
KERNEL(exact_named_barriers) {
  __shared__ unsigned cells[64];
  if (threadIdx.x < 64) {
    cells[threadIdx.x] = in[thread()];
    asm volatile("bar.arrive 1, 128;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 128;" ::: "memory");
    out[thread()] = cells[127 - threadIdx.x];
  }
}

KERNEL(exact_async_barrier) {
  __shared__ __align__(16) unsigned tile[512];
  __shared__ cuda::barrier<cuda::thread_scope_block> ready;
  if (threadIdx.x == 0) init(&ready, blockDim.x);
  __syncthreads();
  unsigned sum = 0;
  for (int turn = 0; turn < 3; turn++) {
    cuda::memcpy_async(tile + threadIdx.x, in + thread() + 256 * turn, cuda::aligned_size_t<4>(4), ready);
    ready.arrive_and_wait();
    sum = 3 * sum + tile[127 - threadIdx.x];
    ready.wait(ready.arrive());
  }
  out[thread()] = sum;
}

// Threads of one warp take a lock in turns, which needs each to make progress alone.
KERNEL(exact_spin_lock) {
  __shared__ int lock;
  __shared__ volatile unsigned total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1)) {}
  __threadfence_block();
  total = total + in[thread()];
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  out[thread()] = total;
}

// Only operations whose order does not matter.
KERNEL(exact_atomics) {
  __shared__ u64 longs[2];
  __shared__ float reals[1];
  __shared__ int ints[4];
  unsigned a = in[thread()];
  if (threadIdx.x < 4) longs[threadIdx.x / 2] = reals[0] = ints[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&longs[0], wide(in, thread()));
  atomicMax(&longs[1], wide(in, thread()));
  atomicAdd(reals, a % 64);
  atomicMin(&ints[0], a);
  atomicXor(&ints[1], a);
  atomicInc((unsigned *)&ints[2], n);
  atomicDec((unsigned *)&ints[3], n);
  atomicAdd((float *)out + 256, a % 16);
  atomicAdd((double *)out + 129, a % 1000);
  atomicMin((long long *)out + 130, wide(in, thread()));
  atomicOr(out + 262, 1 << a % 29);
  atomicAdd((__half2 *)out + 263, __floats2half2_rn(a % 2, a % 3));
  atomicAdd((__half *)(out + 264) + a % 4, __float2half(1));
  __syncthreads();
  out[thread()] = fold(longs[a % 2]) + bits(reals[0]) + ints[a % 4];
}

// The block that finishes last adds up what all wrote.
KERNEL(exact_last_block) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    out[1 + blockIdx.x] = in[blockIdx.x];
    __threadfence();
    is_last = atomicAdd(out, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) out[128 + threadIdx.x] = ((volatile unsigned *)out)[1] + ((volatile unsigned *)out)[2] * threadIdx.x;
}
