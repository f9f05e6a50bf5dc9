// A stand-in for NVIDIA's driver. It runs nothing, and records what it is given.
//
//   STAND_IN_RECORD   a folder, which gets `trace` and a copy of each image
//   STAND_IN_GPUS     SM numbers, such as "90,80"
//   STAND_IN_LINKED   the cubin that the linker returns; without it, compiling fails
//   STAND_IN_STATUS   what every load returns
//   STAND_IN_MEMORY   four digits: managed, concurrent and pageable access, and host page tables
//   STAND_IN_PRIVATE  cuGetProcAddress gives addresses that are not exported
//   STAND_IN_DEVICE   a file that holds device memory
//   STAND_IN_ONLY     only the first so many images can be `loaded:N`, or their kernels `launched:N`
//   -DOLD             leaves out the library calls and cuFuncGetName, as before CUDA 12
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OK return CUDA_SUCCESS
#define NEW(type) ((type *)calloc(1, sizeof(type)))

struct CUmod_st { int serial; };
struct CUlib_st { struct CUmod_st module; };
struct CUfunc_st { int is_kernel; char *name; void *owner; int attributes[CU_FUNC_ATTRIBUTE_MAX]; };
struct CUkern_st { struct CUfunc_st self, function; };
struct CUgraphNode_st { CUgraphNodeType type; CUfunction function; CUgraph inner; };
struct CUgraph_st { size_t count; struct CUgraphNode_st nodes[8]; };
struct CUgraphExec_st { struct CUgraph_st copy; CUgraph source; };
struct CUstream_st { CUgraph capturing; };

static __thread long contexts[8], depth;
#define CURRENT contexts[depth]
static int is_reset, captures;
static unsigned long long threads_launched;

static int open_record(const char *name, int flags) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_RECORD"), name);
  return open(path, O_WRONLY | O_CREAT | flags, 0600);
}

static void trace(const char *what, const char *detail) {
  char line[4096];
  int file = open_record("trace", O_APPEND);
  write(file, line, snprintf(line, sizeof line, "%s %s\n", what, detail));
  close(file);
}

// For the calls that may wait for a stream that is being captured, which spoils the capture.
static void wait_for_gpu(const char *call) { if (captures) trace("spoiled-capture", call); }

static size_t image_size(const char *image) {
  if (!strncmp(image, "\x50\xed\x55\xba", 4)) return 16 + *(size_t *)(image + 8);
  if (strncmp(image, ELFMAG, 4)) return strlen(image);
  const Elf64_Ehdr *elf = (const void *)image;
  size_t sections = elf->e_shoff + elf->e_shnum * 64, segments = elf->e_phoff + elf->e_phnum * 56;
  return sections > segments ? sections : segments;
}

static int record(const char *what, const char *image) {
  static int records;
  int serial = __sync_fetch_and_add(&records, 1);
  char name[64];
  if (!strncmp(image, "\xb1\x43\x62\x46", 4)) image = ((const char **)image)[1];
  snprintf(name, sizeof name, "%d-%d", getpid(), serial);
  int file = open_record(name, 0);
  write(file, image, image_size(image));
  close(file);
  trace(what, name);
  return serial;
}

static int is_refused(const char *format, int serial) {
  int most;
  return getenv("STAND_IN_ONLY") && sscanf(getenv("STAND_IN_ONLY"), format, &most) == 1 && serial >= most;
}

static char *contents(const char *path) {
  FILE *file = path ? fopen(path, "rb") : NULL;
  if (!file) return NULL;
  fseek(file, 0, SEEK_END);
  size_t size = ftell(file);
  char *bytes = calloc(1, size + 1);
  rewind(file);
  fread(bytes, 1, size, file);
  fclose(file);
  return bytes;
}

// GPUs and contexts. A primary context's handle is its device plus one. Others are on the first
// GPU, and count from 100.

static int gpu(int ordinal) {
  const char *list = getenv("STAND_IN_GPUS") ?: "90";
  while (ordinal-- && list) list = (list = strchr(list, ',')) ? list + 1 : NULL;
  return list ? atoi(list) : 0;
}

