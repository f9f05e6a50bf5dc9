// Variants of the vectors in memory_model.cu. Prefixes are as in signatures.cu.
#define KERNEL extern "C" __global__ void
#define ROLLED _Pragma("unroll 1")

// ---- lost-update ----

__device__ long long total;
KERNEL hit_update_device_variable(const int *x) { total += x[threadIdx.x]; }

KERNEL hit_update_volatile_in_loop(volatile int *counts, int n) {
  ROLLED for (int i = 0; i < n; i++) counts[i] = counts[i] + 1;
}

KERNEL hit_update_in_first_block(int *counter) {
  if (blockIdx.x == 0) *counter *= 3;
}

KERNEL hit_update_through_index(const int *index, float *x) { x[index[blockIdx.x]] += 1; }

__device__ __noinline__ void bump(int *counter) { *counter += 1; }
KERNEL hit_update_in_callee(int *counter) { bump(counter); }

KERNEL hit_update_after_unlock(int *lock, int *counter) {
  while (atomicCAS(lock, 0, 1)) {}
  atomicExch(lock, 0);
  *counter += 1;
}

KERNEL suspect_update_by_leaders_in_two_dimensions(int *counter) {
  if (threadIdx.x == 0 && threadIdx.y == 0) *counter += 1;
}

KERNEL suspect_update_after_reduction(const float *x, float *sum) {
  __shared__ float part[64];
  part[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
  __syncthreads();
  ROLLED for (int step = 32; step; step /= 2) {
    if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step];
    __syncthreads();
  }
  if (threadIdx.x == 0) *sum += part[0];
}

KERNEL suspect_update_by_some_threads(const float *x, int n, float *sum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) *sum += x[i];
}

KERNEL hit_update_across_a_barrier(const int *x, int *sums) {
  int old = sums[blockIdx.x];
  __syncthreads();
  sums[blockIdx.x] = old + x[threadIdx.x];
}

KERNEL hit_update_by_toggling(int *flags, int mask) { *flags ^= mask; }

KERNEL hit_update_by_toggling_two_bits(int *flags) { *flags ^= 0xc0; }

KERNEL hit_update_with_own_maximum(const int *x, int *most) { *most = max(*most, x[threadIdx.x]); }

KERNEL suspect_update_in_step_by_each_block(int *counter) {
  int old = *counter;
  __syncthreads();
  *counter = old + 1;
}

KERNEL clean_same_value_after_a_barrier(float *x, float scale) {
  __shared__ float pivot;
  if (threadIdx.x == 0) pivot = x[0];
  __syncthreads();
  float old = pivot;
  __syncthreads();
  pivot = old * scale;
  __syncthreads();
  x[threadIdx.x] *= pivot;
}

KERNEL clean_same_value_by_clamping(float *x, float least) { *x = fabsf(*x) < least ? least : *x; }

KERNEL clean_same_value_by_setting_a_bit(int *flags) { *flags |= 4; }

KERNEL clean_same_value_by_logical_or(bool *x, bool c) { *x = *x || c; }

KERNEL clean_same_value_by_logical_and(bool *x, bool c) { *x = *x && c; }

KERNEL clean_same_value_by_clearing_bits(int *flags, int mask) { *flags &= ~mask; }

KERNEL clean_same_value_by_setting_a_field(int *flags, int field) { *flags = *flags & ~15 | field; }

KERNEL clean_leader_updates_own_block(int *counts) {
  if (threadIdx.x == 0) counts[blockIdx.x] += 1;
}

KERNEL clean_leader_updates_in_callee(int *counts) {
  if (threadIdx.x == 5) bump(counts + blockIdx.x);
}

KERNEL clean_first_thread_of_grid(int *counter) {
  if (threadIdx.x == 0 && blockIdx.x == 0) *counter += 1;
}

KERNEL clean_first_global_index(int *counter) {
  if (blockIdx.x * blockDim.x + threadIdx.x == 0) *counter += 1;
}

KERNEL clean_threads_take_turns(int *out) {
  __shared__ int sum;
  ROLLED for (int turn = 0; turn < blockDim.x; turn++) {
    if (threadIdx.x == turn) sum += turn;
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

KERNEL clean_address_chosen_by_branch(int *a, int *b) {
  int *mine = a;
  if (threadIdx.x & 1) { __nanosleep(1); mine = b; }
  *mine += 1;
}

KERNEL clean_slot_from_atomic(int *next, int *slots) { slots[atomicAdd(next, 1)] += 1; }

KERNEL clean_another_address(int *x) { x[1] = x[0] + 1; }

KERNEL clean_leader_under_lock(int *lock, int *counter, int *visits) {
  if (threadIdx.x == 0) while (atomicExch(lock, 1)) {}
  __syncthreads();
  atomicAdd(visits, 1);
  if (threadIdx.x == 0) {
    *counter += 1;
    __threadfence();
    atomicExch(lock, 0);
  }
}

KERNEL clean_last_block_updates(unsigned *tickets, int *counter) {
  if (threadIdx.x == 0 && atomicInc(tickets, gridDim.x) == gridDim.x - 1) *counter += 1;
}

// ---- narrow-scope ----

KERNEL suspect_scope_lock_of_block_scope(int *lock) {
  while (atomicCAS_block(lock, 0, 1)) {}
}

KERNEL suspect_scope_fence_of_block_scope(int *data, volatile int *ready) {
  data[blockIdx.x * blockDim.x + threadIdx.x] = 1;
  __threadfence_block();
  *ready = 1;
}

KERNEL clean_flag_of_each_block(int *flags) {
  if (threadIdx.x == 0) atomicExch_block(flags + blockIdx.x, 1);
  else while (!atomicAdd_block(flags + blockIdx.x, 0)) {}
}

KERNEL clean_flag_in_shared_memory(int *out) {
  __shared__ int flag;
  if (threadIdx.x == 0) atomicExch_block(&flag, 1);
  else while (!atomicAdd_block(&flag, 0)) {}
  out[threadIdx.x] = 1;
}

KERNEL clean_fence_of_gpu_scope(int *data, volatile int *ready) {
  data[blockIdx.x * blockDim.x + threadIdx.x] = 1;
  __threadfence();
  *ready = 1;
}
