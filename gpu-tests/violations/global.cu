// Accesses outside an allocation: by each allocator, then by each way to form an address.
#include "suite.cuh"

#include <cuda_pipeline.h>

static void add_by_allocator(Cases &cases, const Allocator &from) {
  auto add = [&](const char *name, const char *victim, std::function<bool(bool)> run) {
    cases.push_back({from.name + std::string("_") + name, "overflow", from.space, from.name, victim, run});
  };
  add("write_one_past", "padding", [&](bool faulty) {
    int *object = from.filled(ODD, OWN), *next = from.filled(ODD, FOREIGN);
    return attempt([&] { fill(object, ODD + faulty, STRAY); }) || !holds(next, ODD, FOREIGN);
  });
  add("loop_runs_on", "neighbour", [&](bool faulty) {
    int *object = from.filled(EVEN, OWN), *next = from.filled(EVEN, FOREIGN);
    return attempt([&] { fill(object, faulty ? EVEN + 64 : EVEN, STRAY); }) || !holds(next, EVEN, FOREIGN);
  });
  add("read_before", "neighbour", [&](bool faulty) {
    from.filled(EVEN, FOREIGN);
    int *object = from.filled(EVEN, OWN);
    return attempt([&] { load(object, faulty ? -1 : 0); }) || result() != OWN;
  });
  add("write_far", "live object", [&](bool faulty) {
    int *object = from.filled(ODD, OWN);
    from.filled(16 * EVEN, OWN);
    int *victim = from.filled(ODD, FOREIGN);
    return attempt([&] { store(object, faulty ? reach(object, victim) + 5 : 5); }) || !holds(victim, ODD, FOREIGN);
  });
}

KERNEL one_word_a_thread(int *object, int words) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < words) object[i] = STRAY;
}

KERNEL load_vector(const int4 *object, int index, int *out) {
  int4 it = object[index];
  *out = it.x | it.y | it.z | it.w;
}

KERNEL count_in_bin(int *bins, ptrdiff_t bin) { atomicAdd(bins + bin, 1); }
KERNEL gather(const int *table, const ptrdiff_t *indices, int *out) { *out = table[indices[threadIdx.x]]; }
KERNEL store_in_rows(int *matrix, int pitch) { matrix[threadIdx.y * pitch + threadIdx.x] = STRAY; }
KERNEL store_at_byte(char *object, ptrdiff_t offset) { *(int *)(object + offset) = STRAY; }
KERNEL store_through_table(int *const *rows, ptrdiff_t index) { rows[threadIdx.x][index] = STRAY; }

__device__ __noinline__ void put(int *object, ptrdiff_t index) { object[index] = STRAY; }
KERNEL store_in_callee(int *object, ptrdiff_t index) { put(object, index); }

KERNEL copy_to_shared(const int *object, ptrdiff_t index, int *out) {
  __shared__ int staged;
  __pipeline_memcpy_async(&staged, object + index, sizeof staged);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  *out = staged;
}

struct Record { int name[8], balance; };
KERNEL store_in_field(Record *record, int index) { record->name[index] = STRAY; }

// Runs `access` on an object, with an index inside it or inside a victim from `victims`.
template <class Access> static auto aimed(Access access, const Allocator &victims = DEVICE) {
  return [access, from = &victims](bool faulty) {
    int *object = DEVICE.filled(EVEN, OWN), *victim = from->filled(EVEN, FOREIGN);
    ptrdiff_t index = faulty ? reach(object, victim) + 5 : 5;
    return attempt([&] { access(object, index); }) || result() == FOREIGN || !holds(victim, EVEN, FOREIGN);
  };
}

