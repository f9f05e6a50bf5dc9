// Variants of the idioms in signatures.cu, and ordinary code that comes close to them.
// These are bare instruction idioms with no host side. Prefixes are as in signatures.cu.
#define KERNEL extern "C" __global__ void
#define CALLEE __device__ __noinline__
#define ROLLED _Pragma("unroll 1")
#define REPEAT(i, n) ROLLED for (int i = 0; i < (n); i++)
#define FOUR(x) x; x; x; x

// ---- membar-loop: what changes nothing ----

KERNEL hit_fence_endless() {
  for (;;) __threadfence();
}

KERNEL hit_fence_irreducible(int n, int start) {
  int i = 0;
  if (start & 1) goto second;
first:
  __threadfence();
  i += 3;
second:
  __threadfence_system();
  i ^= start;
  if (++i < n) goto first;
}

KERNEL hit_fence_guarded(int n, unsigned pattern) {
  REPEAT(i, n) if (pattern >> (i & 31) & 1) __threadfence();
}

KERNEL hit_fence_with_sleep_and_barrier(int n) {
  REPEAT(i, n) {
    __threadfence();
    __nanosleep(100);
    __syncthreads();
  }
}

KERNEL hit_fence_with_stack(int n, int *out) {
  int counts[32] = {};
  REPEAT(i, n) {
    counts[i * n & 31]++;
    __threadfence();
  }
  *out = counts[n & 31];
}

KERNEL hit_fence_with_volatile_counter(int n) {
  ROLLED for (volatile int i = 0; i < n; i = i + 1) __threadfence();
}

__constant__ int weights[64];
KERNEL hit_fence_with_constants(int n, long long d, long long *out) {
  long long x = n;
  REPEAT(i, n) {
    x = (x << 20) / d;
#ifndef __CUDACC_DEBUG__  // which reads constants through a generic address, as it does global memory
    x += weights[i & 63];
#endif
    __threadfence();
  }
  *out = x;
}

CALLEE int innermost(int x) { __threadfence(); return x * 3; }
CALLEE int middle(int x) { return innermost(x + 1) ^ 5; }
CALLEE int outermost(int x) { return middle(x) + 7; }
KERNEL hit_fence_three_calls_down(int n, int *out) {
  int x = 0;
  REPEAT(i, n) x = outermost(x);
  *out = x;
}

CALLEE void whole_loop(int n) { REPEAT(i, n) __threadfence(); }
KERNEL hit_fence_loop_in_callee(int n, int *out) {
  REPEAT(i, n) {
    whole_loop(i);
    out[i] = i;
  }
}

CALLEE int descend(int n) {
  __threadfence();
  return n > 0 ? descend(n - 1) * n + descend(n - 2) : 1;
}
KERNEL hit_fence_by_recursion(int n, int *out) { *out = descend(n); }

KERNEL hit_fence_store_on_the_way_out(unsigned x, unsigned *out) {
  for (;;) {
    __threadfence();
    x = x * 1664525 + 1013904223;
    if (x < 1000) {
      *out = x;
      return;
    }
  }
}

KERNEL hit_fence_loops_share_a_header(int n, int *out) {
  int i = 0;
  do {
    ROLLED do __threadfence(); while (clock() & 0x1000);
    out[i] = i;
  } while (++i < n);
}

KERNEL hit_fence_in_switch(int n, int *out) {
  int x = 1;
  REPEAT(i, n) switch (x & 7) {
    case 0: x += i; break;
    case 1: x ^= 77; break;
    case 2: __threadfence(); x++; break;
    case 3: x *= 5; break;
    case 4: x = __brev(x); break;
    case 5: x -= n; break;
    default: x >>= 1;
  }
  *out = x;
}

// ---- membar-loop: in doubt ----

KERNEL suspect_fence_with_shared_memory(int n, int *out) {
  __shared__ volatile int cells[64];
  REPEAT(i, n) {
    cells[threadIdx.x] = cells[threadIdx.x ^ 1] + i;
    __threadfence();
  }
  *out = cells[0];
}

KERNEL suspect_fence_polls_shared_memory() {
  __shared__ volatile int stop;
  if (threadIdx.x == 32) stop = 1;
  while (!stop) __threadfence();
}

KERNEL suspect_fence_guarded_by_plain_load(const int *bits, int n) {
  REPEAT(i, n) if (bits[i]) __threadfence();
}

