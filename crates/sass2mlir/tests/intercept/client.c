// A CUDA program that does what its arguments say, and prints the status of each load and launch.
// With -DLINKED it is linked to the driver; otherwise an `open` step comes first.
#define _GNU_SOURCE
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT(name) #name
#ifdef LINKED
#define CALL(name) name
#else
#define CALL(name) ((__typeof__(&name))find(#name, TEXT(name)))
#endif
#define IS(word) (!strcmp(step, word))
#define NUMBER(index) strtoull(next[index], NULL, 0)

static void *driver;
static __typeof__(&cuGetProcAddress) get_address;
static cuuint64_t address_flags;
static int version = 13000;

static void *find(const char *name, const char *symbol) {
  void *function = NULL;
  if (get_address) get_address(name, &function, version, address_flags, NULL);
  return function ?: dlsym(driver, symbol);
}

// The file's bytes and a terminator, with unreadable memory behind them.
static void *image_in(const char *path) {
  int file = open(path, O_RDONLY);
  size_t size = lseek(file, 0, SEEK_END), room = (size + 4096) / 4096 * 4096;
  char *bytes = mmap(NULL, room + (1 << 20), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(bytes, room, PROT_READ | PROT_WRITE);
  pread(file, bytes, size, 0);
  close(file);
  return bytes;
}

static void *wrapped(void *fatbin, void *prelinked) {
  struct { int magic, version; void *fatbin, **list, *items[2]; } *it = calloc(1, sizeof *it);
  *it = (__typeof__(*it)){0x466243b1, prelinked ? 2 : 1, fatbin, prelinked ? it->items : NULL, {prelinked}};
  return it;
}

static void *launch_once(void *function) {
  CUcontext context;
  CALL(cuDevicePrimaryCtxRetain)(&context, 0), CALL(cuCtxPushCurrent)(context);
  return (void *)CALL(cuLaunchKernel)(function, 1, 1, 1, 32, 1, 1, 0, 0, 0, 0);
}

static void *run(void *steps) {
  CUmodule module = NULL;
  CUlibrary library = NULL;
  CUfunction function = NULL;
  CUstream stream = NULL;
  CUgraph graph = NULL, root = NULL;
  CUgraphNode node = NULL;
  CUgraphExec executable = NULL;
  CUcontext context;
  CUdeviceptr memory;
  for (char **next = steps, *step; (step = *next++);) {
    int status = -1;
    if (IS("open")) {
      driver = dlopen(*next++, RTLD_NOW | RTLD_DEEPBIND);
      if (!driver) puts("no driver"), exit(1);
    } else if (IS("ask") || IS("ask-per-thread")) {
      // As the runtime does: it asks cuGetProcAddress even for itself.
      get_address = dlsym(driver, "cuGetProcAddress_v2");
      get_address = CALL(cuGetProcAddress);
      address_flags = IS("ask") ? 0 : CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    } else if (IS("has")) status = dlsym(driver, *next++) != NULL;
    else if (IS("version")) version = atoi(*next++);
    else if (IS("context")) CALL(cuDevicePrimaryCtxRetain)(&context, atoi(*next++)), CALL(cuCtxPushCurrent)(context);
    else if (IS("create-context")) CALL(cuCtxCreate)(&context, NULL, 0, 0);
    else if (IS("destroy-context")) CALL(cuCtxDestroy)(context);
    else if (IS("reset")) CALL(cuDevicePrimaryCtxReset)(atoi(*next++));

    else if (IS("allocate")) CALL(cuMemAlloc)(&memory, NUMBER(0)), next++;
    else if (IS("allocate-in-order")) CALL(cuMemAllocAsync)(&memory, NUMBER(0), stream), next++;
    else if (IS("device-pointer")) {
      CUdeviceptr pointer = 0;
      status = CALL(cuPointerGetAttribute)(&pointer, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, memory) ?: pointer != memory;
    } else if (IS("free")) status = CALL(cuMemFree)(memory);
    else if (IS("free-in-order")) status = CALL(cuMemFreeAsync)(memory, NULL);
    else if (IS("reserve")) CALL(cuMemAddressReserve)(&memory, NUMBER(1), 0, NUMBER(0), 0), next += 2;
    else if (IS("unreserve")) CALL(cuMemAddressFree)(NUMBER(0), NUMBER(1)), next += 2;

    else if (IS("cuModuleLoad")) status = CALL(cuModuleLoad)(&module, *next++);
    else if (IS("cuModuleLoadData")) status = CALL(cuModuleLoadData)(&module, image_in(*next++));
    else if (IS("cuModuleLoadDataEx")) status = CALL(cuModuleLoadDataEx)(&module, image_in(*next++), 0, 0, 0);
    else if (IS("cuModuleLoadFatBinary")) status = CALL(cuModuleLoadFatBinary)(&module, image_in(*next++));
    else if (IS("cuLibraryLoadData")) status = CALL(cuLibraryLoadData)(&library, image_in(*next++), 0, 0, 0, 0, 0, 0);
    else if (IS("cuLibraryLoadFromFile")) status = CALL(cuLibraryLoadFromFile)(&library, *next++, 0, 0, 0, 0, 0, 0);
    else if (IS("wrapped")) status = CALL(cuLibraryLoadData)(&library, wrapped(image_in(*next++), NULL), 0, 0, 0, 0, 0, 0);
    else if (IS("prelinked")) status = CALL(cuLibraryLoadData)(&library, wrapped(image_in(next[0]), image_in(next[1])), 0, 0, 0, 0, 0, 0), next += 2;
    else if (IS("privately")) status = ((__typeof__(&cuModuleLoadData))dlsym(driver, "standInLoadPrivately"))(&module, image_in(*next++));
    else if (IS("with-options") || IS("preferring-ptx")) {
      CUjit_option keys[] = {CU_JIT_FALLBACK_STRATEGY, CU_JIT_MAX_REGISTERS, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES};
      void *values[] = {IS("with-options") ? (void *)CU_PREFER_BINARY : (void *)CU_PREFER_PTX, (void *)32, (void *)100};
      status = CALL(cuModuleLoadDataEx)(&module, image_in(*next++), 3, keys, values);
      printf("%ld ", (long)values[2]);
    } else if (IS("unload")) CALL(cuModuleUnload)(module);

    else if (IS("function")) CALL(cuModuleGetFunction)(&function, module, *next++);
    else if (IS("enumerate")) CALL(cuModuleEnumerateFunctions)(&function, 1, module);
    else if (IS("kernel")) CALL(cuLibraryGetKernel)((CUkernel *)&function, library, *next++);
    else if (IS("kernel-function")) CALL(cuKernelGetFunction)(&function, (CUkernel)function);
    else if (IS("library-module")) CALL(cuLibraryGetModule)(&module, library);

    else if (IS("launch")) status = CALL(cuLaunchKernel)(function, 1, 1, 1, 32, 1, 1, 0, stream, 0, 0);
    else if (IS("launch-ex")) status = CALL(cuLaunchKernelEx)(&(CUlaunchConfig){.hStream = stream}, function, 0, 0);
    else if (IS("launch-obsolete")) status = CALL(cuLaunchGrid)(function, 1, 1);
    else if (IS("shared-limit")) CALL(cuFuncSetAttribute)(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, atoi(*next++));
    else if (IS("occupancy")) CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor)(&status, function, 32, 0);
    else if (IS("launch-cooperative")) status = CALL(cuLaunchCooperativeKernel)(function, 1, 1, 1, 32, 1, 1, 0, stream, 0);

    else if (IS("capture")) CALL(cuStreamCreate)(&stream, 0), CALL(cuStreamBeginCapture)(stream, 0);
    else if (IS("end-capture")) CALL(cuStreamEndCapture)(stream, &root);
    else if (IS("graph")) CALL(cuGraphCreate)(&graph, 0), root = graph;
    else if (IS("node")) CALL(cuGraphAddNode)(&node, graph, 0, 0, 0, &(CUgraphNodeParams){CU_GRAPH_NODE_TYPE_KERNEL, .kernel.func = function});
    else if (IS("child")) {
      CUgraphNodeParams it = {CU_GRAPH_NODE_TYPE_GRAPH, .graph.graph = root};
      CALL(cuGraphCreate)(&root, 0), CALL(cuGraphAddNode)(&node, root, 0, 0, 0, &it);
    } else if (IS("conditional")) {
      CUgraphNodeParams it = {CU_GRAPH_NODE_TYPE_CONDITIONAL, .conditional.size = 1};
      CALL(cuGraphAddNode)(&node, graph, 0, 0, 0, &it), graph = it.conditional.phGraph_out[0];
    } else if (IS("instantiate")) CALL(cuGraphInstantiateWithFlags)(&executable, root, 0);
    else if (IS("update")) CALL(cuGraphExecUpdate)(executable, root, &(CUgraphExecUpdateResultInfo){0});
    else if (IS("set-node")) CALL(cuGraphExecKernelNodeSetParams)(executable, node, &(CUDA_KERNEL_NODE_PARAMS){.kern = (CUkernel)function});
    else if (IS("node-is-changed")) {
      CUDA_KERNEL_NODE_PARAMS it;
      status = CALL(cuGraphKernelNodeGetParams)(node, &it) ?: it.func != function;
    } else if (IS("replay")) status = CALL(cuGraphLaunch)(executable, NULL);

    else if (IS("launch-in-threads")) {
      pthread_t threads[8];
      for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, launch_once, function);
      for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    } else if (IS("threads")) {
      pthread_t threads[8];
      for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, run, next);
      for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
      break;
    } else if (IS("fork")) { if (fork()) wait(NULL); }
    else if (IS("close-files")) for (int file = 3; file < 1024; file++) close(file);
    else if (IS("forget")) unsetenv(*next++);
    else if (IS("read-input")) while (getchar() != EOF);
    else if (IS("quit")) _exit(0);
    else fprintf(stderr, "no such step: %s\n", step), exit(99);
    if (status >= 0) printf("%d ", status);
  }
  return NULL;
}

int main(int count, char **arguments) {
  setvbuf(stdout, NULL, _IONBF, 0);
  run(arguments + 1);
}
