// Uses each kernel for the first time in another way, and prints a line of JSON for each way. The
// lines must not depend on whether the kernels are instrumented.
#include <cooperative_groups.h>
#include <cstdio>
#include <thread>
#include <vector>

#define KERNEL extern "C" __global__ void
#define ADDS(name, amount) KERNEL name(int *sum, int times) { atomicAdd(sum, amount * times); }

static int *sum;
static cudaStream_t stream;

static void say(const char *way, long more = 0) {
  int value = 0;
  cudaError_t status = cudaGetLastError();
  if (!status) status = cudaDeviceSynchronize();
  if (!status) status = cudaMemcpy(&value, sum, sizeof value, cudaMemcpyDeviceToHost);
  printf("{\"%s\": \"%s %d %ld\"}\n", way, cudaGetErrorName(status), value, more);
  cudaMemset(sum, 0, sizeof value);
  cudaDeviceSynchronize();
}

template <class Work> static cudaGraph_t captured(Work work) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  work();
  cudaStreamEndCapture(stream, &graph);
  return graph;
}

static cudaGraphExec_t run(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  return executable;
}

__device__ int total = 5, *alias = &total;
static __device__ int history[4] = {1, 2, 3, 4};
KERNEL write_variables(int index) { *alias += history[index]++; }
KERNEL read_variables(int *sum, int index) { *sum = 100 * total + history[index]; }

static void variables(const char *way) {
  int value = 7;
  write_variables<<<1, 1>>>(2);
  cudaMemcpyToSymbol(history, &value, sizeof value);
  write_variables<<<1, 1>>>(0);
  read_variables<<<1, 1>>>(sum, 0);
  cudaMemcpyFromSymbol(&value, total, sizeof value);
  say(way, value);
}

__constant__ int factors[2];
KERNEL read_constant(int *sum, int index) { *sum = *sum * 10 + factors[index]; }

static void constants() {
  static int values[][2] = {{1, 2}, {3, 4}, {5, 6}};
  auto step = [](int nth) {
    cudaMemcpyToSymbolAsync(factors, values[nth], sizeof factors, 0, cudaMemcpyHostToDevice, stream);
    read_constant<<<1, 1, 0, stream>>>(sum, 1);
  };
  step(0);
  run(captured([&] { step(1), step(2); }));
  say("constants");
}

KERNEL use_shared(int *sum, int last) {
  extern __shared__ volatile int words[];
  words[last] = last;
  *sum += words[last];
}

KERNEL count_cluster(int *sum) { atomicAdd(sum, cooperative_groups::this_cluster().num_blocks()); }

static void launch_cluster(unsigned blocks) {
  cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
  size.val.clusterDim = {blocks, 1, 1};
  cudaLaunchConfig_t config = {{blocks}, {1}, 0, stream, &size, 1};
  cudaLaunchKernelEx(&config, count_cluster, sum);
}

static void attributes() {
  for (int bytes : {1024, 100 << 10, 160 << 10}) {
    cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    use_shared<<<1, 1, bytes>>>(sum, bytes / 4 - 1);
  }
  use_shared<<<1, 1, 200 << 10>>>(sum, 0);
  say("shared memory", cudaGetLastError());
  launch_cluster(2);
  cudaFuncSetAttribute(count_cluster, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  launch_cluster(16);
  run(captured([] { launch_cluster(4); }));
  say("clusters");
}

// It has as many registers as still let all of an SM's threads be resident.
KERNEL meet(int *sum, const int *words, int stride) {
  int held[24], mixed = 0;
  for (int i = 0; i < 24; i++) held[i] = ((volatile int *)words)[i * stride];
  cooperative_groups::this_grid().sync();
  for (int i = 0; i < 24; i++) mixed = mixed * held[i] + held[23 - i];
  if (!blockIdx.x && !threadIdx.x) *sum = mixed + 1;
}

static void cooperative() {
  int each, multiprocessors, stride = 0;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, meet, 128, 0);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  void *arguments[] = {&sum, &sum, &stride};
  cudaLaunchCooperativeKernel((void *)meet, each * multiprocessors, 128, arguments);
  say("cooperative");
}

ADDS(add_in_threads, 1) ADDS(add_beside_capture, 1)

static void threads() {
  std::vector<std::thread> all;
  for (int i = 0; i < 8; i++) all.emplace_back([] { add_in_threads<<<1, 1, 0, cudaStreamPerThread>>>(sum, 1); });
  for (auto &thread : all) thread.join();
  run(captured([] {
    add_in_threads<<<1, 1, 0, stream>>>(sum, 10);
    std::thread([] { add_beside_capture<<<1, 1, 0, cudaStreamPerThread>>>(sum, 100); }).join();
  }));
  say("threads");
}

ADDS(add_in_node, 1) ADDS(add_after_change, 100) ADDS(add_after_update, 10000) ADDS(add_in_child, 1) ADDS(add_in_body, 1)

static void graphs() {
  cudaGraph_t graph = captured([] { add_in_node<<<1, 1, 0, stream>>>(sum, 3); });
  cudaGraphNode_t node;
  size_t count = 1;
  cudaKernelNodeParams before, after;
  cudaGraphGetNodes(graph, &node, &count);
  cudaGraphKernelNodeGetParams(node, &before);
  cudaGraphExec_t executable = run(graph);
  // A program may keep these pointers until it changes the node itself.
  cudaGraphKernelNodeGetParams(node, &after);
  say("node", (after.func == (void *)add_in_node) + 10 * (before.kernelParams == after.kernelParams && *(int *)before.kernelParams[1] == 3));
  after.func = (void *)add_after_change;
  cudaGraphExecKernelNodeSetParams(executable, node, &after);
  cudaGraphLaunch(executable, stream);
  cudaGraphExecUpdateResultInfo outcome;
  cudaGraphExecUpdate(executable, captured([] { add_after_update<<<1, 1, 0, stream>>>(sum, 2); }), &outcome);
  cudaGraphLaunch(executable, stream);
  say("changed nodes");

  cudaGraphCreate(&graph, 0);
  cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, captured([] { add_in_child<<<1, 1, 0, stream>>>(sum, 5); }));
  cudaGraphNodeParams choice = {cudaGraphNodeTypeConditional};
  cudaGraphConditionalHandleCreate(&choice.conditional.handle, graph, 1, cudaGraphCondAssignDefault);
  choice.conditional.type = cudaGraphCondTypeIf, choice.conditional.size = 1;
  cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &choice);
  int times = 70;
  void *arguments[] = {&sum, &times};
  cudaKernelNodeParams body = {(void *)add_in_body, 1, 1, 0, arguments};
  cudaGraphAddKernelNode(&node, choice.conditional.phGraph_out[0], nullptr, 0, &body);
  run(graph);
  say("nested graphs");
}

__device__ int *object;
KERNEL reserve() { *(object = (int *)malloc(4)) = 9; }
KERNEL release(int *sum) { printf("{\"printed\": %d}\n", *sum = *object), free(object); }

int main() {
  cudaMalloc(&sum, sizeof *sum), cudaMemset(sum, 0, sizeof *sum);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  variables("variables"), constants(), attributes(), cooperative(), threads(), graphs();
  reserve<<<1, 1>>>();
  release<<<1, 1>>>(sum);
  say("heap");
  cudaDeviceReset();
  cudaMalloc(&sum, sizeof *sum);
  variables("after a reset");
}
