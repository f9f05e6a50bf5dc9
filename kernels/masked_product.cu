// For `check --nans`, on sm_90a. The sums of a warpgroup's product start as a, and where b is 2 a mask
// replaces one before it is read.
template <bool has_mask> __device__ void product(const float *in, float *out) {
  float a = in[threadIdx.x], b = in[32 + threadIdx.x], sums[4] = {a, 0, 0, 0};
  asm volatile("wgmma.fence.sync.aligned;\n"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;\n"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "l"(in));
  // A loop, so that the mask stays in a block of its own.
#pragma unroll 1
  for (int turn = 1; has_mask && turn < int(b); turn++) {
    sums[0] = -INFINITY;
    __nanosleep(1);
  }
  out[threadIdx.x] = sums[0];
}

extern "C" __global__ void unmasked(const float *in, float *out) { product<false>(in, out); }
extern "C" __global__ void masked(const float *in, float *out) { product<true>(in, out); }