CUresult cuInit(unsigned flags) { return gpu(0) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int *version) { *version = 13000; OK; }
CUresult cuDeviceGetCount(int *count) { for (*count = 0; gpu(*count);) ++*count; OK; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; OK; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { snprintf(name, size, "Stand-in %d", device); OK; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  const char *memory = getenv("STAND_IN_MEMORY") ?: "1100";
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu(device) / 10; OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpu(device) % 10; OK;
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY: *value = memory[0] - '0'; OK;
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: *value = memory[1] - '0'; OK;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: *value = memory[2] - '0'; OK;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES: *value = memory[3] - '0'; OK;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = (CUcontext)(device + 1L), is_reset = 0; OK; }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { is_reset = 1; OK; }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { OK; }
CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, CUdevice device) {
  static long next = 100;
  return cuCtxPushCurrent(*context = (CUcontext)next++);
}
CUresult cuCtxDestroy(CUcontext context) { depth -= CURRENT == (long)context; OK; }
CUresult cuCtxPushCurrent(CUcontext context) { contexts[++depth] = (long)context; OK; }
CUresult cuCtxPopCurrent(CUcontext *context) { depth--; OK; }
CUresult cuCtxGetCurrent(CUcontext *context) { *context = (CUcontext)CURRENT; OK; }
CUresult cuCtxGetLimit(size_t *value, CUlimit limit) { *value = limit == CU_LIMIT_MALLOC_HEAP_SIZE ? 8 << 20 : 0; OK; }
static void deliver_to_host(void);
CUresult cuCtxSynchronize(void) { wait_for_gpu(__func__), deliver_to_host(); return is_reset ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { *device = CURRENT < 100 ? CURRENT - 1 : 0; return CURRENT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

// Loads. The exported calls build on each other, as a wrapping driver's do.

static void trace_options(const char *what, unsigned count, CUjit_option *keys, void **values) {
  for (unsigned i = 0; i < count; i++) {
    char text[64];
    snprintf(text, sizeof text, "%d=%ld", keys[i], (long)values[i]);
    trace(what, text);
  }
}

static CUresult load(CUmodule *module, const void *image) {
  if (!module || !image) return CUDA_ERROR_INVALID_VALUE;
  if (getenv("STAND_IN_STATUS")) return atoi(getenv("STAND_IN_STATUS"));
  (*module = NEW(struct CUmod_st))->serial = record("load", image);
  return is_refused("loaded:%d", (*module)->serial) ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

// Loads as the CUDA 11 runtime does, by a way that the shim does not see.
CUresult standInLoadPrivately(CUmodule *module, const void *image) { return load(module, image); }

CUresult cuModuleLoadData(CUmodule *module, const void *image) { return load(module, image); }
CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) { return load(module, image); }
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *keys, void **values) {
  trace_options("load-option", count, keys, values);
  return cuModuleLoadData(module, image);
}
CUresult cuModuleLoad(CUmodule *module, const char *path) {
  char *image = contents(path);
  return image ? load(module, image) : CUDA_ERROR_FILE_NOT_FOUND;
}
CUresult cuModuleUnload(CUmodule module) { trace("unload", ""), free(module); OK; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *(*function = NEW(struct CUfunc_st)) = (struct CUfunc_st){0, strdup(name), module};
  OK;
}
CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module) {
  *(*functions = NEW(struct CUfunc_st)) = (struct CUfunc_st){0, "infer_kernel", module};
  OK;
}
CUresult cuFuncGetModule(CUmodule *module, CUfunction function) { *module = function->owner; OK; }
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) { function->attributes[which] = value; OK; }
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
  if (function->is_kernel) abort();
  *value = which == CU_FUNC_ATTRIBUTE_BINARY_VERSION ? gpu(CURRENT && CURRENT < 100 ? CURRENT - 1 : 0) : function->attributes[which];
  OK;
}
// The answer tells which load the function is of.
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) {
  *blocks = ((CUmodule)function->owner)->serial;
  OK;
}

#ifndef OLD
CUresult cuFuncGetName(const char **name, CUfunction function) {
  *name = function->name;
  return function->is_kernel ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}
CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *keys, void **values, unsigned count,
                           CUlibraryOption *more_keys, void **more_values, unsigned more) {
  CUmodule module;
  CUresult status = load(&module, image);
  if (!status) (*library = NEW(struct CUlib_st))->module = *module;
  return status;
}
CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *keys, void **values, unsigned count,
                               CUlibraryOption *more_keys, void **more_values, unsigned more) {
  char *image = contents(path);
  return image ? cuLibraryLoadData(library, image, keys, values, count, 0, 0, 0) : CUDA_ERROR_FILE_NOT_FOUND;
}
CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) { *(*module = NEW(struct CUmod_st)) = library->module; OK; }
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  CUmodule hidden = memcpy(NEW(struct CUmod_st), &library->module, sizeof *hidden);
  *(*kernel = NEW(struct CUkern_st)) = (struct CUkern_st){{1, strdup(name), library}, {0, strdup(name), hidden}};
  OK;
}
CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) { *function = &kernel->function; OK; }
#endif

// The linker.

CUresult cuLinkCreate(unsigned count, CUjit_option *keys, void **values, CUlinkState *linker) {
  if (!CURRENT) return CUDA_ERROR_INVALID_CONTEXT;
  trace_options("link-option", count, keys, values);
  for (unsigned i = 0; i < count; i++) {
    if (keys[i] == CU_JIT_FALLBACK_STRATEGY) return CUDA_ERROR_INVALID_VALUE;
    if (keys[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES) values[i] = (void *)7;
  }
  OK;
}
CUresult cuLinkAddData(CUlinkState linker, CUjitInputType kind, void *data, size_t size, const char *name,
                       unsigned count, CUjit_option *keys, void **values) {
  record("link", data);
  return getenv("STAND_IN_LINKED") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}
CUresult cuLinkComplete(CUlinkState linker, void **cubin, size_t *size) {
  *size = image_size(*cubin = contents(getenv("STAND_IN_LINKED")));
  OK;
}
CUresult cuLinkDestroy(CUlinkState linker) { OK; }

// Launches and graphs.

static CUgraphNode add_node(CUgraph graph, CUgraphNodeType type, CUfunction function, CUgraph inner) {
  // A node reports a function even if it was made from a kernel.
  if (function && function->is_kernel) function = &((CUkernel)function)->function;
  graph->nodes[graph->count] = (struct CUgraphNode_st){type, function, inner};
  return &graph->nodes[graph->count++];
}

static CUresult launch(CUfunction function, CUstream stream) {
  if (stream && stream->capturing) return add_node(stream->capturing, CU_GRAPH_NODE_TYPE_KERNEL, function, NULL), CUDA_SUCCESS;
  int serial = ((CUmodule)function->owner)->serial;
  if (is_refused("launched:%d", serial)) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  char text[64];
  trace("launch", function->name), threads_launched += 32;
  snprintf(text, sizeof text, "%d-%d", getpid(), serial), trace("run", text);
  snprintf(text, sizeof text, "%d", function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]), trace("shared-limit", text);
  OK;
}

