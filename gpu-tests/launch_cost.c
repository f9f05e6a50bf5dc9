// Prints the nanoseconds that a launch takes through the shim and straight to the driver.
// The two take turns in one process, since processes differ by more than the shim costs.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 400, BATCH = 200 };
static const char PTX[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }";

#define TEXT(name) #name
#define FROM(library, name) ((__typeof__(&name))dlsym(library, TEXT(name)))
#define CHECK(call) if (call) return fprintf(stderr, "%s failed\n", #call), 1

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(void) {
  void *shim = dlopen("libcuda.so.1", RTLD_NOW);
  void *driver = dlopen("libsass2mlir-real-driver.so", RTLD_NOW | RTLD_NOLOAD);
  CHECK(!shim || !driver);
  __typeof__(&cuLaunchKernel) launch[2] = {FROM(shim, cuLaunchKernel), FROM(driver, cuLaunchKernel)};
  CHECK(launch[0] == launch[1]);
  CUcontext context;
  CUmodule module;
  CUfunction function;
  CHECK(FROM(shim, cuInit)(0));
  CHECK(FROM(shim, cuDevicePrimaryCtxRetain)(&context, 0));
  CHECK(FROM(shim, cuCtxPushCurrent)(context));
  CHECK(FROM(shim, cuModuleLoadData)(&module, PTX));
  CHECK(FROM(shim, cuModuleGetFunction)(&function, module, "nothing"));

  static double times[2][ROUNDS];
  for (int round = 0; round < 2 * ROUNDS; round++) {
    double start = now();
    for (int i = 0; i < BATCH; i++) CHECK(launch[round % 2](function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    times[round % 2][round / 2] = (now() - start) / BATCH;
    CHECK(FROM(shim, cuCtxSynchronize)());
  }
  for (int way = 0; way < 2; way++) qsort(times[way], ROUNDS, sizeof(double), ascending);
  printf("{\"shim_ns\": %.1f, \"driver_ns\": %.1f}\n", times[0][ROUNDS / 2], times[1][ROUNDS / 2]);
}
