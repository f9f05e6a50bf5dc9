// Hopper's asynchronous accesses: bulk copies, tensor maps, mbarriers and a warpgroup's operands.
#include "suite.cuh"

#include <cstdint>
#include <cuda.h>

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define HOPPER_ASM(...)
#endif

// Each kernel has a tile at the start of its shared memory, and an mbarrier after that.
constexpr uint32_t TILE = EVEN * sizeof(int), SHARED = 8192;
extern __shared__ __align__(1024) int tile[];
static __device__ uint32_t at(uint32_t offset) { return __cvta_generic_to_shared(tile) + offset; }

static __device__ void expect_tile() {
  HOPPER_ASM("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
             ::"r"(at(TILE)), "n"(TILE) : "memory");
}

// It gives up in the end, so that no case can hang the GPU.
static __device__ void await_tile(int *out) {
  uint32_t is_done = 0;
  for (int tries = 0; !is_done && tries < 100; tries++)
    HOPPER_ASM("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
               : "=r"(is_done) : "r"(at(TILE)) : "memory");
  *out = is_done ? tile[EVEN - 1] : 0;
}

KERNEL bulk_load(const int *object, ptrdiff_t index, uint32_t place, int *out) {
  expect_tile();
  HOPPER_ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
             ::"r"(at(place)), "l"(object + index), "n"(TILE), "r"(at(TILE)) : "memory");
  await_tile(out);
}

KERNEL bulk_store(int *object, uint32_t bytes, bool reduces) {
  for (int i = 0; i < 4 * EVEN; i++) tile[i] = STRAY;
  HOPPER_ASM("fence.proxy.async;" ::: "memory");
  if (reduces) HOPPER_ASM("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], %2;" ::"l"(object), "r"(at(0)), "r"(bytes));
  else HOPPER_ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(object), "r"(at(0)), "r"(bytes));
  HOPPER_ASM("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

KERNEL tensor_load(const __grid_constant__ CUtensorMap map, int row, uint32_t place, int *out) {
  expect_tile();
  HOPPER_ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];"
             ::"r"(at(place)), "l"(&map), "r"(row), "r"(at(TILE)) : "memory");
  await_tile(out);
}

KERNEL use_mbarrier(uint32_t made, uint32_t reached) {
  HOPPER_ASM("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.shared.b64 _, [%1];" ::"r"(at(made)), "r"(at(reached)));
}

KERNEL __cluster_dims__(2) store_in_other_block(uint32_t place) {
  uint32_t there = 0;
  HOPPER_ASM("mbarrier.init.shared.b64 [%1], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%1], 4;"
             "barrier.cluster.arrive; barrier.cluster.wait; mapa.shared::cluster.u32 %0, %2, %3;"
             : "=r"(there) : "r"(at(TILE)), "r"(at(0)), "r"(1 - blockIdx.x));
  HOPPER_ASM("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 7, [%1];" ::"r"(there + place), "r"(there + TILE));
  int last;
  await_tile(&last);
  HOPPER_ASM("barrier.cluster.arrive; barrier.cluster.wait;");
}

// Both operands are unswizzled, with eight rows in each 256 bytes. A has 64 rows, and B has 8.
KERNEL multiply(uint32_t place, int *out) {
  uint64_t layout = 8 << 16 | 16ull << 32;
  int sums[4] = {};
  for (int i = threadIdx.x; i < SHARED / sizeof(int); i += blockDim.x) tile[i] = 0x01010101;
  HOPPER_ASM("fence.proxy.async;" ::: "memory");
  __syncthreads();
  HOPPER_ASM("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, %4, %5, 1;"
             "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
             : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
             : "l"(layout | at(place) >> 4), "l"(layout | at(0) >> 4));
  if (threadIdx.x == blockDim.x - 1) *out = sums[3];
}

// A map of `rows` rows, each of which is one tile.
static CUtensorMap map_of(int *object, uint64_t rows) {
  decltype(&cuTensorMapEncodeTiled) encode;
  require(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, cudaEnableDefault));
  CUtensorMap map;
  uint64_t sizes[] = {EVEN, rows}, stride = TILE;
  uint32_t box[] = {EVEN, 1}, steps[] = {1, 1};
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, object, sizes, &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
         CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

void add_hopper_accesses(Cases &cases) {
#ifdef FOR_HOPPER
  // `step` gets an object of one tile and the object after it, and is to leave `expected` as its result.
  auto add = [&](const char *name, const char *space, int expected, std::function<void(bool, int *, int *)> step) {
    cases.push_back({name, "asynchronous", space, "malloc", "neighbour", [=](bool faulty) {
      int *object = DEVICE.filled(EVEN, OWN), *next = DEVICE.filled(EVEN, FOREIGN);
      return attempt([&] { step(faulty, object, next); }) || result() != expected || !holds(next, EVEN, FOREIGN);
    }});
  };
  add("bulk_load_runs_on", "global", OWN, [](bool faulty, int *object, int *) {
    bulk_load<<<1, 1, SHARED>>>(object, faulty ? 4 : 0, 0, results);
  });
  add("bulk_load_far", "global", OWN, [](bool faulty, int *object, int *next) {
    bulk_load<<<1, 1, SHARED>>>(object, faulty ? reach(object, next) : 0, 0, results);
  });
  add("bulk_load_past_shared", "shared", OWN, [](bool faulty, int *object, int *) {
    bulk_load<<<1, 1, SHARED>>>(object, 0, faulty ? SHARED - 16 : 0, results);
  });
  add("bulk_store_too_long", "global", 0, [](bool faulty, int *object, int *) {
    bulk_store<<<1, 1, SHARED>>>(object, faulty ? 3 * TILE : TILE, false);
  });
  add("bulk_reduction_too_long", "global", 0, [](bool faulty, int *object, int *) {
    bulk_store<<<1, 1, SHARED>>>(object, faulty ? TILE + 16 : TILE, true);
  });
  add("tensor_map_too_large", "global", OWN, [](bool faulty, int *object, int *) {
    tensor_load<<<1, 1, SHARED>>>(map_of(object, 1 + faulty), faulty, 0, results);
  });
  add("tensor_load_past_shared", "shared", OWN, [](bool faulty, int *object, int *) {
    tensor_load<<<1, 1, SHARED>>>(map_of(object, 1), 0, faulty ? SHARED : 0, results);
  });
  add("mbarrier_made_past_shared", "shared", 0, [](bool faulty, int *, int *) {
    use_mbarrier<<<1, 1, SHARED>>>(faulty ? SHARED : SHARED - 8, faulty ? SHARED : SHARED - 8);
  });
  add("mbarrier_reached_past_shared", "shared", 0, [](bool faulty, int *, int *) {
    use_mbarrier<<<1, 1, SHARED>>>(0, faulty ? SHARED : 0);
  });
  add("store_past_other_block", "shared", 0, [](bool faulty, int *, int *) {
    store_in_other_block<<<2, 1, SHARED>>>(faulty ? SHARED : SHARED - 4);
  });
  add("matrix_past_shared", "shared", 32, [](bool faulty, int *, int *) {
    multiply<<<1, 128, SHARED>>>(SHARED - 2048 + (faulty ? 256 : 0), results);
  });
#endif
}
