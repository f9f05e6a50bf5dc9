"""A Triton softmax that does not subtract its row's maximum. With `faulty`, one input is too large.

Prints how many of its results are not finite, as JSON.
"""

import json
import sys

import torch
import triton
import triton.language as tl

WIDTH = 128


@triton.jit
def unstable_softmax(source, target, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    weights = tl.exp(tl.load(source + places))  # The overflow.
    tl.store(target + places, weights / tl.sum(weights, 0))


def main() -> None:
    source = torch.randn(8, WIDTH, device="cuda")
    if "faulty" in sys.argv:
        source[3, 5] = 100
    target = torch.empty_like(source)
    unstable_softmax[(8,)](source, target, BLOCK=WIDTH)
    # These kernels only pass the NaN on.
    doubled = (target * 2).sum(1)
    print(json.dumps({"rows": int((~doubled.cpu().isfinite()).sum())}))


if __name__ == "__main__":
    main()
