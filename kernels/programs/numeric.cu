// Rarer arithmetic, tensor cores, and the ways to call a function or reach a memory.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

#include "program.cuh"

template <class Pair> __device__ unsigned word(Pair pair) { return *reinterpret_cast<unsigned *>(&pair); }

KERNEL(exact_packed_integers) {
  unsigned a = in[thread()], b = in[thread() + 256], c = in[thread() + 512];
  put(out, __dp4a(a, b, c) ^ __dp4a((int)a, (int)b, n) * 3 ^ __dp2a_hi((int)a, (int)b, n) * 5 ^ __vsadu4(a, b) ^ __vabsdiffs4(a, c),
      __vaddss2(a, b) ^ __vmaxu4(a, c) * 3 ^ __vcmpgts2(b, c) ^ __vimax3_s32(a, b, c) * 5 ^ __viaddmin_s16x2_relu(a, b, c) ^
          __vsubus4(a, b) * 7 ^ __vmins2(a, b) * 9 ^ __vadd2(a, c) * 11 ^ __vsub4(b, c) * 13);
}

KERNEL(exact_bit_fields) {
  unsigned a = in[thread()], b = in[thread() + 256], inserted, mixed;
  int taken;
  asm("bfe.s32 %0, %1, %2, %3;" : "=r"(taken) : "r"(a), "r"(b % 40), "r"(b >> 27));
  asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(inserted) : "r"(a), "r"(b), "r"(a % 35), "r"(b >> 27));
  asm("prmt.b32.f4e %0, %1, %2, %3;" : "=r"(mixed) : "r"(a), "r"(b), "r"(a >> 9));
  u64 w = wide(in, thread());
  put(out, taken ^ inserted * 3 ^ mixed * 5 ^ __fns(a, b % 32, 2),
      __mul24(a, b) + __rhadd(a, b) + __clzll(w >> b % 64) + fold(__brevll(w)) + fold(__mul64hi(w, -w * a)) +
          __funnelshift_rc(a, b, a % 50) + fold(min((long long)w, (long long)b << 30)) + fold(max(w, (u64)a << 32)));
}

KERNEL(exact_bfloat16) {
  __nv_bfloat162 a = __floats2bfloat162_rn(real(in[thread()]), real(in[thread() + 256]));
  __nv_bfloat162 b = __hmul2_rn(a, __lowhigh2highlow(a)), c = __hmax2(__hadd2_rn(a, b), __habs2(a));
  put(out, word(c) ^ word(__hgt2(a, b)), __bfloat162int_rd(b.x) ^ word(__float22half2_rn(__bfloat1622float2(c))) ^
                                             __bfloat16_as_ushort(__int2bfloat16_ru(in[thread()])));
}

KERNEL(exact_narrow_floats) {
  float x = real(in[thread()]) * 130, y = real(in[thread() + 256]) / 100;
  __nv_fp8x2_e4m3 small(make_float2(x, y));
  __nv_fp8x2_e5m2 large(make_float2(x * x, y * y));
  __half2 a = __half2(small), b = __half2(large);
  put(out, small.__x << 16 | large.__x ^ __half2int_rz(a.x) ^ __half_as_ushort(__float2half_rd(y)),
      word(__hmin2(a, b)) ^ word(__hadd2_sat(a, b)) * 3 ^ __hltu2_mask(a, b) ^ word(h2rint(a)) * 5 ^ word(__hmul2_rn(a, b)));
}

KERNEL(exact_double_rounding) {
  double a = __longlong_as_double(wide(in, thread())), b = real(in[thread() + 1024]) * 1e9, c = real(in[thread()]);
  put(out, bits(__dadd_ru(b, c / 3)) ^ bits(__dmul_rz(a, b)) * 3 ^ bits(__fma_rd(b, c, a)) * 5 ^ bits(fmin(a, b)) ^ bits(fmax(b, c)),
      __double2int_ru(b) ^ fold(__double2ull_rn(b)) ^ bits(rint(b)) ^ bits(__ull2double_rd(wide(in, thread()))) ^
          bits(__double2float_ru(a)) ^ bits(fmod(b, c)) ^ bits(__frcp_rd(c)));
}