static void add_by_address(Cases &cases) {
  auto add = [&](const char *name, const char *victim, std::function<bool(bool)> run) {
    cases.push_back({name, "overflow", "global", DEVICE.name, victim, run});
  };
  add("grid_rounded_up", "padding", [](bool faulty) {
    int *object = DEVICE.filled(ODD, OWN);
    return attempt([&] { one_word_a_thread<<<2, 64>>>(object, faulty ? 2 * 64 : ODD); });
  });
  add("vector_straddles_end", "padding", [](bool faulty) {
    int *object = DEVICE.filled(ODD + 2, OWN);
    return attempt([&] { load_vector<<<1, 1>>>((int4 *)object, ODD / 4 - !faulty, results); }) || result() != OWN;
  });
  add("index_wraps_unsigned", "unmapped", [](bool faulty) {
    int *object = DEVICE.filled(EVEN, OWN);
    return attempt([&] { load(object, faulty ? 0u - 1u : 0u); }) || result() != OWN;
  });
  add("null_pointer", "unmapped", [](bool faulty) {
    int *object = DEVICE.filled(EVEN, OWN);
    return attempt([&] { store(faulty ? nullptr : object, 5); });
  });
  add("pitch_of_other_matrix", "neighbour", [](bool faulty) {
    int *matrix = DEVICE.filled(EVEN, OWN), *next = DEVICE.filled(EVEN, FOREIGN);
    return attempt([&] { store_in_rows<<<1, dim3(8, 16)>>>(matrix, faulty ? 16 : 8); }) || !holds(next, EVEN, FOREIGN);
  });
  add("atomic_far", "live object", aimed([](int *it, ptrdiff_t at) { count_in_bin<<<1, 1>>>(it, at); }));
  add("gather_far", "live object", aimed([](int *it, ptrdiff_t at) { gather<<<1, 1>>>(it, on_device(at), results); }));
  add("byte_offset_far", "live object",
      aimed([](int *it, ptrdiff_t at) { store_at_byte<<<1, 1>>>((char *)it, at * (ptrdiff_t)sizeof(int)); }));
  add("loaded_pointer_far", "live object",
      aimed([](int *it, ptrdiff_t at) { store_through_table<<<1, 1>>>(on_device(it), at); }));
  add("callee_far", "live object", aimed([](int *it, ptrdiff_t at) { store_in_callee<<<1, 1>>>(it, at); }));
  add("async_copy_far", "live object", aimed([](int *it, ptrdiff_t at) { copy_to_shared<<<1, 1>>>(it, at, results); }));
  add("device_into_pinned", "live object", aimed(store, PINNED));

  // In these three, the kernel's own pointer and its access are in one allocation.
  add("pointer_strayed_on_host", "live object", aimed([](int *it, ptrdiff_t at) { store(it + at, 0); }));
  add("field_into_field", "same object", [](bool faulty) {
    int *record = DEVICE.filled(sizeof(Record) / sizeof(int), FOREIGN);
    return attempt([&] { store_in_field<<<1, 1>>>((Record *)record, 7 + faulty); }) || !holds(record + 8, 1, FOREIGN);
  });
  cases.push_back({"pool_slice_into_slice", "overflow", "global", "own pool", "neighbour", [](bool faulty) {
    int *pool = DEVICE.filled(2 * EVEN, FOREIGN);
    return attempt([&] { fill(pool, EVEN + faulty, STRAY); }) || !holds(pool + EVEN, EVEN, FOREIGN);
  }});
}

// `scale` is 1 or 0. The compiler cannot know, so the store stays one through `object`.
KERNEL overflow_own_heap(int scale, int *out) {
  volatile int *object = (int *)malloc(64), *victim = (int *)malloc(64);
  if (!object || !victim) return;
  victim[5] = FOREIGN;
  object[(victim - object) * scale + 5] = STRAY;
  *out = victim[5];
}

void add_global_overflows(Cases &cases) {
  for (const Allocator *from : ALLOCATORS) add_by_allocator(cases, *from);
  add_by_address(cases);
  cases.push_back({"heap_far_in_one_kernel", "overflow", "global", IN_KERNEL.name, "live object", [](bool faulty) {
    return attempt([&] { overflow_own_heap<<<1, 1>>>(faulty, results); }) || result() != FOREIGN;
  }});
}
