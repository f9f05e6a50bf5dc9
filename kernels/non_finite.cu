// For `check --nans`. Each thread of one warp works out an expression of its own a and b.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name, type, expression)                         \
  extern "C" __global__ void name(const type *in, type *out) { \
    [[maybe_unused]] type a = in[threadIdx.x], b = in[32 + threadIdx.x]; \
    out[threadIdx.x] = expression;                             \
  }

// Each sum is kept in one register, which its next term overwrites.
__device__ float sums(float a, float b) {
  float kept[40], total = 0;
  for (int i = 0; i < 40; i++) kept[i] = a * (i + 2);
  for (int turn = 0; turn < 3; turn++)
    for (int i = 0; i < 40; i++) kept[i] = fmaf(kept[i], i == 37 && turn == 1 ? b : 0.5f, 1);
  for (int i = 0; i < 40; i++) total += kept[i];
  return total;
}

// The first lane's sum takes in the factors of other lanes.
__device__ float tensor_product(float a, float b) {
  half2 left = __float2half2_rn(a), right = __float2half2_rn(b), sum;
  unsigned unused;
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %2}, {%3}, {%4, %4};"
               : "=r"((unsigned &)sum), "=r"(unused)
               : "r"((unsigned &)left), "r"((unsigned &)right), "r"(0));
  return __low2float(sum);
}

// Where b is not positive, the result is whatever its register held.
__device__ float load_if(const float *in, float b) {
  float loaded;
  asm volatile("{ .reg .pred p; setp.gt.f32 p, %2, 0f00000000; @p ld.global.f32 %0, [%1]; }"
               : "=f"(loaded)
               : "l"(__cvta_generic_to_global(in)), "f"(b));
  return loaded;
}

KERNEL(product, float, a * b)
KERNEL(difference, float, a - b)
KERNEL(chain, float, (a * b + 1) * 0.f)
KERNEL(many_sums, float, sums(a, b))
KERNEL(masked, float, (threadIdx.x & 1 ? -INFINITY : a) * b)
KERNEL(discarded, float, b > 0 ? a * a : b)
KERNEL(unloaded, float, (load_if(in, b) + 2) * a)
KERNEL(quotient, float, a / b)
KERNEL(third, float, a / 3)
KERNEL(reciprocal, float, 1 / a)
KERNEL(root, float, sqrtf(a))
KERNEL(exponential, float, expf(a))
KERNEL(quick_exponential, float, __expf(a))
KERNEL(logarithm, float, logf(a))
KERNEL(hyperbolic, float, tanhf(a))
KERNEL(power, float, powf(a, b))
KERNEL(whole_quotient, float, int(a) / int(b))
KERNEL(to_half, float, __half2float(__float2half(a)))
KERNEL(half_product, float, __high2float(__floats2half2_rn(1, a) * __floats2half2_rn(1, b)))
KERNEL(bfloat_product, float, __bfloat162float(__float2bfloat16(a) * __float2bfloat16(b)))
KERNEL(tensor, float, tensor_product(a, b))
KERNEL(double_product, double, a * b)
KERNEL(double_quotient, double, a / b)
KERNEL(double_reciprocal, double, 1 / a)
KERNEL(double_root, double, sqrt(a))
KERNEL(double_exponential, double, exp(a))
KERNEL(double_logarithm, double, log(a))
