// Room for the kernels that crates/judge assembles: it replaces this code, and keeps the parameters,
// the registers and the stack frame.
extern "C" __global__ void room(volatile int *in, volatile int *out, longlong2 constants) {
  volatile int frame[8];
  int held[72];
  frame[in[0]] = constants.x;
#pragma unroll
  for (int i = 0; i < 72; i++) held[i] = in[i];
#pragma unroll
  for (int i = 0; i < 72; i++) out[i] = held[71 - i] + frame[i % 8];
}
