// A shared library, and with -DPROGRAM a program that prints what the library's kernel computes.
#include <stdio.h>

extern "C" int scale_on_gpu(float *x);

#ifdef PROGRAM
int main() {
  float x = 10;
  int status = scale_on_gpu(&x);
  printf("{\"status\": %d, \"x\": %g}\n", status, x);
}
#else
__global__ void scale(float *x) { *x *= 1.5f; }

int scale_on_gpu(float *x) {
  float *copy;
  cudaMalloc(&copy, sizeof *x);
  cudaMemcpy(copy, x, sizeof *x, cudaMemcpyHostToDevice);
  scale<<<1, 1>>>(copy);
  if (cudaError_t error = cudaGetLastError()) return error;
  return cudaMemcpy(x, copy, sizeof *x, cudaMemcpyDeviceToHost);
}
#endif
