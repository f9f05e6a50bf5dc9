// Races for `check --races`. Each case is two kernels, NAME and NAME_repaired, and says what a report
// is to find lacking. A case that is CORRECT has only the second.
//
// A launch has BLOCKS blocks of THREADS threads. `out` and `g` are 4,096 zeros each. `keys` is a
// permutation of 0 to 255 that keeps each block's numbers together, and then the same again but for one
// repeat in each block. Every wait gives up after TRIES turns, so no kernel can hang.
#include <cuda/atomic>

constexpr int BLOCKS = 4, THREADS = 64, TRIES = 1 << 20;

#define PARAMETERS int *out, int *g, const int *keys
#define BODY(name) template <bool racy> __device__ __forceinline__ void name##_body(PARAMETERS)
#define KERNEL(symbol, name, racy) \
  extern "C" __global__ void symbol(PARAMETERS) { name##_body<racy>(out, g, keys); } LISTED(symbol)
#define CORRECT(name) BODY(name); KERNEL(name##_repaired, name, false) BODY(name)
#define RACE(name, lack) BODY(name); KERNEL(name, name, true) CORRECT(name)
#ifndef LISTED
#define LISTED(kernel)
#endif

#define T int(threadIdx.x)
#define B int(blockIdx.x)
#define I (B * THREADS + T)
#define BARRIER if (!racy) __syncthreads()
#define HELPER __device__ __forceinline__

using cuda::memory_order_acquire, cuda::memory_order_relaxed, cuda::memory_order_release;
template <bool is_narrow> using Atomic = cuda::atomic_ref<int, is_narrow ? cuda::thread_scope_block : cuda::thread_scope_device>;

template <class Test> HELPER bool wait_until(Test test) {
#pragma unroll 1
  for (int i = 0; i < TRIES; i++)
    if (test()) return true;
  return false;
}

template <bool racy, class Word> HELPER void add(Word *sum, Word value) {
  if (racy) *sum += value;
  else atomicAdd(sum, value);
}

// ---- Barriers of a block ----

RACE(shared_read_after_write, barrier) { __shared__ int s[THREADS]; s[T] = I; BARRIER; out[I] = s[T ^ 32]; }
RACE(global_read_after_write, barrier) { g[I] = I; BARRIER; out[I] = g[I ^ 32]; }

RACE(shared_write_after_read, barrier) {
  __shared__ int s[THREADS];
  s[T] = I;
  __syncthreads();
  out[I] = s[T ^ 32];
  BARRIER;
  s[T] = -I;
  __syncthreads();
  g[I] = s[T ^ 1];
}

RACE(shared_write_after_write, barrier) {
  __shared__ int s[THREADS];
  s[T] = I;
  BARRIER;
  s[T ^ 32] = I;
  __syncthreads();
  out[I] = s[T];
}

RACE(broadcast, barrier) { __shared__ int s; if (T == 0) s = keys[B]; BARRIER; if (T >= 32) out[I] = s; }

RACE(tiles_reused, barrier) {
  __shared__ int tile[THREADS];
  int sum = 0;
#pragma unroll 1
  for (int round = 0; round < 3; round++) {
    tile[T] = keys[T];
    __syncthreads();
    sum += tile[T ^ 32];
    BARRIER;
  }
  out[I] = sum;
}

RACE(tree_reduction, barrier) {
  __shared__ int s[THREADS];
  s[T] = keys[I];
  BARRIER;
  for (int step = 32; step > 0; step /= 2) {
    if (T < step) s[T] += s[T + step];
    __syncthreads();
  }
  if (T == 0) out[B] = s[0];
}

RACE(fence_for_barrier, barrier) {
  __shared__ int s[THREADS];
  s[T] = I;
  racy ? __threadfence_block() : __syncthreads();
  out[I] = s[T ^ 32];
}

RACE(warp_sync_for_barrier, barrier) {
  __shared__ int s[THREADS];
  s[T] = I;
  racy ? __syncwarp() : __syncthreads();
  out[I] = s[T ^ 32];
}

RACE(counter_not_yet_cleared, barrier) {
  __shared__ int count;
  if (T == 0) count = 0;
  BARRIER;
  if (T >= 32) atomicAdd(&count, keys[I]);
  __syncthreads();
  out[I] = count;
}

RACE(sum_read_early, barrier) { atomicAdd(g + B, keys[I]); BARRIER; if (T == 0) out[B] = g[B]; }

RACE(bytes_overlap, barrier) {
  __shared__ unsigned char s[THREADS];
  s[T] = I;
  BARRIER;
  out[I] = s[T ^ 33];
}

RACE(vector_overlaps_word, barrier) {
  __shared__ int4 s[THREADS];
  s[T] = {I, 1, 2, 3};
  BARRIER;
  out[I] = ((int *)s)[4 * (T ^ 32) + keys[I] % 4];
}

RACE(generic_pointer, barrier) {
  __shared__ int s[THREADS];
  int *words = keys[B] >= 0 ? s : g;
  words[T] = I;
  BARRIER;
  out[I] = words[T ^ 32];
}

__device__ __noinline__ void store_apart(int *word, int value) { *word = value; }
RACE(in_a_called_function, barrier) { store_apart(g + I, I); BARRIER; out[I] = g[I ^ 32]; }

RACE(named_barrier_for_one_warp, barrier) {
  __shared__ int s[THREADS];
  s[T] = I;
  asm volatile("bar.sync %0, %1;" ::"r"(racy ? 1 + T / 32 : 1), "n"(racy ? 32 : 64) : "memory");
  out[I] = s[T ^ 32];
}

RACE(write_after_arrival, barrier) {
  __shared__ int s[32];
  if (T < 32) {
    if (!racy) s[T] = I;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    if (racy) s[T] = I;
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[I] = s[T - 32];
  }
}

RACE(exit_before_barrier, arrival-before-exit) {
  __shared__ int s[THREADS];
  s[T] = I;
  BARRIER;
  if (T >= 32) return;
  __syncthreads();
  out[I] = s[T + 32];
}

RACE(barrier_in_a_branch, divergent-barrier) {
  if (!racy || T < 32) __syncthreads();
  out[I] = keys[I];
}

RACE(barrier_in_an_uneven_loop, divergent-barrier) {
#pragma unroll 1
  for (int i = T; i < (racy ? 96 : 128); i += THREADS) {
    __syncthreads();
    out[2 * B * THREADS + i] = i;
  }
}

// ---- Within a warp ----

RACE(shared_in_a_warp, warp-sync) { __shared__ int s[THREADS]; s[T] = I; if (!racy) __syncwarp(); out[I] = s[T ^ 1]; }
RACE(global_in_a_warp, warp-sync) { g[I] = I; if (!racy) __syncwarp(); out[I] = g[I ^ 1]; }
RACE(one_store_of_many_values, warp-sync) { if (T < 32 && (racy || T == 0)) g[B] = I; }

RACE(warp_reduction, warp-sync) {
  __shared__ int memory[THREADS];
  volatile int *s = memory;
  s[T] = keys[I];
  __syncthreads();
  if (T >= 32) return;
  for (int step = 16; step > 0; step /= 2) {
    int sum = s[T] + s[T + step];
    if (!racy) __syncwarp();
    s[T] = sum;
    __syncwarp();
  }
  if (T == 0) out[B] = s[0];
}

RACE(half_a_warp_synchronized, warp-sync) {
  __shared__ int s[THREADS];
  s[T] = I;
  if (!racy) __syncwarp();
  if (T % 32 >= 16) return;
  __syncwarp(0xffff);
  out[I] = s[T + 16];
}

RACE(branches_of_a_warp, warp-sync) {
  __shared__ int s[THREADS];
  if (T % 2) {
    s[T] = keys[I];
    if (!racy) __syncwarp();
  } else {
    if (!racy) __syncwarp();
    out[I] = s[T + 1];
  }
}

// ---- Atomics and their scopes ----

RACE(counter_of_a_grid, grid-sync) { if (T == 0) add<racy>(g, 1); }
RACE(barrier_for_a_grid, grid-sync) { g[I] = I; __syncthreads(); out[I] = g[I ^ (racy ? THREADS : 32)]; }
RACE(cleared_by_one_block, grid-sync) { if (T == 0 && B == 0) g[!racy] = 0; if (T == 0) atomicAdd(g, 1); }
RACE(plain_read_of_a_counter, grid-sync) { if (T == 0) B ? atomicAdd(g, 1) : *out = racy ? *g : +*(volatile int *)g; }
RACE(block_scope_counter, access-scope) { racy ? atomicAdd_block(g, 1) : atomicAdd(g, 1); }
RACE(mixed_scopes, access-scope) { racy && B == 0 ? atomicMax_block(g, I) : atomicMax(g, I); }
RACE(block_scope_store, access-scope) { if (T == 0) Atomic<racy>(*g).store(B, memory_order_relaxed); }

template <bool racy, class Word> HELPER void count_in_shared(int *out, int bin) {
  __shared__ Word bins[THREADS];
  bins[T] = 0;
  __syncthreads();
  add<racy>(bins + bin, Word(I));
  __syncthreads();
  out[I] = bins[T];
}

RACE(shared_histogram, barrier) { count_in_shared<racy, int>(out, T % 32); }
RACE(shared_float_histogram, barrier) { count_in_shared<racy, float>(out, T % 32); }

// ---- Races that depend on the data: a twin is the same code ----

#define KEY keys[I + (racy ? BLOCKS * THREADS : 0)]

RACE(scatter, barrier) { g[KEY] = I; }
RACE(scatter_bytes, barrier) { ((unsigned char *)g)[KEY] = I; }
RACE(update_by_key, barrier) { g[KEY] += I; }
RACE(scatter_across_blocks, grid-sync) { g[racy && I == 0 ? keys[THREADS] : keys[I]] = I; }
RACE(scatter_in_shared, barrier) { __shared__ int s[THREADS]; s[KEY % THREADS] = I; __syncthreads(); out[I] = s[T]; }

RACE(parent_read_while_written, barrier) {
  int key = KEY;
  if (key == keys[I]) g[key] = I;
  else out[I] = g[key];
}

// ---- Flags and fences ----

enum Fence { NONE, NARROW, WIDE };
template <Fence scope> HELPER void fence() { scope == WIDE ? __threadfence() : scope == NARROW ? __threadfence_block() : void(); }

// Thread `from` hands a word to thread `to`.
template <Fence before, Fence after> HELPER void hand_over(int *out, int *word, volatile int *flag, int from, int to) {
  if (I == from) {
    *word = gridDim.x;
    fence<before>();
    *flag = 1;
  } else if (I == to && wait_until([&] { return *flag; })) {
    fence<after>();
    *out = *word;
  }
}

RACE(no_fence_before_flag, release) { hand_over<racy ? NONE : WIDE, WIDE>(out, g + 64, g, 0, THREADS); }
RACE(no_fence_after_flag, acquire) { hand_over<WIDE, racy ? NONE : WIDE>(out, g + 64, g, 0, THREADS); }
RACE(narrow_fence_before_flag, fence-scope) { hand_over<racy ? NARROW : WIDE, WIDE>(out, g + 64, g, 0, THREADS); }
RACE(narrow_fence_after_flag, fence-scope) { hand_over<WIDE, racy ? NARROW : WIDE>(out, g + 64, g, 0, THREADS); }
RACE(no_fence_within_a_block, barrier) { hand_over<racy ? NONE : NARROW, NARROW>(out, g + 64, g, 0, 32); }

RACE(flag_in_shared, barrier) {
  __shared__ int word, flag;
  if (T == 0) flag = 0;
  __syncthreads();
  hand_over<racy ? NONE : NARROW, NARROW>(out, &word, &flag, 0, 32);
}

template <bool is_narrow> HELPER void publish(int *out, int *word, int &flag, int to, cuda::memory_order stores, cuda::memory_order loads) {
  if (I == 0) {
    *word = gridDim.x;
    Atomic<is_narrow>(flag).store(1, stores);
  } else if (I == to && wait_until([&] { return Atomic<is_narrow>(flag).load(loads); })) {
    *out = *word;
  }
}

RACE(relaxed_store, release) { publish<false>(out, g + 64, *g, THREADS, racy ? memory_order_relaxed : memory_order_release, memory_order_acquire); }
RACE(relaxed_load, acquire) { publish<false>(out, g + 64, *g, THREADS, memory_order_release, racy ? memory_order_relaxed : memory_order_acquire); }
RACE(block_scope_release, fence-scope) { publish<racy>(out, g + 64, *g, THREADS, memory_order_release, memory_order_acquire); }

RACE(relaxed_load_in_shared, acquire) {
  __shared__ int word, flag;
  if (T == 0) flag = 0;
  __syncthreads();
  publish<true>(out, &word, flag, 32, memory_order_release, racy ? memory_order_relaxed : memory_order_acquire);
}

RACE(write_after_release, release) {
  if (I == 0) {
    if (!racy) g[64] = 7;
    Atomic<false>(*g).store(1, memory_order_release);
    if (racy) g[64] = 7;
  } else if (I == THREADS && wait_until([&] { return Atomic<false>(*g).load(memory_order_acquire); })) {
    *out = g[64];
  }
}

RACE(flag_for_a_whole_block, release) {
  if (B == 0) {
    g[64 + T] = T;
    BARRIER;
    if (T == 0) Atomic<false>(*g).store(1, memory_order_release);
  } else if (I == THREADS && wait_until([&] { return Atomic<false>(*g).load(memory_order_acquire); })) {
    *out = g[64 + 63];
  }
}

RACE(last_block_sums, grid-sync) {
  __shared__ bool is_last;
  if (T == 0) {
    g[64 + B] = B;
    if (!racy) __threadfence();
    is_last = atomicInc((unsigned *)g, BLOCKS) == BLOCKS - 1;
  }
  __syncthreads();
  if (is_last && T < BLOCKS) out[T] = g[64 + T];
}

RACE(grid_barrier, release) {
  g[64 + I] = I;
  __syncthreads();
  bool has_opened = true;
  if (T == 0) {
    if (!racy) __threadfence();
    atomicAdd(g, 1);
    has_opened = wait_until([&] { return Atomic<false>(*g).load(memory_order_acquire) == BLOCKS; });
  }
  if (__syncthreads_and(has_opened)) out[I] = g[64 + (I ^ THREADS)];
}

// ---- Locks ----

template <Fence after_locking, Fence before_unlocking, bool is_narrow = false> HELPER void count_under(int *lock, int *count) {
  wait_until([&] {
    if (is_narrow ? atomicCAS_block(lock, 0, 1) : atomicCAS(lock, 0, 1)) return false;
    fence<after_locking>();
    ++*count;
    fence<before_unlocking>();
    is_narrow ? atomicExch_block(lock, 0) : atomicExch(lock, 0);
    return true;
  });
}

RACE(lock_without_release, release) { if (T == 0) count_under<WIDE, racy ? NONE : WIDE>(g, g + 64); }
RACE(lock_without_acquire, acquire) { if (T == 0) count_under<racy ? NONE : WIDE, WIDE>(g, g + 64); }
RACE(lock_with_narrow_fences, fence-scope) { if (T == 0) count_under<racy ? NARROW : WIDE, racy ? NARROW : WIDE>(g, g + 64); }
RACE(lock_of_narrow_scope, access-scope) { if (T == 0) count_under<WIDE, WIDE, racy>(g, g + 64); }
RACE(two_locks_for_one_word, release) { if (T == 0) count_under<WIDE, WIDE>(g + (racy ? B : 0), g + 64); }
RACE(lock_skipped, release) { if (T == 0) racy && B == 0 ? void(g[64] = 9) : count_under<WIDE, WIDE>(g, g + 64); }
RACE(lock_for_each_lane, warp-sync) { if (I < 8) count_under<racy ? NONE : NARROW, racy ? NONE : NARROW>(g, g + 64); }

RACE(lock_in_shared, barrier) {
  __shared__ int lock, count;
  if (T == 0) lock = count = 0;
  __syncthreads();
  if (T % 32 == 0) count_under<racy ? NONE : NARROW, racy ? NONE : NARROW>(&lock, &count);
  __syncthreads();
  out[I] = count;
}

// ---- Mbarriers and asynchronous copies ----

#if !defined __CUDA_ARCH__ || __CUDA_ARCH__ >= 800
HELPER unsigned offset_of(const void *shared) { return __cvta_generic_to_shared(shared); }

struct Mbarrier {
  unsigned long long bits;

  HELPER void set_up(int count) {
    if (T == 0) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(offset_of(this)), "r"(count) : "memory");
    __syncthreads();
  }

  HELPER void arrive() { asm volatile("{ .reg .b64 t; mbarrier.arrive.shared.b64 t, [%0]; }" ::"r"(offset_of(this)) : "memory"); }
  HELPER void arrive_when_copied() { asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(offset_of(this)) : "memory"); }

  HELPER bool wait() {
    return wait_until([&] {
      int has_ended;
      asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }" : "=r"(has_ended) : "r"(offset_of(this)) : "memory");
      return has_ended;
    });
  }
};

