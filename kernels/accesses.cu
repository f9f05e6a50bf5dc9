// One access of each kind that `check` follows. Each kernel takes three 64-bit arguments.
#include <cstddef>

#define KERNEL(name, type) extern "C" __global__ void name(type object, ptrdiff_t index, int *out)

__device__ int table[16];
__constant__ int first[16], second[16];

KERNEL(store, int *) { object[index] = 7; }
KERNEL(load, const int *) { *out = object[index]; }
KERNEL(load_pair, const int2 *) { int2 pair = object[index]; *out = pair.x ^ pair.y; }
KERNEL(store_at_byte, char *) { *(int *)(object + index) = 7; }
KERNEL(store_through_pointer, int **) { (*object)[index] = 7; }
KERNEL(store_in_either, int *) { (index & 1 ? object : out)[index] = 7; }
KERNEL(store_in_variable, int *) { table[index] = 7; }
KERNEL(load_constant, int *) { *out = first[index] + second[(size_t)object]; }

// The sum has `object` as a term, and yet does not point into it.
KERNEL(store_at_distance, char *) {
  ptrdiff_t distance = (char *)out - object;
  asm volatile("" : "+l"(distance));
#pragma unroll 1
  for (ptrdiff_t i = 0; i < index; i++) *(volatile int *)(object + 4 * i + distance) = *(volatile int *)(object + 4 * i);
}

KERNEL(fill, int *) {
#pragma unroll 1
  for (volatile int *word = object; word < object + index; word++) *word = 7;
}

KERNEL(store_in_shared, int *) {
  __shared__ volatile int words[16];
  words[index] = 7;
}

KERNEL(store_on_stack, int *) {
  volatile int words[16];
  words[index] = 7;
}

KERNEL(fetch, cudaTextureObject_t) { *out = tex1Dfetch<int>(object, index); }

#if __CUDA_ARCH__ >= 800
KERNEL(arrive, int *) {
  __shared__ unsigned long long barrier;
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"l"(__cvta_generic_to_shared(&barrier)));
}
#endif

// The driver keeps the arguments in memory of its own, which the callee reads like any other.
__device__ __noinline__ int word_at(const int *words, ptrdiff_t index) { return words[index]; }
struct Words { int words[2]; };
KERNEL(load_argument, const __grid_constant__ Words) {
  *out = word_at(object.words, index) + word_at(out, index);
}

KERNEL(reserve, int **) { *object = (int *)malloc(index); }
KERNEL(release, int *) { free(object); }

KERNEL(overflow_own_object, int *) {
  volatile int *own = (int *)malloc(64), *other = (int *)malloc(64);
  own[index] = other[0] = 7;
}

KERNEL(subtract_square, float *) { object[index] -= object[index] * object[index]; }
