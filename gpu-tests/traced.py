"""Work for the memory tracer. Prints JSON.

`gather` runs a kernel whose reads are known, and prints them. `cublas` multiplies two matrices, and
prints where they lie and a hash of their product.
"""

import hashlib
import json
import sys

import torch

GATHER = """
extern "C" __global__ void gather(const int *places, const float *cells, float *out) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x, place = places[thread];
  if (place % 3 != 0) out[thread] = cells[place];
}
"""
BLOCKS, THREADS = 600, 128


def gather() -> dict:
    count = BLOCKS * THREADS
    order = torch.randperm(count, dtype=torch.int32)
    places, cells, out = order.cuda(), torch.randn(count).cuda(), torch.zeros(count).cuda()
    kernel = torch.cuda._compile_kernel(GATHER, "gather")
    kernel(grid=(BLOCKS, 1, 1), block=(THREADS, 1, 1), args=[places, cells, out])
    torch.cuda.synchronize()
    reads = []
    for index, place in enumerate(order.tolist()):
        addresses = [places.data_ptr() + 4 * index, cells.data_ptr() + 4 * place]
        reads += [[*divmod(index, THREADS), hex(it), 4] for it in addresses[: 1 + (place % 3 != 0)]]
    return {"reads": reads}


def cublas() -> dict:
    factors = [torch.randn(*shape).cuda() for shape in ((256, 192), (192, 320))]
    product = (factors[0] @ factors[1]).cpu().numpy().tobytes()
    spans = [[it.data_ptr(), it.data_ptr() + it.nbytes] for it in factors]
    return {"product": hashlib.sha256(product).hexdigest()[:16], "factors": spans}


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps({"gather": gather, "cublas": cublas}[sys.argv[1]]()))
