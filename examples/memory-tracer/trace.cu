// Sends the host a record for each read of global memory, and counts the bytes.
//
//   sass2mlir intercept --config trace.toml --records reads.jsonl -- ./app
#include <sass2mlir.cuh>

__device__ unsigned long long bytes_read;

// trace.toml says where this is called, and with what.
__device__ void trace(const void *address, unsigned width, unsigned site) {
  // A generic address may lead to shared or local memory.
  if (width == 0 || !__isGlobal(address)) return;
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  atomicAdd(&bytes_read, width);
  sass2mlir::send(site, block, thread, address, width);
}