#define SHAPE unsigned a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned shared
CUresult cuLaunchKernel(CUfunction function, SHAPE, CUstream stream, void **arguments, void **extra) {
  // The one kernel that does run here is the shim's. A heap starts at its context's handle << 32.
  if (!strcmp(function->name, "sample_heap")) **(long **)arguments[0] = CURRENT << 32 | 0x8000;
  return launch(function, stream);
}
CUresult cuLaunchKernel_ptsz(CUfunction function, SHAPE, CUstream stream, void **arguments, void **extra) {
  return cuLaunchKernel(function, a, b, c, d, e, f, shared, stream, arguments, extra);
}
CUresult cuLaunchCooperativeKernel(CUfunction function, SHAPE, CUstream stream, void **arguments) { return launch(function, stream); }
CUresult cuLaunchGrid(CUfunction function, int width, int height) { return launch(function, NULL); }
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) { return launch(function, config->hStream); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { *stream = NEW(struct CUstream_st); OK; }
CUresult cuStreamSynchronize(CUstream stream) { OK; }
CUresult cuStreamDestroy(CUstream stream) { OK; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { OK; }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) { stream->capturing = NEW(struct CUgraph_st), captures++; OK; }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) { *graph = stream->capturing, stream->capturing = NULL, captures--; OK; }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) { *status = stream != CU_STREAM_PER_THREAD && stream->capturing; OK; }

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) { *graph = NEW(struct CUgraph_st); OK; }
CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
                        size_t count, CUgraphNodeParams *it) {
  int is_kernel = it->type == CU_GRAPH_NODE_TYPE_KERNEL, is_child = it->type == CU_GRAPH_NODE_TYPE_GRAPH;
  *node = add_node(graph, it->type, is_kernel ? it->kernel.func : NULL, is_child ? it->graph.graph : NEW(struct CUgraph_st));
  if (it->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) it->conditional.phGraph_out = &(*node)->inner;
  OK;
}
CUresult cuGraphAddNode_v3(CUgraphNode *, CUgraph, const CUgraphNode *, const CUgraphEdgeData *, size_t, CUgraphNodeParams *)
    __attribute__((alias("cuGraphAddNode_v2")));
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  for (size_t i = 0; nodes && i < *count; i++) nodes[i] = &graph->nodes[i];
  *count = graph->count;
  OK;
}
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { *type = node->type; OK; }
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *it) { *it = (CUDA_KERNEL_NODE_PARAMS){node->function}; OK; }
CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *it) { node->function = it->func; OK; }
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph) { *graph = node->inner; OK; }
static CUgraph copy_of(CUgraph graph) {
  CUgraph copy = memcpy(NEW(struct CUgraph_st), graph, sizeof *graph);
  for (CUgraphNode node = copy->nodes; node < copy->nodes + copy->count; node++) node->inner = node->inner ? copy_of(node->inner) : NULL;
  return copy;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  *(*executable = NEW(struct CUgraphExec_st)) = (struct CUgraphExec_st){*copy_of(graph), graph};
  OK;
}
CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *outcome) { executable->copy = *copy_of(graph); OK; }
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *it) {
  executable->copy.nodes[node - executable->source->nodes].function = it->func ?: (CUfunction)it->kern;
  OK;
}

static void run(CUgraph graph) {
  for (CUgraphNode node = graph->nodes; node < graph->nodes + graph->count; node++)
    if (node->function) launch(node->function, NULL); else run(node->inner);
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) { run(&executable->copy); OK; }

// Memory. With STAND_IN_DEVICE, all of it is that file, mapped at MEMORY: first what is lent, and
// then the allocations. Without, it reads as if each launched thread had added one to every counter.

#define MEMORY 0x200000000000ull
#define LENT_SIZE (128 << 20)
#define MEMORY_SIZE (1ull << 30)

static struct { CUdeviceptr start; size_t size; int is_live; } allocations[64];

static int has_memory(void) {
  static int is_mapped;
  const char *path = getenv("STAND_IN_DEVICE");
  if (path && !is_mapped) {
    int file = open(path, O_RDWR | O_CREAT, 0600);
    ftruncate(file, MEMORY_SIZE);
    is_mapped = mmap((void *)MEMORY, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, file, 0) != MAP_FAILED;
    close(file);
  }
  return is_mapped;
}

// Like NVIDIA's, this packs allocations at multiples of 512 bytes, and reuses an address at once.
static CUresult allocate(CUdeviceptr *start, size_t size) {
  CUdeviceptr next = MEMORY + LENT_SIZE;
  int i = 0;
  size = (size + 511) / 512 * 512;
  for (; allocations[i].size && (allocations[i].is_live || allocations[i].size < size); i++) next += allocations[i].size;
  if (!has_memory() || next + size > MEMORY + MEMORY_SIZE) return CUDA_ERROR_OUT_OF_MEMORY;
  allocations[i].size = allocations[i].size ?: size;
  allocations[i].is_live = 1;
  *start = allocations[i].start = next;
  OK;
}

static CUresult release(CUdeviceptr start) {
  char text[32];
  snprintf(text, sizeof text, "%lld", start);
  for (int i = 0; allocations[i].size; i++)
    if (allocations[i].start == start && allocations[i].is_live) return allocations[i].is_live = 0, trace("free", text), CUDA_SUCCESS;
  return start ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *start, size_t size) { return allocate(start, size); }