HELPER void copy_word(int *to, const int *from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(offset_of(to)), "l"(from) : "memory");
}

template <int left> HELPER void await_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(left) : "memory"); }

RACE(mbarrier_not_awaited, barrier) {
  __shared__ Mbarrier barrier;
  __shared__ int s[THREADS];
  barrier.set_up(THREADS);
  s[T] = I;
  barrier.arrive();
  if (racy || barrier.wait()) out[I] = s[T ^ 32];
  __syncthreads();
  if (T == 0) asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(offset_of(&barrier)) : "memory");
}

RACE(write_after_mbarrier, barrier) {
  __shared__ Mbarrier barrier;
  __shared__ int s[THREADS];
  barrier.set_up(THREADS);
  if (!racy) s[T] = I;
  barrier.arrive();
  if (racy) s[T] = I;
  if (barrier.wait()) out[I] = s[T ^ 32];
}

RACE(copy_not_awaited, copy-wait) {
  __shared__ int s[THREADS];
  copy_word(s + T, keys + I);
  if (!racy) await_copies<0>();
  __syncthreads();
  out[I] = s[T ^ 32];
  await_copies<0>();
}

RACE(latest_copy_not_awaited, copy-wait) {
  __shared__ int s[2][THREADS];
  copy_word(s[0] + T, keys + I);
  copy_word(s[1] + T, keys + T);
  await_copies<1>();
  out[I] = s[racy][T];
  await_copies<0>();
}

