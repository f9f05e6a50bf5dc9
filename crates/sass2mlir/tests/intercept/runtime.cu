// Prints what the static CUDA runtime learns of the driver.
#include <cstdio>

int main() {
  int version = 0, count = 0;
  cudaDriverGetVersion(&version);
  printf("%d %s\n", version, cudaGetErrorName(cudaGetDeviceCount(&count)));
}
