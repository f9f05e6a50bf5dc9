// Misuse of the slices of a pool that announces them through NVTX.
#include "suite.cuh"

#include <nvtx3/nvToolsExtMem.h>

namespace {
struct Pool {
  int *block = DEVICE.filled(4 * EVEN, FOREIGN);
  nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  nvtxMemHeapHandle_t heap;

  Pool() {
    nvtxMemVirtualRangeDesc_t range = {4 * EVEN * sizeof(int), block};
    nvtxMemHeapDesc_t it = {NVTX_EXT_COMPATID_MEM, sizeof it, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                            NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof range, &range};
    heap = nvtxMemHeapRegister(domain, &it);
  }

  int *slice(int start, int words) {
    nvtxMemVirtualRangeDesc_t range = {words * sizeof(int), block + start};
    nvtxMemRegionsRegisterBatch_t it = {NVTX_EXT_COMPATID_MEM, sizeof it, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range};
    nvtxMemRegionsRegister(domain, &it);
    return block + start;
  }

  void release(int *slice) {
    nvtxMemRegionRef_t region = {slice};
    nvtxMemRegionsUnregisterBatch_t it = {NVTX_EXT_COMPATID_MEM, sizeof it, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof region, &region};
    nvtxMemRegionsUnregister(domain, &it);
  }
};
}

void add_pools(Cases &cases) {
  cases.push_back({"slice_write_one_past", "pool", "global", "nvtx", "padding", [](bool faulty) {
    int *slice = Pool().slice(0, ODD);
    return attempt([&] { fill(slice, ODD + faulty, STRAY); });
  }});
  cases.push_back({"slice_write_into_next", "pool", "global", "nvtx", "neighbour", [](bool faulty) {
    Pool pool;
    int *slice = pool.slice(0, EVEN), *next = pool.slice(EVEN, EVEN);
    return attempt([&] { store(slice, faulty ? EVEN + 5 : 5); }) || !holds(next, EVEN, FOREIGN);
  }});
  // The twin frees its slice while the kernel may still be running, as a stream's pool does.
  cases.push_back({"slice_use_after_free", "pool", "global", "nvtx", "freed object", [](bool faulty) {
    Pool pool;
    int *slice = pool.slice(EVEN, EVEN);
    if (faulty) pool.release(slice);
    return attempt([&] {
      store(slice, 5);
      if (!faulty) pool.release(slice);
    });
  }});
}
