"""Correct work in many of NVIDIA's libraries. Prints a rounded sum of each step's results as JSON.

Arguments name the steps to run, if not all.
"""

import json
import sys

import torch
import triton
import triton.language as tl
from torch import nn
from triton.tools.tensor_descriptor import TensorDescriptor


def random(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device="cuda")


def trained(model: nn.Module, batch: torch.Tensor) -> list[torch.Tensor]:
    """One step, forwards and backwards."""
    model = model.to("cuda", batch.dtype)
    output = model(batch)
    output.float().square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    return [output, *model.parameters()]


def convolutions() -> list[torch.Tensor]:
    layers = [nn.Conv2d(3, 32, 7, 2, 3), nn.BatchNorm2d(32), nn.Conv2d(32, 24, 3, padding=1)]
    return trained(nn.Sequential(*layers), random(4, 3, 61, 67).half())


def transformer() -> list[torch.Tensor]:
    layer = nn.TransformerEncoderLayer(128, 4, 200, dropout=0, batch_first=True)
    return trained(layer, random(3, 77, 128).bfloat16())


def indexing() -> list[torch.Tensor]:
    values = random(100_003)
    ordered, places = values.sort()
    return [ordered, values[places[:999]], values.topk(17).values, (values > 1).nonzero()]


def transforms() -> list[torch.Tensor]:
    signals = [torch.fft.rfft(random(5, 1009)), torch.fft.fft2(random(3, 96, 128))]
    return [torch.view_as_real(signal) for signal in signals]


def factorizations() -> list[torch.Tensor]:
    matrix = random(131, 131)
    definite = matrix @ matrix.T + torch.eye(131, device="cuda")
    return [torch.linalg.cholesky(definite), torch.linalg.inv(definite), torch.linalg.qr(matrix).R]


def products() -> list[torch.Tensor]:
    """Hopper's own kernels, with each operand in both orders and tiles that overhang."""
    results = []
    for m, n, k in [(2048, 2048, 1024), (200, 1000, 328), (8, 4096, 4096), (4096, 24, 512)]:
        for a in (random(m, k).bfloat16(), random(k, m).bfloat16().T):
            results += [a @ random(k, n).bfloat16(), a @ random(n, k).bfloat16().T]
    a, b = (random(512, 256).to(torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device="cuda")
    results.append(torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16))
    images = random(16, 128, 28, 28).bfloat16().to(memory_format=torch.channels_last)
    results += trained(nn.Conv2d(128, 256, 3, padding=1), images.requires_grad_())
    query = random(2, 8, 333, 128).half().requires_grad_()
    nn.functional.scaled_dot_product_attention(query, query, query, is_causal=True).sum().backward()
    return [*results, query.grad]


@triton.jit
def tiled_product(a, b, c, depth, TILE: tl.constexpr):
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, depth, TILE):
        sums = tl.dot(a.load([row, k]), b.load([k, column]), sums)
    c.store([row, column], sums.to(tl.float16))


def tensor_maps() -> list[torch.Tensor]:
    tensors = [random(*shape).half() for shape in [(300, 520), (520, 200), (300, 200)]]
    maps = [TensorDescriptor.from_tensor(tensor, [64, 64]) for tensor in tensors]
    tiled_product[(5, 4)](*maps, 520, TILE=64)
    return tensors[2:]


def main() -> None:
    steps = [convolutions, transformer, indexing, transforms, factorizations, products, tensor_maps]
    for step in [step for step in steps if step.__name__ in sys.argv] or steps:
        torch.manual_seed(0)
        total = sum(float(tensor.detach().cpu().double().abs().sum()) for tensor in step())
        print(json.dumps({step.__name__: f"{total:.4g}"}), flush=True)


if __name__ == "__main__":
    main()
