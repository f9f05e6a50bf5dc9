#include <cstdio>
#define KERNEL extern "C" __global__ void

KERNEL axpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

struct Job {
  char tag;
  double scale;
  double *out;
};

KERNEL fill(Job job, long long offset, int *absent) {
  job.out[threadIdx.x] = job.tag + job.scale * threadIdx.x + offset + (absent ? *absent : 0);
}

KERNEL through_both(volatile int *a, volatile int *b) {
  a[0] = 7;
  b[1] = b[0];
}

KERNEL greet(int n) { printf("%d of %d\n", threadIdx.x, n); }
