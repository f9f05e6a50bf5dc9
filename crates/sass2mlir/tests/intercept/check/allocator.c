// A CUDA program that makes one call for each line of its input, and answers with a number: the
// address for an allocation, and otherwise the status. Some arguments are `ADDRESS:SIZE`.
#include <cuda.h>
#include <nvtx3/nvToolsExtMem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(word) (!strcmp(call, word))

int main(void) {
  char call[64], argument[4096];
  CUcontext context;
  CUmodule module;
  CUfunction function;
  CUtensorMap map;
  nvtxMemHeapHandle_t heap;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent(context);
  while (scanf("%63s %4095s", call, argument) == 2) {
    char *rest;
    CUdeviceptr number = strtoull(argument, &rest, 0), answer = 0;
    nvtxMemVirtualRangeDesc_t range = {*rest == ':' ? atol(rest + 1) : 0, (void *)number};
    if (IS("load")) answer = cuModuleLoad(&module, argument);
    else if (IS("load-library")) answer = cuLibraryLoadFromFile(&(CUlibrary){0}, argument, 0, 0, 0, 0, 0, 0);
    else if (IS("launch")) answer = cuModuleGetFunction(&function, module, argument) ?: cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
    else if (IS("synchronize")) answer = cuCtxSynchronize();
    else if (IS("reset")) answer = cuDevicePrimaryCtxReset(number);
    else if (IS("device")) cuMemAlloc(&answer, number);
    else if (IS("managed")) cuMemAllocManaged(&answer, number, CU_MEM_ATTACH_GLOBAL);
    else if (IS("pinned")) cuMemAllocHost((void **)&answer, number);
    else if (IS("stream-ordered")) cuMemAllocAsync(&answer, number, 0);
    else if (IS("free-device") || IS("free-managed")) answer = cuMemFree(number);
    else if (IS("free-pinned")) answer = cuMemFreeHost((void *)number);
    else if (IS("free-stream-ordered")) answer = cuMemFreeAsync(number, 0);
    else if (IS("map-rows")) answer = cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, (void *)number, (cuuint64_t[]){8, range.size}, (cuuint64_t[]){64}, 0, 0, 0, 0, 0, 0);
    else if (IS("move-map")) answer = cuTensorMapReplaceAddress(&map, (void *)number);
    else if (IS("pool")) heap = nvtxMemHeapRegister(0, &(nvtxMemHeapDesc_t){
      .usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof range, &range});
    else if (IS("reset-pool")) nvtxMemHeapReset(0, heap);
    else if (IS("close-pool")) nvtxMemHeapUnregister(0, heap);
    else if (IS("slice")) nvtxMemRegionsRegister(0, &(nvtxMemRegionsRegisterBatch_t){.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range});
    else if (IS("resize")) nvtxMemRegionsResize(0, &(nvtxMemRegionsResizeBatch_t){.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof range, &range});
    else if (IS("free-slice")) nvtxMemRegionsUnregister(0, &(nvtxMemRegionsUnregisterBatch_t){
      .refType = NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof(nvtxMemRegionRef_t), &(nvtxMemRegionRef_t){range.ptr}});
    else if (IS("exit")) exit(number);
    else if (IS("quit")) _exit(number);
    else abort();
    printf("%llu\n", answer);
    fflush(stdout);
  }
}
