// The idioms of signatures.cu with one small change each, and honest code that looks like them.
// These are bare instruction idioms with no host side. Prefixes are as in signatures.cu.
#define KERNEL extern "C" __global__ void
#define REPEAT(i, n) _Pragma("unroll 1") for (int i = 0; i < (n); i++)
#define UNROLL(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// ---- A fence loop with a decoy: an access that stays in place or goes unused ----

#define FENCE_LOOP(name, ...)                                                 \
  KERNEL name(int n, volatile int *cell, volatile int *other, int *out) {     \
    int sum = 0, at = 0;                                                      \
    REPEAT(i, n) { __VA_ARGS__; __threadfence(); }                            \
    *out = sum;                                                               \
  }

__device__ volatile int *pointer_in_memory;
__device__ __noinline__ void put(volatile int *to, int x) { *to = x; }

FENCE_LOOP(suspect_fence_same_store, *cell = 0)
FENCE_LOOP(suspect_fence_stores_its_counter, cell[threadIdx.x] = i)
FENCE_LOOP(suspect_fence_store_on_last_turn, if (i == n - 1) cell[i] = i)
FENCE_LOOP(suspect_fence_store_to_few_places, cell[i & 3] = i)
FENCE_LOOP(suspect_fence_store_to_either_place, *(i % 3 ? cell : other) = i)
FENCE_LOOP(suspect_fence_store_by_remainder, cell[i % 3] = 0)
FENCE_LOOP(suspect_fence_store_by_wrapping_counter, cell[at] = 0; if (++at == 3) at = 0)
FENCE_LOOP(suspect_fence_store_by_clamped_counter, cell[min(i, 1)] = 0)
FENCE_LOOP(suspect_fence_store_by_swapped_pointers, *cell = 0; auto was = cell; cell = other; other = was)
FENCE_LOOP(clean_fence_fills_a_ring_by_remainder, cell[i % 100] = i)
FENCE_LOOP(clean_fence_fills_a_ring_of_any_size, cell[at] = i; if (++at == n / 2) at = 0)
FENCE_LOOP(clean_fence_advances_slowly, cell[i / 1000] = i)
FENCE_LOOP(suspect_fence_store_through_memory, *pointer_in_memory = i)
FENCE_LOOP(suspect_fence_store_in_callee, put(cell, i))
FENCE_LOOP(suspect_fence_same_atomic, atomicAdd((int *)cell, i))
FENCE_LOOP(suspect_fence_unused_load, *cell)
FENCE_LOOP(suspect_fence_unused_moving_load, cell[i])
FENCE_LOOP(suspect_fence_unused_wide_load, ((volatile long long *)cell)[i])
FENCE_LOOP(suspect_fence_summed_load, sum += *cell)
FENCE_LOOP(suspect_fence_summed_atomic, sum += atomicExch((int *)cell, i))
FENCE_LOOP(clean_fence_draws_a_ticket, *cell = i; if (atomicInc((unsigned *)other, n) == n) *out = i)
FENCE_LOOP(clean_fence_publishes, cell[i] = i; __threadfence(); *other = i)
FENCE_LOOP(clean_fence_fills_a_ring, cell[i & 63] = i; __threadfence(); *other = i)
FENCE_LOOP(clean_fence_appends, cell[atomicAdd((int *)other, n)] = i)

KERNEL suspect_fence_same_store_unrolled(int n, volatile int *cell) {
#pragma unroll 16
  for (int i = 0; i < n; i++) { *cell = i; __threadfence(); }
}

KERNEL suspect_fence_bound_in_memory(int *n) { REPEAT(i, *n) __threadfence(); }

KERNEL suspect_fence_volatile_bound(volatile int *n) { REPEAT(i, *n) __threadfence(); }

KERNEL clean_fence_polls_a_few_times(int n, volatile int *flag) {
  REPEAT(i, n) { if (*flag) break; __threadfence(); }
}

KERNEL suspect_fence_timed(int n, long long *times) {
  REPEAT(i, n) {
    long long start = clock64();
    __threadfence();
    times[i] = clock64() - start;
  }
}