RACE(copy_not_tied_to_mbarrier, copy-wait) {
  __shared__ Mbarrier barrier;
  __shared__ int s[THREADS];
  barrier.set_up(THREADS);
  copy_word(s + T, keys + I);
  racy ? barrier.arrive() : barrier.arrive_when_copied();
  if (barrier.wait()) out[I] = s[T ^ 32];
  await_copies<0>();
}
#endif

// ---- Correct idioms that look like races ----

CORRECT(same_value_writes) { if (keys[I] % 2) *g = 1; }
CORRECT(same_value_read_back) { __shared__ volatile int s; s = B; out[I] = s; }
CORRECT(early_return) { __shared__ int s[THREADS]; if (keys[I] < 0 || T >= 40) return; s[T] = I; __syncthreads(); out[I] = s[39 - T]; }
CORRECT(neighbouring_halves) { ((short *)g)[I] = I; }

CORRECT(compare_and_swap_loop) {
  int old = *g, guess;
  if (T < 2) wait_until([&] { return guess = old, old = atomicCAS(g, guess, 3 * guess + 1), old == guess; });
}

CORRECT(one_lane_counts_for_its_warp) {
  g[64 + I] = I;
  if (Atomic<false>(*g).fetch_add(1, cuda::memory_order_acq_rel) == BLOCKS * THREADS - 32)
    for (int i = 0; i < BLOCKS * THREADS; i++) *out += g[64 + i];
}

