// A CUDA program that makes one call for each line of its input, and answers with a number: the
// address for an allocation, and otherwise the status.
#include <cuda.h>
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
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent(context);
  while (scanf("%63s %4095s", call, argument) == 2) {
    CUdeviceptr number = strtoull(argument, NULL, 0), answer = 0;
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
    else if (IS("exit")) exit(number);
    else if (IS("quit")) _exit(number);
    else abort();
    printf("%llu\n", answer);
    fflush(stdout);
  }
}
