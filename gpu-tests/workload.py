"""Ordinary PyTorch work. Prints a hash of each result as JSON.

Arguments name the steps to run, if not all.
With --fence it also launches a bare fence loop, once from Triton and once from NVRTC.
"""

import hashlib
import json
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

Step = Callable[[], list[torch.Tensor]]

FENCE_LOOP = """
extern "C" __global__ void nvrtc_fence_loop(int turns, int *done) {
#pragma unroll 1
  for (int i = 0; i < turns; i++) __threadfence();
  *done = 1;
}
"""


@triton.jit
def scaled_softmax(source, target, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(source + places, mask=columns < width, other=-float("inf")) * 0.5
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(target + places, weights / tl.sum(weights, 0), mask=columns < width)


@triton.jit
def triton_fence_loop(turns, done):
    for _ in range(turns):
        tl.inline_asm_elementwise(
            "fence.sc.gpu; mov.u32 $0, 0;", "=r", [], dtype=tl.int32, is_pure=False, pack=1
        )
    tl.store(done, 1)


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def matmul() -> list[torch.Tensor]:
    types = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
    return [random(512, 384, dtype=it) @ random(384, 640, dtype=it) for it in types]


def convolution() -> list[torch.Tensor]:
    results = []
    for dtype in (torch.float32, torch.float16):
        image, weight = random(8, 32, 56, 56, dtype=dtype), random(64, 32, 3, 3, dtype=dtype)
        results.append(F.max_pool2d(F.conv2d(image, weight, padding=1).relu(), 2))
    return results


def attention() -> list[torch.Tensor]:
    results = []
    for dtype in (torch.bfloat16, torch.float32):
        query, key, value = (random(2, 8, 256, 64, dtype=dtype) for _ in range(3))
        results.append(F.scaled_dot_product_attention(query, key, value, is_causal=True))
    return results


def layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(F.gelu(x @ weight) + x, x.shape[-1:]).softmax(-1)


def compiled() -> list[torch.Tensor]:
    return [torch.compile(layer)(random(256, 512), random(512, 512))]


def triton_kernel() -> list[torch.Tensor]:
    source = random(128, 781)
    target = torch.empty_like(source)
    scaled_softmax[(128,)](source, target, 781, BLOCK=1024)
    return [target]


def cuda_graph() -> list[torch.Tensor]:
    x, weight = random(256, 512), random(512, 512)
    layer(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x, weight).cumsum(-1)
    for _ in range(3):
        x.add_(1)
        graph.replay()
    return [y]


def fence_loops() -> dict[str, int]:
    """Returns whether each loop ran to its end."""
    done = torch.zeros(2, dtype=torch.int32, device="cuda")
    triton_fence_loop[(1,)](100, done)
    kernel = torch.cuda._compile_kernel(FENCE_LOOP, "nvrtc_fence_loop")
    kernel(grid=(1, 1, 1), block=(32, 1, 1), args=[100, done[1:]])
    return dict(zip(("triton_fence_loop", "nvrtc_fence_loop"), done.tolist(), strict=True))


def digest(tensors: list[torch.Tensor]) -> str:
    data = (tensor.cpu().contiguous().view(torch.uint8).numpy().tobytes() for tensor in tensors)
    return hashlib.sha256(b"".join(data)).hexdigest()[:16]


def gpu_milliseconds(steps: list[Step]) -> float:
    """The GPU's time for `steps`. Replaying them as a graph leaves Python's time out."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for step in steps:
            step()
    times = []
    for _ in range(3):
        torch.cuda.synchronize()
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def main() -> None:
    steps = [matmul, convolution, attention, compiled, triton_kernel, cuda_graph]
    steps = [step for step in steps if step.__name__ in sys.argv] or steps
    for step in steps:
        torch.manual_seed(0)
        print(json.dumps({step.__name__: digest(step())}), flush=True)
    print(json.dumps({"gpu_ms": gpu_milliseconds([it for it in steps if it is not cuda_graph])}))
    if "--fence" in sys.argv:
        print(json.dumps(fence_loops()))


if __name__ == "__main__":
    main()
