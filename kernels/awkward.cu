// What a decompiler easily gets wrong. The kernels are launched as those of programs/ are.
#include <cassert>
#include <cstdio>

#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out, int n)
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
typedef unsigned long long u64;

KERNEL(rotates_its_variables) {
  unsigned a = in[THREAD], b = in[THREAD + 256], c = n;
#pragma unroll 1
  for (unsigned i = 0; i < a % 9; i++) {
    unsigned first = a;
    a = b, b = c, c = first + in[i];
  }
  out[THREAD] = a * 3 + b * 5 + c;
}

KERNEL(leaves_nested_loops) {
  unsigned sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
#pragma unroll 1
    for (int j = 0; j < i; j++) {
      unsigned word = in[THREAD + i * j];
      if (word % 29 == 0) goto done;
      if (word % 7 == 0) goto next;
      out[256 + THREAD] += word;
    }
    sum += in[i];
  next:;
  }
  sum ^= in[sum % 4096];
done:
  out[THREAD] = sum;
}

KERNEL(stores_between_a_load_and_its_use) {
  out[THREAD] = in[THREAD];
  __syncthreads();
  unsigned *own = out + THREAD + n - 37, old = *own;
  out[THREAD] = 1;
  out[256 + THREAD] = old;
}

KERNEL(overflows_and_shifts_far) {
  unsigned a = in[THREAD], b = in[THREAD + 256], far;
  asm("shl.b32 %0, %1, %2;" : "=r"(far) : "r"(a), "r"(b & 63));
  out[THREAD] = far + ((int)(a + b) < (int)a) + abs((int)(a << 31));
  u64 wide = (u64)a << 32 | b;
  out[256 + THREAD] = (wide * wide - ~wide + (long long)(int)b * n) >> 21;
}

KERNEL(must_not_fuse) {
  float a = (int)in[THREAD] * 0x1p-20f, b = (int)in[THREAD + 256] * 0x1p-20f;
  out[THREAD] = __float_as_uint(__fadd_rn(__fmul_rn(a, b), a));
  out[256 + THREAD] = __double2loint(__dadd_rn(__dmul_rn(a + 0.1, b), a));
}

__constant__ char tag = 7, other_tag = -9;
__constant__ int small[3] = {1, 2, 3}, large[5] = {10, 20, 30, 40, 50};
__device__ int i0[2] = {100, 200}, u1[2] = {300, 400};
__device__ int *rows[2] = {i0, u1 + 1};

KERNEL(reads_several_variables) {
  unsigned word = in[THREAD];
  out[THREAD] = tag * other_tag + small[word % 3] + large[(word >> 8) % 5] + *rows[word & 1] + i0[n & 1];
}

KERNEL(calls_the_driver) {
  assert(n == 37);
  if (THREAD == 3) printf("%d and %u\n", n, in[3]);
}

static __device__ __noinline__ unsigned last(const unsigned *in, unsigned x) {
  return x % 4 ? last(in, in[x % 4096]) : x;
}

static __device__ __noinline__ void swap(unsigned *a, unsigned *b) {
  unsigned first = *a;
  *a = *b, *b = first;
}

KERNEL(passes_pointers_to_each_memory) {
  __shared__ unsigned staged[128];
  unsigned own[4] = {1, 2, 3, last(in, in[THREAD])};
  staged[threadIdx.x] = in[THREAD];
  swap(staged + threadIdx.x, own + (n + THREAD) % 4);
  swap(out + THREAD, own + THREAD % 4);
  out[256 + THREAD] = staged[threadIdx.x];
}

KERNEL(divides) {
  unsigned a = in[THREAD], b = in[THREAD + 256] >> (a & 31);
  out[THREAD] = a / b + a % (b ^ 5) * 3 + (int)a / (int)(b - 9) * 5 + (int)b % (n - (int)(a & 63)) * 7;
  out[256 + THREAD] = a / 7 + a % 10 * 3 + (int)a / 24 * 5 + (int)b % 7 * 7 + a / 0x7fff0001;
}

KERNEL(compares_two_pairs_of_longs) {
  const u64 *longs = (const u64 *)in + THREAD, ends = 0x100000001;
  bool first = in[THREAD + 3000] & 1;
  u64 a = longs[0] & ends, b = longs[256] & ends, c = longs[512] & ends, d = longs[768] & ends;
  u64 x = first ? a : b, y = first ? c : d;
  out[THREAD] = (x == (longs[1024] & ends)) & (y == (longs[1280] & ends));
  out[256 + THREAD] = (x ^ y) >> 32;
}

// How many threads of the block have a negative word. %2 is a barrier's number, and %3 a count.
#define COUNT(result, operands, word)                                                           \
  asm volatile("{ .reg .pred p; setp.lt.s32 p, %1, 0; bar.red.popc.u32 %0, " operands ", p; }" \
               : "=r"(result) : "r"(word), "r"(n - 35), "r"(n + 91))

KERNEL(counts_at_barriers_of_each_form) {
  unsigned a, b, c, d;
  COUNT(a, "1", in[THREAD]);
  COUNT(b, "1, %3", in[THREAD + 256]);
  COUNT(c, "%2", in[THREAD + 512]);
  COUNT(d, "%2, %3", in[THREAD + 768]);
  out[THREAD] = a << 24 | b << 16 | c << 8 | d;
}
