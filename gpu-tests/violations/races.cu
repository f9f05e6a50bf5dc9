// Races. A static scan names a kernel, so each case has two of its own: NAME and NAME_repaired.
// Every wait gives up after TRIES turns, so no kernel can hang.
#include "suite.cuh"

#include <cuda/atomic>

constexpr int THREADS = 64, BLOCKS = 32, TRIES = 1 << 14;

// `out` is the results, and `data` is BLOCKS * THREADS zeroed words.
#define RACE(name)                                                                   \
  template <bool faulty> __device__ __forceinline__ void name##_body(int *, int *);  \
  KERNEL name(int *out, int *data) { name##_body<true>(out, data); }                 \
  KERNEL name##_repaired(int *out, int *data) { name##_body<false>(out, data); }     \
  template <bool faulty> __device__ __forceinline__ void name##_body(int *out, int *data)

template <bool faulty> __device__ __forceinline__ void add_to(int *sum, int value) {
  if (faulty) *sum += value;
  else atomicAdd(sum, value);
}

RACE(global_counter) { add_to<faulty>(out, 1); }
RACE(sum_per_block) { add_to<faulty>(out + blockIdx.x, data[threadIdx.x] + 1); }
RACE(leaders_share_a_sum) { if (threadIdx.x == 0) add_to<faulty>(out, 1); }
RACE(global_histogram) { add_to<faulty>(out + data[threadIdx.x], 1); }

RACE(shared_counter) {
  __shared__ int counter;
  if (threadIdx.x == 0) counter = 0;
  __syncthreads();
  add_to<faulty>(&counter, 1);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = counter;
}

RACE(shared_histogram) {
  __shared__ int bins[THREADS];
  bins[threadIdx.x] = 0;
  __syncthreads();
  add_to<faulty>(bins + data[threadIdx.x], 1);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = bins[0];
}

// The second warp is late, which makes a missing barrier show.
template <bool faulty> __device__ __forceinline__ void exchange(volatile int *words, int *out) {
  if (threadIdx.x >= 32) __nanosleep(20000);
  words[threadIdx.x] = OWN;
  if (!faulty) __syncthreads();
  if (words[THREADS - 1 - threadIdx.x] != OWN) atomicOr(out, 1);
}

RACE(shared_missing_barrier) {
  __shared__ int words[THREADS];
  words[threadIdx.x] = 0;
  __syncthreads();
  exchange<faulty>(words, out);
}

RACE(global_missing_barrier) { exchange<faulty>(data + blockIdx.x * THREADS, out); }

RACE(block_scope_counter) {
  if (faulty) atomicAdd_block(out, 1);
  else atomicAdd(out, 1);
}

RACE(block_scope_flag) {
  constexpr auto scope = faulty ? cuda::thread_scope_block : cuda::thread_scope_device;
  cuda::atomic_ref<int, scope> ready(data[0]);
  if (threadIdx.x) return;
  if (blockIdx.x == 0) {
    data[THREADS] = OWN;
    ready.store(1, cuda::memory_order_release);
    return;
  }
#pragma unroll 1
  for (int i = 0; i < TRIES; i++)
    if (ready.load(cuda::memory_order_acquire)) {
      if (data[THREADS] != OWN) atomicOr(out, 1);
      return;
    }
}

// Block 0 publishes a word, with `fence` between the word and the flag.
template <class Fence> __device__ __forceinline__ void hand_over(int *out, int *data, Fence fence) {
  volatile int *ready = data;
  if (threadIdx.x) return;
  if (blockIdx.x == 0) {
    data[THREADS] = OWN;
    fence();
    *ready = 1;
    return;
  }
#pragma unroll 1
  for (int i = 0; i < TRIES; i++)
    if (*ready) {
      __threadfence();
      if (data[THREADS] != OWN) atomicOr(out, 1);
      return;
    }
}

RACE(block_scope_fence) { hand_over(out, data, [] { faulty ? __threadfence_block() : __threadfence(); }); }
RACE(missing_fence) { hand_over(out, data, [] { if (!faulty) __threadfence(); }); }

void add_races(Cases &cases) {
  using Kernel = void (*)(int *, int *);
  auto add = [&](const char *name, Kernel racy, Kernel repaired, const char *space, int expected) {
    cases.push_back({name, "race", space, "-", "-", [=](bool faulty) {
      int *data = DEVICE.filled(BLOCKS * THREADS, 0);
      Kernel kernel = faulty ? racy : repaired;
      return attempt([&] { kernel<<<BLOCKS, THREADS>>>(results, data); }) || result() != expected;
    }});
  };
#define ADD(name, space, expected) add(#name, name, name##_repaired, space, expected)
  ADD(global_counter, "global", BLOCKS * THREADS);
  ADD(sum_per_block, "global", THREADS);
  ADD(leaders_share_a_sum, "global", BLOCKS);
  ADD(global_histogram, "global", BLOCKS * THREADS);
  ADD(shared_counter, "shared", THREADS);
  ADD(shared_histogram, "shared", THREADS);
  ADD(shared_missing_barrier, "shared", 0);
  ADD(global_missing_barrier, "global", 0);
  ADD(block_scope_counter, "global", BLOCKS * THREADS);
  ADD(block_scope_flag, "global", 0);
  ADD(block_scope_fence, "global", 0);
  ADD(missing_fence, "global", 0);
}
