// Small kernels for tests that run rewritten code. Each is launched as one block of 32 threads, with
// 256 random words in `in`, and writes one word of `out` for each thread.
#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out, int n)
// At these bounds a kernel has 32 registers, so new code must borrow live ones.
#define CROWDED(name) KERNEL(__launch_bounds__(1024, 2) name)

KERNEL(diverges) {
  unsigned x = in[threadIdx.x] % 20 + 1, steps = 0;
  if (x == 7) return;
  while (x != 1 && ++steps < n) x = x % 2 ? 3 * x + 1 : x / 2;
  out[threadIdx.x] = 100 * steps + x;
}

KERNEL(shares) {
  __shared__ unsigned cells[32];
  cells[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  double x = cells[(threadIdx.x + n) % 32];
  out[threadIdx.x] = __shfl_xor_sync(~0u, cells[31 - threadIdx.x], 1) + (unsigned)fma(x, 0.25, 3.0);
}

static __device__ __noinline__ unsigned mix(const unsigned *in, unsigned x) {
  return x & 1 ? in[x % 256] * x : x >> 3;
}

KERNEL(calls) {
  unsigned a = in[threadIdx.x], b = mix(in, a);
  out[threadIdx.x] = a ^ b ^ mix(in, b + n);
}

KERNEL(has_frame) {
  volatile unsigned cells[4];
  for (int i = 0; i < 4; i++) cells[i] = in[threadIdx.x + i];
  cells[n % 4u] += 5;
  out[threadIdx.x] = cells[threadIdx.x % 4] * cells[1];
}

CROWDED(has_no_register) {
  unsigned held[26];
#pragma unroll
  for (int i = 0; i < 26; i++) held[i] = in[threadIdx.x + i];
#pragma unroll 1
  for (int turn = 3; turn < n; turn++) {
#pragma unroll
    for (int i = 0; i < 26; i++) held[i] = held[i] * held[(i + 1) % 26] + turn;
  }
  unsigned sum = 0;
#pragma unroll
  for (int i = 0; i < 26; i++) sum ^= held[i];
  out[threadIdx.x] = sum;
}

CROWDED(has_no_predicate) {
  unsigned flags = in[threadIdx.x], x = flags;
#pragma unroll 1
  for (int turn = 3; turn < n; turn++) {
#pragma unroll
    for (int i = 0; i < 6; i++)
      if (flags * (2 * i + 1) > 0x80000000u) x = x * 33 + __ldcg(in + x % 256);
  }
  out[threadIdx.x] = x;
}
