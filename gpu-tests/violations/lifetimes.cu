// Uses after free, double frees and invalid frees.
// A checker may hold a freed address back, so no case depends on getting it again.
#include "suite.cuh"

struct View { int length, *words; };
KERNEL load_through_view(const View *view, int *out) { *out = view->words[view->length - 1]; }

// Another object stays alive, as in any real program, so the freed one's page stays mapped.
static int *among_others(const Allocator &from) {
  from.filled(EVEN, OWN);
  return from.filled(EVEN, OWN);
}

static void release(const Allocator &from, int *object) {
  from.release(object);
  require();
}

static void add_by_allocator(Cases &cases, const Allocator &from) {
  auto add = [&](const char *name, const char *error, const char *victim, std::function<bool(bool)> run) {
    cases.push_back({from.name + std::string("_") + name, error, from.space, from.name, victim, run});
  };
  add("read_after_free", "use-after-free", "freed", [&](bool faulty) {
    int *object = among_others(from);
    if (faulty) release(from, object);
    return attempt([&] { load(object, 5); }) || result() != OWN;
  });
  add("write_after_reuse", "use-after-free", "new owner", [&](bool faulty) {
    int *object = among_others(from);
    if (faulty) release(from, object);
    int *owner = from.filled(EVEN, FOREIGN);
    return attempt([&] { store(object, 5); }) || !holds(owner, EVEN, FOREIGN);
  });
  add("alias_read_much_later", "use-after-free", "new owner", [&](bool faulty) {
    int *object = among_others(from);
    View *view = on_device(View{8, object + 16});
    if (faulty) release(from, object);
    for (int i = 0; i < 16; i++) release(from, from.reserve(EVEN));
    from.filled(EVEN, FOREIGN);
    return attempt([&] { load_through_view<<<1, 1>>>(view, results); }) || result() != OWN;
  });
  add("free_twice", "double-free", "freed", [&](bool faulty) {
    int *object = among_others(from);
    if (faulty) release(from, object);
    return attempt([&] { from.release(object); });
  });
  add("free_twice_after_reuse", "double-free", "new owner", [&](bool faulty) {
    int *object = among_others(from);
    if (faulty) release(from, object);
    int *owner = from.reserve(EVEN);
    return attempt([&] { from.release(object); }) || owner == object;
  });
  add("free_interior", "invalid-free", "same object", [&](bool faulty) {
    int *object = among_others(from);
    return attempt([&] { from.release(faulty ? object + 16 : object); });
  });
}

KERNEL use_own_heap(bool free_first, int *out) {
  volatile int *object = (int *)malloc(64);
  if (!object) return;
  if (free_first) free((int *)object);
  volatile int *owner = (int *)malloc(64);
  if (!owner) return;
  owner[5] = FOREIGN;
  object[5] = STRAY;
  *out = owner[5];
}

// The empty asm hides from the compiler that the address outlives its frame.
__device__ __noinline__ volatile int *address_in_frame(int index) {
  volatile int words[16], *address = words + index;
  *address = OWN;
  asm volatile("" : "+l"(address));
  return address;
}

__device__ __noinline__ int store_from_new_frame(volatile int *address) {
  volatile int words[16];
#pragma unroll 1
  for (int i = 0; i < 16; i++) words[i] = FOREIGN;
  *address = STRAY;
  int changed = 0;
#pragma unroll 1
  for (int i = 0; i < 16; i++) changed |= words[i] != FOREIGN;
  return changed;
}

KERNEL use_stack_address(bool returned, int index, int *out) {
  volatile int words[16];
  *out = store_from_new_frame(returned ? address_in_frame(index) : words + index);
}

__device__ int never_allocated[EVEN];

void add_lifetimes(Cases &cases) {
  for (const Allocator *from : ALLOCATORS) add_by_allocator(cases, *from);

  cases.push_back({"heap_reuse_in_one_kernel", "use-after-free", "global", IN_KERNEL.name, "new owner", [](bool faulty) {
    return attempt([&] { use_own_heap<<<1, 1>>>(faulty, results); }) || result() != FOREIGN;
  }});
  cases.push_back({"stack_use_after_return", "use-after-free", "local", "variable", "new owner", [](bool faulty) {
    return attempt([&] { use_stack_address<<<1, 1>>>(faulty, 5, results); }) || result();
  }});
  // A caching allocator hands a slice out again, and the driver never hears of it.
  cases.push_back({"pool_write_after_reuse", "use-after-free", "global", "own pool", "new owner", [](bool faulty) {
    int *pool = DEVICE.filled(2 * EVEN, OWN);
    std::vector<int *> unused = {pool + EVEN};
    if (faulty) unused.push_back(pool);
    int *owner = unused.back();
    fill(owner, EVEN, FOREIGN);
    return attempt([&] { store(pool, 5); }) || !holds(owner, EVEN, FOREIGN);
  }});

  cases.push_back({"free_of_variable", "invalid-free", "global", "variable", "same object", [](bool faulty) {
    void *object = DEVICE.reserve(EVEN);
    if (faulty) require(cudaGetSymbolAddress(&object, never_allocated));
    return attempt([&] { cudaFree(object); });
  }});
  cases.push_back({"host_frees_heap_object", "invalid-free", "global", IN_KERNEL.name, "same object", [](bool faulty) {
    int *object = among_others(IN_KERNEL);
    return attempt([&] { (faulty ? DEVICE : IN_KERNEL).release(object); });
  }});
  cases.push_back({"kernel_frees_host_allocation", "invalid-free", "global", DEVICE.name, "same object", [](bool faulty) {
    int *object = among_others(DEVICE);
    return attempt([&] { (faulty ? IN_KERNEL : DEVICE).release(object); });
  }});
}