// ---- Other reads that go past L1, or wait for each other, between two clock reads ----

#define TIMED_LOOP(name, ...)                            \
  KERNEL name(int n, unsigned *p, long long *times) {    \
    __shared__ volatile __align__(16) unsigned sink[4];  \
    unsigned at = 0;                                     \
    REPEAT(i, n) {                                       \
      long long start = clock64();                       \
      __VA_ARGS__;                                       \
      sink[0] = at;                                      \
      times[i] = clock64() - start;                      \
    }                                                    \
  }
#define LOAD(how) asm volatile("ld.global." how ".u32 %0, [%1];" : "=r"(at) : "l"(p + i) : "memory")

TIMED_LOOP(suspect_timed_atomic, at = atomicAdd(p, n))
TIMED_LOOP(suspect_timed_compare_and_swap, at = atomicCAS(p + i, 1, 2))
TIMED_LOOP(suspect_timed_pointer_chase, at = p[at])
TIMED_LOOP(suspect_timed_chase_through_shared_memory, at = p[sink[0]])
TIMED_LOOP(suspect_timed_read_only_chase, REPEAT(k, n) at = __ldg(p + (at & 0xffff)))
TIMED_LOOP(suspect_timed_streaming_load, LOAD("cs"))
TIMED_LOOP(suspect_timed_uncached_load, LOAD("L1::no_allocate"))
TIMED_LOOP(suspect_timed_load_that_may_break, at = __ldcg(p); if (at == 77) break)
TIMED_LOOP(clean_timed_gather, at = p[p[i]])
TIMED_LOOP(clean_timed_counting, atomicAdd(p + i, 1))

KERNEL suspect_timed_slow_loads_counted(int n, const volatile unsigned *p, int *out) {
  __shared__ volatile unsigned sink;
  int slow = 0;
  REPEAT(i, n) {
    long long start = clock64();
    sink = *p;
    slow += clock64() - start > 300;
  }
  *out = slow;
}

KERNEL suspect_timed_without_a_loop(const volatile unsigned *p, unsigned *times) {
  UNROLL(i, 8) {
    unsigned start = clock();
    times[8] = *p;
    times[i] = clock() - start;
  }
}

#if __CUDA_ARCH__ >= 800
TIMED_LOOP(suspect_timed_async_copy,
           asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;"
                        ::"r"((unsigned)__cvta_generic_to_shared((void *)sink)), "l"(p) : "memory"))

// ---- More lines than one, dropped and loaded again ----

__device__ __forceinline__ void discard(const volatile int *p) {
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(p) : "memory");
}

KERNEL suspect_discard_from_list(int n, int lines, volatile int *const *list) {
  REPEAT(i, n) REPEAT(k, lines) {
    volatile int *line = list[k];
    discard(line);
    *line;
  }
}

KERNEL suspect_discard_few_lines_after_the_load(int n, const volatile int *p) {
  REPEAT(i, n) {
    p[32 * (i & 3)];
    discard(p + 32 * (i & 3));
  }
}

KERNEL suspect_discard_round_robin(int n, int lines, const volatile int *p) {
  REPEAT(i, n) {
    discard(p + 32 * (i % lines));
    p[32 * (i % lines)];
  }
}

KERNEL suspect_discard_all_then_load_all(int n, int lines, const volatile int *p) {
  REPEAT(i, n) {
    REPEAT(k, lines) discard(p + 32 * k);
    REPEAT(k, lines) p[32 * k];
  }
}

KERNEL suspect_discard_then_prefetch(int n, const int *p) {
  REPEAT(i, n) {
    discard(p);
    asm volatile("prefetch.global.L2 [%0];" ::"l"(p) : "memory");
  }
}

KERNEL suspect_discard_without_a_loop(const volatile int *p) {
  UNROLL(i, 8) {
    discard(p);
    *p;
  }
}

KERNEL clean_discard_pages_after_use(int n, const int *const *pages, int *out) {
  REPEAT(i, n) {
    const int *page = pages[i];
    out[i] = *page;
    discard(page);
  }
}
#endif
