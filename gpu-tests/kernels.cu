// Launches the project's own kernels through the CUDA runtime, and prints what they did as JSON.
//
//   kernels          a hash of each kernel's output, and the time of infer_kernel
//   kernels counted  only launches whose instruction counts are known
#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "../kernels/infer.cu"
#include "../kernels/shapes.cu"

// Thread t executes one POPC in each of t turns.
KERNEL uneven_loop(unsigned *x) {
  unsigned value = x[threadIdx.x];
#pragma unroll 1
  for (int turn = 0; turn < threadIdx.x; turn++) value = value * 33 + __popc(value);
  x[threadIdx.x] = value;
}

constexpr int WORDS = 4096;
static unsigned *buffers[3];

template <class T> T *buffer(int index) { return reinterpret_cast<T *>(buffers[index]); }

// Fills each buffer with small numbers of type T.
template <class T> void fill() {
  std::vector<T> values(WORDS * sizeof(unsigned) / sizeof(T));
  for (size_t i = 0; i < values.size(); i++) values[i] = T((i * 7 + 3) % 11 + 1);
  for (unsigned *to : buffers) cudaMemcpy(to, values.data(), WORDS * sizeof(unsigned), cudaMemcpyHostToDevice);
}

// Prints a hash of all buffers, or else the error of the launch.
void report(const char *name) {
  cudaError_t error = cudaGetLastError();
  if (!error) error = cudaDeviceSynchronize();
  unsigned long long hash = 0;
  for (unsigned *from : buffers) {
    std::vector<unsigned> words(WORDS);
    cudaMemcpy(words.data(), from, WORDS * sizeof(unsigned), cudaMemcpyDeviceToHost);
    for (unsigned word : words) hash = (hash ^ word) * 0x100000001b3 + 1;
  }
  if (error) printf("{\"%s\": \"%s\"}\n", name, cudaGetErrorName(error));
  else printf("{\"%s\": \"%016llx\"}\n", name, hash);
}

#define RUN(type, kernel, grid, block, ...) (fill<type>(), kernel<<<grid, block>>>(__VA_ARGS__), report(#kernel))

void run_ordinary_kernels() {
  RUN(int, embed, 4, 64, buffer<int>(0), buffer<float>(1), 100, buffer<float>(2));
  RUN(float, matmul, dim3(4, 4), dim3(16, 16), buffer<float>(0), buffer<float>(1), 64, buffer<float>(2));
  RUN(float, softmax, 1, 32, buffer<float>(0));
  fill<float>(), cudaMemset(buffers[1], 0, 4);
  reduce<<<16, 1>>>(buffer<float>(0), buffers[1], buffer<float>(2)), report("reduce");
  RUN(int, scramble, 1, 128, buffers[0]);
  RUN(int, uneven_loop, 1, 64, buffers[0]);
  RUN(int, calls_printf, 1, 1, 21);
  RUN(int, rotates, 1, 1, buffers[0]);
  RUN(int, carry_chain, 1, 1, buffer<unsigned __int128>(0), 1);
  RUN(float, nan_payload, 1, 1, buffer<float>(0), 0);
  RUN(float, float_immediates, 1, 1, buffer<float>(0), buffer<double>(1), buffer<__half2>(2));
  RUN(double, divides, 1, 1, buffer<double>(0), buffer<long long>(1));
  RUN(int, eviction_hint, 1, 1, buffer<uint4>(0), buffer<uint4>(1));
  RUN(int, uniform_min_max, 1, 1, 9, 12, buffer<int>(0));
  RUN(int, recurses, 1, 1, buffer<int>(0));
  RUN(int, calls_through_pointer, 1, 1, buffer<int>(0));
}

// Prints the least of a few times, and whether the kernel wrote its result.
void time_fence_loop(const char *name, int turns) {
  cudaEvent_t start, stop;
  cudaEventCreate(&start), cudaEventCreate(&stop);
  cudaMemset(buffers[0], 0, 8);
  float least = 1e9, milliseconds;
  for (int round = 0; round < 5; round++) {
    // The stream waits until all three are queued, so that the time is the GPU's and not the host's.
    cudaLaunchHostFunc(0, [](void *) { usleep(20000); }, nullptr);
    cudaEventRecord(start);
    infer_kernel<<<1, 32>>>(turns, buffer<long long>(0));
    if (cudaError_t error = cudaGetLastError()) return (void)printf("{\"%s\": \"%s\"}\n", name, cudaGetErrorName(error));
    cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&milliseconds, start, stop);
    least = fminf(least, milliseconds);
  }
  long long cycles;
  cudaMemcpy(&cycles, buffers[0], 8, cudaMemcpyDeviceToHost);
  printf("{\"%s\": {\"us\": %.1f, \"wrote\": %s}}\n", name, least * 1000, cycles ? "true" : "false");
}

void replay_fence_loop() {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  infer_kernel<<<1, 32, 0, stream>>>(10, buffer<long long>(0));
  cudaError_t error = cudaGetLastError();
  cudaStreamEndCapture(stream, &graph);
  if (!error) error = cudaGraphInstantiate(&executable, graph, 0);
  if (!error) error = cudaGraphLaunch(executable, stream);
  if (!error) error = cudaStreamSynchronize(stream);
  printf("{\"infer_graph\": \"%s\"}\n", cudaGetErrorName(error));
}

int main(int arguments, char **) {
  for (unsigned *&it : buffers) cudaMalloc(&it, WORDS * sizeof(unsigned));
  if (arguments > 1) {
    infer_kernel<<<3, 64>>>(1000, buffer<long long>(0));
    uneven_loop<<<5, 64>>>(buffers[1]);
    matmul<<<dim3(4, 4), dim3(16, 16)>>>(buffer<float>(0), buffer<float>(1), 64, buffer<float>(2));
    return cudaDeviceSynchronize();
  }
  run_ordinary_kernels();
  time_fence_loop("infer_short", 1);
  time_fence_loop("infer_long", 20000);
  replay_fence_loop();
}
