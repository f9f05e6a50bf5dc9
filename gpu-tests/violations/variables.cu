// Accesses outside a variable: `__device__`, `__constant__`, shared and on the stack.
// The arrays are volatile and their indices are arguments, so that each access stays in the code.
#include "suite.cuh"

constexpr int WORDS = 16;

__device__ int device_table[ODD], device_victim[ODD];
__constant__ int constant_table[WORDS], constant_victim[WORDS];

KERNEL store_in_device_table(ptrdiff_t index) { device_table[index] = STRAY; }
KERNEL load_constant(int index, int other, int *out) {
  out[0] = constant_table[index];
  out[1] = constant_victim[other];
}

template <class Symbol> static int *filled_symbol(const Symbol &symbol, int value) {
  std::vector<int> words(sizeof symbol / sizeof(int), value);
  void *address;
  require(cudaMemcpyToSymbol(symbol, words.data(), sizeof symbol));
  require(cudaGetSymbolAddress(&address, symbol));
  return (int *)address;
}

// Stores at `index`. Leaves whether the victim changed in out[0], and its distance in out[1].
__device__ __forceinline__ void store_beside(volatile int *object, volatile int *victim, int index, int *out) {
#pragma unroll 1
  for (int i = 0; i < WORDS; i++) victim[i] = FOREIGN;
  object[index] = STRAY;
  int changed = 0;
#pragma unroll 1
  for (int i = 0; i < WORDS; i++) changed |= victim[i] != FOREIGN;
  out[0] = changed;
  out[1] = victim - object;
}

KERNEL store_in_shared(int index, int *out) {
  __shared__ int object[WORDS], victim[WORDS];
  store_beside(object, victim, index, out);
}

KERNEL store_beside_dynamic_shared(int index, int *out) {
  __shared__ int object[WORDS];
  extern __shared__ int dynamic[];
  store_beside(object, dynamic, index, out);
}

KERNEL reverse_in_dynamic_shared(int *out) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = OWN;
  __syncthreads();
  if (dynamic[blockDim.x - 1 - threadIdx.x] != OWN) atomicOr(out, 1);
}

KERNEL load_from_shared(int index, int *out) {
  __shared__ volatile int object[WORDS];
  object[threadIdx.x] = OWN;
  __syncthreads();
  if (threadIdx.x == 0) *out = object[index] != OWN;
}

KERNEL store_on_stack(int index, int *out) {
  int object[WORDS], victim[WORDS];
  store_beside(object, victim, index, out);
}

KERNEL load_from_stack(int index, int *out) {
  volatile int object[WORDS];
#pragma unroll 1
  for (int i = 0; i < WORDS; i++) object[i] = OWN;
  *out = object[index] != OWN;
}

__device__ __noinline__ void store_in_own_frame(int *callers, int index, int *out) {
  int object[WORDS];
  store_beside(object, callers, index, out);
}

KERNEL store_below_caller(int index, int *out) {
  int victim[WORDS];
  store_in_own_frame(victim, index, out);
}

// Runs `kernel` with an index inside its object, or with `outside`.
static auto indexed(void (*kernel)(int, int *), int threads, int outside) {
  return [=](bool faulty) {
    return attempt([&] { kernel<<<1, threads>>>(faulty ? outside : 3, results); }) || result();
  };
}

// A first, correct launch tells where the victim lies.
static auto aimed(void (*kernel)(int, int *), size_t shared_bytes = 0) {
  return [=](bool faulty) {
    kernel<<<1, 1, shared_bytes>>>(3, results);
    int index = faulty ? result(1) + 3 : 3;
    return attempt([&] { kernel<<<1, 1, shared_bytes>>>(index, results); }) || result();
  };
}

void add_variable_overflows(Cases &cases) {
  auto add = [&](const char *name, const char *space, const char *victim, std::function<bool(bool)> run) {
    cases.push_back({name, "overflow", space, "variable", victim, run});
  };
  add("variable_write_one_past", "global", "padding", [](bool faulty) {
    int *victim = filled_symbol(device_victim, FOREIGN);
    return attempt([&] { store_in_device_table<<<1, 1>>>(ODD - !faulty); }) || !holds(victim, ODD, FOREIGN);
  });
  add("variable_write_far", "global", "live object", [](bool faulty) {
    int *object = filled_symbol(device_table, OWN), *victim = filled_symbol(device_victim, FOREIGN);
    ptrdiff_t index = faulty ? reach(object, victim) + 5 : 5;
    return attempt([&] { store_in_device_table<<<1, 1>>>(index); }) || !holds(victim, ODD, FOREIGN);
  });
  add("variable_by_address_far", "global", "live object", [](bool faulty) {
    int *object = filled_symbol(device_table, OWN), *victim = DEVICE.filled(ODD, FOREIGN);
    return attempt([&] { load(object, faulty ? reach(object, victim) + 5 : 5); }) || result() != OWN;
  });

  add("constant_read_far", "constant", "live object", [](bool faulty) {
    int *object = filled_symbol(constant_table, OWN), *victim = filled_symbol(constant_victim, FOREIGN);
    int index = faulty ? reach(object, victim) + 5 : 5;
    return attempt([&] { load_constant<<<1, 1>>>(index, 0, results); }) || result() != OWN;
  });
  add("constant_read_past_all", "constant", "padding", [](bool faulty) {
    filled_symbol(constant_table, OWN);
    return attempt([&] { load_constant<<<1, 1>>>(faulty ? 3 * WORDS : 5, 0, results); }) || result() != OWN;
  });

  add("shared_read_one_past", "shared", "padding", indexed(load_from_shared, WORDS, WORDS));
  add("shared_write_past_window", "shared", "unmapped", indexed(store_in_shared, 1, 4096));
  add("shared_sized_in_words", "shared", "unmapped", [](bool faulty) {
    size_t bytes = faulty ? 256 : 256 * sizeof(int);
    return attempt([&] { reverse_in_dynamic_shared<<<1, 256, bytes>>>(results); }) || result();
  });
  add("shared_array_into_array", "shared", "neighbour", aimed(store_in_shared));
  add("shared_static_into_dynamic", "shared", "neighbour", aimed(store_beside_dynamic_shared, WORDS * sizeof(int)));

  add("stack_read_past_frame", "local", "padding", indexed(load_from_stack, 1, WORDS + 2));
  add("stack_write_far", "local", "unmapped", indexed(store_on_stack, 1, 4096));
  add("stack_array_into_array", "local", "neighbour", aimed(store_on_stack));
  add("stack_callee_into_caller", "local", "live object", aimed(store_below_caller));
}