KERNEL suspect_fence_eight_in_a_row(int *out) {
  out[0] = 1;
  FOUR(__threadfence());
  FOUR(__threadfence_system());
  out[1] = 2;
}

KERNEL suspect_fence_eight_beside_a_store(int n, int *out) {
  REPEAT(i, n) {
    FOUR(__threadfence());
    FOUR(__threadfence());
    out[i] = i;
  }
}

KERNEL suspect_fence_with_unknown_call(int n, void (*call)(int)) {
  REPEAT(i, n) {
    __threadfence();
    call(i);
  }
}

// ---- membar-loop: fences with work to do ----

KERNEL clean_seven_fences(int *out) {
  FOUR(__threadfence());
  __threadfence(); __threadfence(); __threadfence();
  *out = 1;
  FOUR(__threadfence());
}

KERNEL clean_fence_store_in_inner_loop(int n, int *out) {
  REPEAT(i, n) {
    __threadfence();
    REPEAT(j, i) out[j] = i;
  }
}

CALLEE void put(int *to, int x) { *to = x; }
CALLEE void put_next(int *to, int x) { put(to + 1, x + 1); put(to + 5, x); }
KERNEL clean_fence_store_in_callee(int n, int *out) {
  REPEAT(i, n) {
    __threadfence();
    put_next(out + 8 * i, i);
  }
}

KERNEL clean_fence_guarded_store(int n, int *out) {
  REPEAT(i, n) {
    __threadfence();
    if (i % 5 == threadIdx.x) out[i] = i;
  }
}

KERNEL clean_fence_with_strong_load(const volatile int *in, int n, int *out) {
  int sum = 0;
  REPEAT(i, n) {
    __threadfence();
    sum += in[i];
  }
  *out = sum;
}

KERNEL clean_fence_with_atomic(int n, int *counters) {
  REPEAT(i, n) {
    __threadfence();
    atomicAdd(counters + i, i);
  }
}

CALLEE bool is_set(const int *flag) { return *flag != 0; }
KERNEL clean_fence_polls_in_callee(const int *flag) {
  while (!is_set(flag)) __threadfence();
}

KERNEL clean_fence_polls_through_branch(const int *flags, int *out) {
  int seen = 0;
  ROLLED while (seen < 4) {
    __threadfence();
    if (flags[0]) { __nanosleep(10); seen++; }
  }
  *out = seen;
}

KERNEL clean_fence_on_the_way_out(unsigned x) {
  for (;;) {
    x = x * 1664525 + 1013904223;
    if (x < 1000) {
      __threadfence();
      return;
    }
  }
}

// ---- timed-load ----

KERNEL hit_timed_successive_turns(const volatile int *p, int n, unsigned *out) {
  unsigned before = clock();
  REPEAT(i, n) {
    out[n] = *p;
    unsigned now = clock();
    out[i] = now - before;
    before = now;
  }
}

KERNEL hit_timed_unrolled_sum(const int *p, int n, long long *out) {
  long long total = 0;
  int at = 0;
#pragma unroll 4
  for (int i = 0; i < n; i++) {
    long long start = clock64();
    at = __ldcg(p + at);
    total += clock64() - start;
  }
  out[0] = total + at;
}

KERNEL hit_timed_into_shared_histogram(const volatile int *p, int n, int *out) {
  __shared__ int bins[64];
  REPEAT(i, n) {
    unsigned start = clock();
    *p;
    bins[min((unsigned(clock()) - start) / 24, 63u)]++;
  }
  *out = bins[n & 63];
}

KERNEL hit_timed_batch(const volatile int *p, int n, float *out) {
  REPEAT(i, n) {
    long long start = clock64();
    REPEAT(j, n) p[j];
    out[i] = float(clock64() - start) / n;
  }
}

KERNEL hit_timed_sum_compared_later(const volatile int *p, int n, unsigned limit, bool *out) {
  unsigned total = 0;
  REPEAT(i, n) {
    unsigned start = clock();
    *p;
    total += clock() - start;
  }
  *out = total > limit;
}

__device__ __forceinline__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
CALLEE unsigned time_one(const volatile int *p) {
  auto start = nanoseconds();
  *p;
  return nanoseconds() - start;
}
KERNEL hit_timed_in_callee(const volatile int *p, int n, unsigned *out) {
  unsigned least = ~0u;
  REPEAT(i, n) least = min(least, time_one(p + i));
  *out = least;
}

