"""Ten Triton kernels with one signature, built for a target with no GPU at hand.

Each takes two buffers of floats, a buffer for its results, and a length `n`. It runs in
`PROGRAMS` blocks, and stays within the first `PROGRAMS * 2048` floats of each buffer.
"""

from dataclasses import dataclass

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

PROGRAMS, WARPS, N = 1024, 4, 1000


@triton.jit
def row_of(n):
    columns = tl.arange(0, 1024)
    return tl.program_id(0) * 1024 + columns, columns < n


@triton.jit
def add(x, y, out, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at) * n)


@triton.jit
def gelu(x, y, out, n):
    at, inside = row_of(n)
    value = tl.load(x + at, mask=inside)
    tl.store(out + at, 0.5 * value * (1 + tl.erf(value * 0.70710678)), mask=inside)


@triton.jit
def softmax(x, y, out, n):
    at, inside = row_of(n)
    value = tl.load(x + at, mask=inside, other=-float("inf"))
    weight = tl.exp(value - tl.max(value, 0))
    tl.store(out + at, weight / tl.sum(weight, 0), mask=inside)


@triton.jit
def layer_norm(x, y, out, n):
    at, inside = row_of(n)
    value = tl.load(x + at, mask=inside, other=0.0)
    centred = tl.where(inside, value - tl.sum(value, 0) / n, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / n + 1e-5)
    tl.store(out + at, centred * scale * tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def dropout(x, y, out, n):
    at, inside = row_of(n)
    value = tl.load(x + at, mask=inside).to(tl.bfloat16)
    tl.store(out + at, tl.where(tl.rand(n, at) > 0.25, value * value, 0.0), mask=inside)


@triton.jit
def prefix_sum(x, y, out, n):
    at, inside = row_of(n)
    tl.store(out + at, tl.cumsum(tl.load(x + at, mask=inside, other=0.0), 0), mask=inside)


@triton.jit
def sort(x, y, out, n):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + at, tl.sort(tl.load(x + at)))


@triton.jit
def histogram(x, y, out, n):
    at, inside = row_of(n)
    bins = (tl.abs(tl.load(x + at, mask=inside)) * 999).to(tl.int32) % n
    tl.atomic_add(out + tl.program_id(0) * 1024 + bins, 1.0, mask=inside)


@triton.jit
def transpose(x, y, out, n):
    side = tl.arange(0, 32)
    at = tl.program_id(0) * 1024 + side[:, None] * 32 + side[None, :]
    tl.store(out + at, tl.trans(tl.load(x + at)) - tl.load(y + at))


@triton.jit
def product(x, y, out, n):
    """A tile of 32 rows is too small for Hopper's warpgroup operations."""
    side = tl.arange(0, 32)
    tile = side[:, None] * 32 + side[None, :]
    total = tl.zeros((32, 32), tl.float32)
    for step in range(n // 100):
        at = (tl.program_id(0) + step) * 1024 + tile
        total += tl.dot(tl.load(x + at).to(tl.float16), tl.load(y + at).to(tl.float16))
    tl.store(out + tl.program_id(0) * 1024 + tile, total)


KERNELS = [add, gelu, softmax, layer_norm, dropout, prefix_sum, sort, histogram, transpose, product]
NAMES = [kernel.__name__ for kernel in KERNELS]


@dataclass
class Built:
    cubin: bytes
    shared: int


def build(name: str, sm: int) -> Built:
    signature = {"x": "*fp32", "y": "*fp32", "out": "*fp32", "n": "i32"}
    aligned = {(nth,): [["tt.divisibility", 16]] for nth in range(3)}
    source = ASTSource(KERNELS[NAMES.index(name)], signature, attrs=aligned)
    built = triton.compile(source, target=GPUTarget("cuda", sm, 32), options={"num_warps": WARPS})
    return Built(built.asm["cubin"], built.metadata.shared)
