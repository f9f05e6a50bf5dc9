// Correct uses of memory that a checker could take for errors. Prints each one's result as JSON.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>

constexpr int BLOCKS = 16, THREADS = 128, WORDS = BLOCKS * THREADS;

static void require(cudaError_t status) {
  if (!status) return;
  fprintf(stderr, "%s\n", cudaGetErrorName(status));
  exit(2);
}

__device__ int total, weights[4] = {1, 2, 3, 4};

static void print_total(const char *name) {
  int value, zero = 0;
  require(cudaGetLastError());
  require(cudaDeviceSynchronize());
  require(cudaMemcpyFromSymbol(&value, total, sizeof value));
  require(cudaMemcpyToSymbol(total, &zero, sizeof zero));
  printf("{\"%s\": %d}\n", name, value);
}

__global__ void sum_backwards(int *end) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  end[-1 - i] = i;
  atomicAdd(&total, ((volatile int *)end)[-1 - i] * weights[i % 4]);
}

// Diverged threads take, use and free objects at once, and far more than the quarantine holds.
__global__ void churn_heap() {
  for (int turn = 0; turn < 1 + threadIdx.x % 3; turn++) {
    int words = 1 + (threadIdx.x * 7 + turn) % 90;
    volatile int *object = (int *)malloc(words * sizeof(int));
    if (!object) __trap();
    object[words - 1] = words;
    atomicAdd(&total, object[words - 1]);
    free((int *)object);
  }
}

__global__ void meet_at_grid_barrier(int *words) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  words[i] = i;
  cooperative_groups::this_grid().sync();
  atomicAdd(&total, words[WORDS - 1 - i]);
}

struct Words { int words[4]; };
__device__ __noinline__ int word_at(const int *words, int index) { return words[index]; }

__global__ void read_each_space(const __grid_constant__ Words argument) {
  __shared__ int shared[4];
  int local[4] = {5, 6, 7, 8}, index = threadIdx.x;
  shared[index] = 9;
  const int *spaces[] = {argument.words, shared, local, weights};
  for (const int *words : spaces) atomicAdd(&total, word_at(words, index));
}

static void use(int *words, cudaStream_t stream = 0) { sum_backwards<<<BLOCKS, THREADS, 0, stream>>>(words + WORDS); }

static void allocate_in_graph() {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  int *words;
  require(cudaStreamCreate(&stream));
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int size : {WORDS, 3 * WORDS}) {
    require(cudaMallocAsync(&words, size * sizeof(int), stream));
    use(words + size - WORDS, stream);
    require(cudaFreeAsync(words, stream));
  }
  require(cudaStreamEndCapture(stream, &graph));
  require(cudaGraphInstantiate(&executable, graph));
  for (int turn = 0; turn < 2; turn++) require(cudaGraphLaunch(executable, stream));
}

int main() {
  int *words;
  // The frees come while the kernels are still queued, and overfill the quarantine.
  for (int turn = 0; turn < 40; turn++) {
    require(cudaMallocAsync(&words, (8 + turn % 5) << 20, 0));
    use(words);
    require(cudaFreeAsync(words, 0));
  }
  print_total("stream_ordered");
  allocate_in_graph();
  print_total("graph");

  size_t pitch;
  require(cudaMallocPitch(&words, &pitch, THREADS * sizeof(int), BLOCKS));
  void *arguments[] = {&words};
  require(cudaLaunchCooperativeKernel((void *)meet_at_grid_barrier, BLOCKS, THREADS, arguments));
  print_total("grid_barrier");

  int *host = (int *)malloc(WORDS * sizeof(int));
  require(cudaHostRegister(host, WORDS * sizeof(int), cudaHostRegisterMapped));
  require(cudaHostGetDevicePointer(&words, host, 0));
  use(words);
  print_total("registered");
  require(cudaHostUnregister(host));

  for (const char *name : {"before_reset", "after_reset"}) {
    require(cudaMalloc(&words, WORDS * sizeof(int)));
    use(words);
    require(cudaFree(words));
    churn_heap<<<BLOCKS, THREADS>>>();
    read_each_space<<<1, 4>>>(Words{{1, 2, 3, 4}});
    print_total(name);
    require(cudaDeviceReset());
  }
}