KERNEL suspect_timed_raw_readings(const volatile int *p, int n, long long *out) {
  REPEAT(i, n) {
    out[2 * i] = clock64();
    *p;
    out[2 * i + 1] = clock64();
  }
}

KERNEL suspect_timed_since_start(const volatile int *p, int n, unsigned *out) {
  unsigned start = clock();
  REPEAT(i, n) {
    *p;
    out[i] = clock() - start;
  }
}

KERNEL suspect_timed_outcome_logged(const volatile int *p, int n, unsigned limit, bool *out) {
  REPEAT(i, n) {
    unsigned start = clock();
    *p;
    out[i] = unsigned(clock()) - start > limit;
  }
}

KERNEL clean_timed_wait(const volatile int *flags, int n, long long *out) {
  REPEAT(i, n) {
    long long start = clock64();
    while (!flags[i]) {}
    out[i] = clock64() - start;
  }
}

KERNEL clean_timed_out_by_one_load(const volatile int *p, int n, long long limit, int *out) {
  REPEAT(i, n) {
    long long start = clock64();
    out[i] = p[i];
    if (clock64() - start > limit) break;
  }
}

KERNEL clean_timed_out_by_total(const volatile int *p, int n, long long limit, int *out) {
  long long spent = 0;
  ROLLED for (int i = 0; i < n && spent < limit; i++) {
    long long start = clock64();
    out[i] = p[i];
    spent += clock64() - start;
  }
}

KERNEL clean_timed_plain_load(const int *p, int n, long long *out) {
  REPEAT(i, n) {
    long long start = clock64();
    out[n] = p[i];
    out[i] = clock64() - start;
  }
}

KERNEL clean_timed_load_outside_the_clocks(const volatile int *p, int n, long long *out) {
  long long total = 0;
#pragma unroll 2
  for (int i = 0; i < n; i++) {
    out[i] = p[i];
    long long start = clock64();
    __nanosleep(10);
    total += clock64() - start;
  }
  out[n] = total;
}

KERNEL clean_timed_stamp_now_and_then(const volatile int *p, int n, long long *out) {
  REPEAT(i, n) {
    REPEAT(j, i) out[j] = p[j];
    if (out[n]) REPEAT(j, i) out[j] = clock64();
  }
}

KERNEL clean_timed_whole_loop(const volatile int *p, int n, long long *out) {
  long long start = clock64();
  REPEAT(i, n) out[i] = p[i];
  out[n] = clock64() - start;
}

// ---- discard-reload ----

__device__ __forceinline__ void discard(const volatile int *p) {
#if __CUDA_ARCH__ >= 800
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(p) : "memory");
#endif
}

#if __CUDA_ARCH__ >= 800
KERNEL hit_discard_own_line(const int *p, int n, int *out) {
  int sum = 0;
  REPEAT(i, n) {
    sum += p[32 * threadIdx.x + 3];
    discard(p + 32 * threadIdx.x);
  }
  *out = sum;
}

KERNEL hit_discard_any_word_of_the_line(const volatile int *p, int n, int *out) {
  REPEAT(i, n) {
    discard(p);
    out[i] = p[i & 31];
  }
}

KERNEL hit_discard_each_line_in_turn(const volatile int *p, int n) {
  REPEAT(line, n) REPEAT(i, n) {
    discard(p + 32 * line);
    p[32 * line];
  }
}

CALLEE void drop(const volatile int *p) { discard(p); }
KERNEL hit_discard_in_callee(const volatile int *p, int n) {
  REPEAT(i, n) {
    drop(p);
    *p;
  }
}

__device__ const volatile int *line_in_memory;
KERNEL hit_discard_pointer_in_memory(int n) {
  REPEAT(i, n) {
    discard(line_in_memory);
    *line_in_memory;
  }
}
#endif

KERNEL clean_discard_behind_the_load(const volatile int *p, int n) {
  REPEAT(i, n) {
    p[32 * i];
    discard(p + 32 * i);
  }
}

KERNEL clean_discard_another_line(const volatile int *p, const volatile int *q, int n) {
  REPEAT(i, n) {
    discard(p);
    p[32];
    *q;
  }
}

KERNEL clean_discard_once(const volatile int *p, int n) {
  discard(p);
  REPEAT(i, n) *p;
}
