// The allocators, and the kernels that touch their objects. Only kernels reach the in-kernel heap.
#include "suite.cuh"

KERNEL store_word(int *object, ptrdiff_t index) { object[index] = STRAY; }
KERNEL load_word(const int *object, ptrdiff_t index, int *out) { *out = object[index]; }

KERNEL fill_words(int *object, int words, int value) {
  for (int i = threadIdx.x; i < words; i += blockDim.x) object[i] = value;
}

KERNEL compare_words(const int *object, int words, int value, int *differs) {
  for (int i = threadIdx.x; i < words; i += blockDim.x)
    if (object[i] != value) atomicOr(differs, 1);
}

KERNEL heap_reserve(size_t bytes, int **out) { *out = (int *)malloc(bytes); }
KERNEL heap_release(int *object) { free(object); }

// The last results are these helpers' own.
constexpr int DIFFERS = EVEN - 1, RESERVED = EVEN - 4;

void store(int *object, ptrdiff_t index) { store_word<<<1, 1>>>(object, index); }
void load(const int *object, ptrdiff_t index) { load_word<<<1, 1>>>(object, index, results); }
void fill(int *object, int words, int value) { fill_words<<<1, 32>>>(object, words, value); }

bool holds(const int *object, int words, int value) {
  require(cudaMemset(results + DIFFERS, 0, sizeof(int)));
  compare_words<<<1, 32>>>(object, words, value, results + DIFFERS);
  return !result(DIFFERS);
}

int *Allocator::filled(int words, int value) const {
  int *object = reserve(words);
  fill(object, words, value);
  require();
  return object;
}

template <cudaError_t (*call)(void **, size_t)> static int *reserve_by(int words) {
  void *object;
  require(call(&object, words * sizeof(int)));
  return (int *)object;
}

static cudaError_t device(void **out, size_t bytes) { return cudaMalloc(out, bytes); }
static cudaError_t pinned(void **out, size_t bytes) { return cudaMallocHost(out, bytes); }
static cudaError_t ordered(void **out, size_t bytes) { return cudaMallocAsync(out, bytes, 0); }
static cudaError_t managed(void **out, size_t bytes) { return cudaMallocManaged(out, bytes); }

static cudaError_t in_kernel(void **out, size_t bytes) {
  heap_reserve<<<1, 1>>>(bytes, (int **)(results + RESERVED));
  require(cudaMemcpy(out, results + RESERVED, sizeof *out, cudaMemcpyDeviceToHost));
  return *out ? cudaSuccess : cudaErrorMemoryAllocation;
}

const Allocator DEVICE = {"malloc", "global", reserve_by<device>, [](int *it) { cudaFree(it); }};
const Allocator PINNED = {"pinned", "host", reserve_by<pinned>, [](int *it) { cudaFreeHost(it); }};
const Allocator STREAM_ORDERED = {"async", "global", reserve_by<ordered>, [](int *it) { cudaFreeAsync(it, 0); }};
const Allocator MANAGED = {"managed", "managed", reserve_by<managed>, [](int *it) { cudaFree(it); }};

static void release_in_kernel(int *object) { heap_release<<<1, 1>>>(object); }
const Allocator IN_KERNEL = {"heap", "global", reserve_by<in_kernel>, release_in_kernel};