CORRECT(one_lane_acquires_for_its_warp) {
  if (I == 0) {
    g[64] = gridDim.x;
    Atomic<false>(*g).store(1, memory_order_release);
  } else if (B == 1) {
    bool is_set = T % 32 == 0 && wait_until([&] { return Atomic<false>(*g).load(memory_order_acquire); });
    if (__shfl_sync(~0, is_set, 0)) out[I] = g[64];
  }
}

CORRECT(fence_then_barrier_then_flag) {
  if (B == 0) {
    g[64 + T] = T;
    __threadfence();
    __syncthreads();
    if (T == 0) atomicExch(g, 1);
  } else if (wait_until([&] { return atomicAdd(g, 0); })) {
    __threadfence();
    out[I] = g[64 + T];
  }
}

CORRECT(object_reused) {
  for (int round = 0; round < 2 && T == 0; round++) {
    int *object = (int *)malloc(8);
    object[round] = I;
    out[I] += *(volatile int *)(object + round);
    free(object);
  }
}

CORRECT(chain_of_blocks) {
  if (T == 0 && wait_until([&] { return Atomic<false>(*g).load(memory_order_acquire) == B; })) {
    g[64 + B] = g[64] + 1;
    Atomic<false>(*g).store(B + 1, memory_order_release);
  }
}