CUresult cuMemAllocManaged(CUdeviceptr *start, size_t size, unsigned flags) { return allocate(start, size); }
CUresult cuMemAllocAsync(CUdeviceptr *start, size_t size, CUstream stream) { return allocate(start, size); }
CUresult cuMemHostAlloc(void **start, size_t size, unsigned flags) { return allocate((CUdeviceptr *)start, size); }
CUresult cuMemAllocHost(void **start, size_t size) { return cuMemHostAlloc(start, size, 0); }
CUresult cuMemFree(CUdeviceptr start) { wait_for_gpu(__func__); return release(start); }
CUresult cuMemFreeAsync(CUdeviceptr start, CUstream stream) { return release(start); }
CUresult cuMemFreeHost(void *start) { return release((CUdeviceptr)start); }

// Each name has 64 bytes at the end of memory, at a place that its first letter gives. A
// library's lie 1 MiB lower.
CUresult cuModuleGetGlobal(CUdeviceptr *start, size_t *size, CUmodule module, const char *name) {
  *size = 64, *start = MEMORY + MEMORY_SIZE - 64 * name[0];
  OK;
}

#ifndef OLD
CUresult cuLibraryGetGlobal(CUdeviceptr *start, size_t *size, CUlibrary library, const char *name) {
  cuModuleGetGlobal(start, size, NULL, name), *start -= 1 << 20;
  OK;
}
#endif

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *start, const cuuint64_t *sizes,
                                const cuuint64_t *strides, const cuuint32_t *box, const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  *map = (CUtensorMap){{(long)start, sizes[rank - 1]}};
  OK;
}
CUresult cuTensorMapReplaceAddress(CUtensorMap *map, void *start) { map->opaque[0] = (long)start; OK; }

// Kernels see registered memory at VIEW, and what they write there reaches the host when it waits.
#define VIEW (MEMORY + MEMORY_SIZE / 4 * 3)
static struct { volatile unsigned *words; size_t count; } registered;

CUresult cuMemHostRegister(void *start, size_t size, unsigned flags) { registered.words = start, registered.count = size / 4; OK; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *view, void *start, unsigned flags) {
  return start == registered.words ? *view = VIEW, CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
static void deliver_to_host(void) {
  unsigned *view = (unsigned *)VIEW;
  for (size_t i = 0; i < registered.count && has_memory(); i++)
    if (view[i]) registered.words[i] = view[i], view[i] = 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { OK; }
CUresult cuEventRecord(CUevent event, CUstream stream) { OK; }
CUresult cuEventSynchronize(CUevent event) { wait_for_gpu(__func__); OK; }
CUresult cuEventDestroy(CUevent event) { OK; }

CUresult cuMemCreate(CUmemGenericAllocationHandle *memory, size_t size, const CUmemAllocationProp *kind, unsigned long long flags) {
  return kind->type == CU_MEM_ALLOCATION_TYPE_PINNED && kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
  *address = size == LENT_SIZE ? MEMORY : hint;
  OK;
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t size) { OK; }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr address) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle memory, unsigned long long flags) { OK; }
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *grants, size_t count) {
  return grants->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
// Only what is lent is cleared so, and a new file holds zeros.
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char byte, size_t size, CUstream stream) { threads_launched = 0; OK; }
CUresult cuMemsetD32Async(CUdeviceptr address, unsigned word, size_t count, CUstream stream) {
  for (size_t i = 0; has_memory() && i < count; i++) ((unsigned *)address)[i] = word;
  OK;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr address, const void *from, size_t size, CUstream stream) {
  if (has_memory()) memcpy((void *)address, from, size);
  OK;
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr address, size_t size, CUstream stream) {
  if (has_memory()) memcpy(to, (void *)address, size);
  OK;
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr address, size_t size) {
  if (has_memory()) memcpy(to, (void *)address, size);
  else for (size_t i = 0; i < size / 8; i++) ((unsigned long long *)to)[i] = threads_launched;
  OK;
}

// Like NVIDIA's, this gives the driver's own addresses, whatever else exports the same names.
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *found) {
  Dl_info self;
  dladdr(gpu, &self);
  void *library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  const char *suffixes[] = {version >= 13040 ? "_v3" : "_v2", "_v2", flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? "_ptsz" : "", ""};
  *function = getenv("STAND_IN_PRIVATE") && !strcmp(name, "cuModuleLoadData") ? load : NULL;
  for (int i = 0; i < 4 && !*function; i++) {
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffixes[i]);
    *function = dlsym(library, symbol);
  }
  return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