template <class Element, class Sum, int K> __device__ void multiply(const unsigned *in, unsigned *out) {
  using namespace nvcuda::wmma;
  constexpr int side = sizeof(Element) == 8 ? 8 : 16;
  __shared__ __align__(32) Element tiles[512];
  for (int i = threadIdx.x; i < 512; i += 128) tiles[i] = Element((int)(in[blockIdx.x * 512 + i] % 9) - 4);
  __syncthreads();
  if (threadIdx.x >= 32) return;
  fragment<matrix_a, side, side, K, Element, col_major> a;
  fragment<matrix_b, side, side, K, Element, row_major> b;
  fragment<accumulator, side, side, K, Sum> c;
  fill_fragment(c, Sum(2));
  load_matrix_sync(a, tiles, 16);
  load_matrix_sync(b, tiles + 256, 16);
  mma_sync(c, a, b, c);
  store_matrix_sync(reinterpret_cast<Sum *>(out + blockIdx.x * 256), c, side, mem_row_major);
}

KERNEL(exact_integer_product) { multiply<signed char, int, 16>(in, out); }
KERNEL(exact_half_product) { multiply<__half, __half, 16>(in, out); }

#if __CUDA_ARCH__ >= 800
KERNEL(exact_bfloat16_product) { multiply<__nv_bfloat16, float, 16>(in, out); }
KERNEL(exact_double_product) { multiply<double, double, 4>(in, out); }
#endif

#if __CUDA_ARCH__ >= 900
KERNEL(exact_stored_matrices) {
  __shared__ __align__(16) unsigned tiles[512];
  unsigned a = in[thread()], b = in[thread() + 256], row = __cvta_generic_to_shared(tiles + 4 * threadIdx.x);
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(a));
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(a), "r"(b), "r"(~a), "r"(a + b) : "memory");
  __syncthreads();
  put(out, tiles[threadIdx.x] + tiles[threadIdx.x + 128], tiles[threadIdx.x + 256] ^ tiles[threadIdx.x + 384]);
}
#endif

static __device__ __noinline__ unsigned twice(unsigned x) { return 2 * x; }
static __device__ __noinline__ unsigned squared(unsigned x) { return x * x; }
static __device__ __noinline__ unsigned halved(unsigned x) { return x % 2 ? x : halved(x / 2 | 0x1000); }
__device__ unsigned (*operations[])(unsigned) = {twice, squared, halved};

struct Shape {
  __device__ virtual unsigned area(unsigned side) const { return side * side; }
};
struct Triangle : Shape {
  __device__ unsigned area(unsigned side) const override { return side * side / 2; }
};

KERNEL(exact_calls_through_pointers) {
  unsigned a = in[thread()];
  Shape square;
  Triangle triangle;
  const Shape *volatile shape = a & 8 ? &square : &triangle;
  put(out, operations[a % 3](a | 0x100), shape->area(a));
}

__constant__ unsigned primes[4] = {2, 3, 5, 7};
__device__ unsigned squares[4] = {0, 1, 4, 9};
__device__ const unsigned *known[2] = {squares, squares + 1};

static __device__ __noinline__ unsigned second(const unsigned *anywhere) {
  return anywhere[1] + __isShared(anywhere) + 2 * __isLocal(anywhere);
}

KERNEL(exact_generic_pointers) {
  __shared__ unsigned common[128];
  unsigned own[4] = {in[thread()], in[thread() + 1], 3, 4};
  common[threadIdx.x] = own[0] / 3;
  __syncthreads();
  const unsigned *places[] = {in, common + n, own, primes, known[own[0] % 2]};
  out[thread()] = second(places[own[0] % 5]);
}

KERNEL(near_special_functions) {
  float x = real(in[thread()]);
  put(out, bits(erff(x) + atan2f(x, n) + powf(fabsf(x), 1.7f) + cbrtf(x) + __log2f(x * x + 1) + __tanf(x / 4)),
      bits((float)(sin(x * 1e12) + log1p(fabs((double)x)) + tgamma(x + 5.0) / 1e4) + __half2float(hexp(__float2half(n / 37)))));
}
