// Correct code that synchronizes much, at sizes that fill a GPU. Prints whether each result is right.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <vector>

using Words = std::vector<unsigned>;
constexpr int COUNT = 1 << 18, THREADS = 128, ITEMS = 4, BLOCKS = 256;

// Sorts each tile, and replaces it with its running sums, less its total.
__global__ void block_algorithms(const unsigned *in, unsigned *out) {
  using Sort = cub::BlockRadixSort<unsigned, THREADS, ITEMS>;
  using Scan = cub::BlockScan<unsigned, THREADS>;
  using Reduce = cub::BlockReduce<unsigned, THREADS>;
  __shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; Reduce::TempStorage reduce; } room;
  __shared__ unsigned total;
  unsigned items[ITEMS], first = (blockIdx.x * THREADS + threadIdx.x) * ITEMS;
  for (int i = 0; i < ITEMS; i++) items[i] = in[first + i];
  Sort(room.sort).Sort(items);
  __syncthreads();
  unsigned sum = Reduce(room.reduce).Sum(items);
  if (threadIdx.x == 0) total = sum;
  __syncthreads();
  Scan(room.scan).InclusiveSum(items, items);
  for (int i = 0; i < ITEMS; i++) out[first + i] = items[i] - total;
}

// Each round adds one to the word that another block wrote in the round before.
__global__ void grid_barrier(unsigned *words) {
  auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < 8; round++) {
    unsigned word = words[(grid.thread_rank() + 3 * THREADS) % grid.size()];
    grid.sync();
    words[grid.thread_rank()] = word + 1;
    grid.sync();
  }
}

// Four lanes of each block contend. A wait is bounded, so that the kernel cannot hang.
__global__ void lock(unsigned *words) {
  for (int tries = 0; threadIdx.x % 64 < 2 && tries < 1 << 20; tries++) {
    if (atomicCAS(words, 0, 1)) {
      __nanosleep(20000);
      continue;
    }
    __threadfence();
    words[64]++;
    __threadfence();
    atomicExch(words, 0);
    break;
  }
}

// One thread's object becomes another's.
__global__ void heap(unsigned *words) {
  for (int round = 0; round < 4; round++) {
    unsigned *object = (unsigned *)malloc(16);
    object[round] = 1;
    atomicAdd(words, *(volatile unsigned *)(object + round));
    free(object);
  }
}

__global__ void rotate(const unsigned *in, unsigned *out) {
  int at = blockIdx.x * THREADS + threadIdx.x;
  out[at] = in[(at + THREADS) % (BLOCKS * THREADS)] + 1;
}

static void require(cudaError_t status) {
  if (!status) return;
  fprintf(stderr, "%s\n", cudaGetErrorName(status));
  exit(2);
}

static unsigned *on_device(const Words &words) {
  unsigned *copy;
  require(cudaMalloc(&copy, words.size() * sizeof(unsigned)));
  require(cudaMemcpy(copy, words.data(), words.size() * sizeof(unsigned), cudaMemcpyHostToDevice));
  return copy;
}

static void expect(const char *name, const unsigned *found, const Words &wanted) {
  Words words(wanted.size());
  require(cudaGetLastError());
  require(cudaMemcpy(words.data(), found, words.size() * sizeof(unsigned), cudaMemcpyDeviceToHost));
  printf("{\"%s\": %s}\n", name, words == wanted ? "true" : "false");
  fflush(stdout);
}

static void run_cub() {
  Words input(COUNT), wanted(COUNT);
  std::generate(input.begin(), input.end(), rand);
  unsigned *in = on_device(input), *out = on_device(input), *room = on_device(Words(4 * COUNT));
  size_t bytes = 4 * COUNT * sizeof(unsigned);

  wanted = input;
  for (auto tile = wanted.begin(); tile < wanted.end(); tile += THREADS * ITEMS) {
    auto end = tile + THREADS * ITEMS;
    std::sort(tile, end);
    std::partial_sum(tile, end, tile);
    std::for_each(tile, end, [total = end[-1]](unsigned &it) { it -= total; });
  }
  block_algorithms<<<COUNT / THREADS / ITEMS, THREADS>>>(in, out);
  expect("block sort, scan and reduction", out, wanted);

  std::partial_sum(input.begin(), input.end(), wanted.begin());
  require(cub::DeviceScan::InclusiveSum(room, bytes, in, out, COUNT));
  expect("device scan", out, wanted);
  require(cub::DeviceReduce::Sum(room, bytes, in, out, COUNT));
  expect("device reduction", out, {wanted.back()});
  std::sort(input.begin(), input.end());
  require(cub::DeviceRadixSort::SortKeys(room, bytes, in, out, COUNT));
  expect("device sort", out, input);
}

// The replays of a graph's node share their launch's id.
static void run_graph() {
  unsigned *a = on_device(Words(BLOCKS * THREADS)), *b = on_device(Words(BLOCKS * THREADS));
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  require(cudaStreamCreate(&stream));
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  rotate<<<BLOCKS, THREADS, 0, stream>>>(a, b);
  rotate<<<BLOCKS, THREADS, 0, stream>>>(b, a);
  require(cudaStreamEndCapture(stream, &graph));
  require(cudaGraphInstantiate(&executable, graph));
  for (int replay = 0; replay < 10; replay++) require(cudaGraphLaunch(executable, stream));
  expect("graph", a, Words(BLOCKS * THREADS, 20));
}

int main() {
  run_graph();
  // The trace must be registered again after this.
  require(cudaDeviceReset());
  run_cub();

  unsigned *words = on_device(Words(BLOCKS * THREADS));
  void *arguments[] = {&words};
  require(cudaLaunchCooperativeKernel(grid_barrier, BLOCKS, THREADS, arguments));
  expect("grid barrier", words, Words(BLOCKS * THREADS, 8));
  lock<<<64, THREADS>>>(words = on_device(Words(65)));
  expect("lock", words + 64, {4 * 64});
  heap<<<8, THREADS>>>(words = on_device({0}));
  expect("heap", words, {4 * 8 * THREADS});
}
