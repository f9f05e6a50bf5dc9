"""A Triton kernel fills a PyTorch tensor. With `faulty`, it writes on into the next one.

Prints how many elements of that neighbour have changed, as JSON.
"""

import json
import sys

import torch
import triton
import triton.language as tl

LENGTH = 1024


@triton.jit
def fill_with_ones(target, BLOCK: tl.constexpr):
    tl.store(target + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)


def main() -> None:
    target, neighbour = (torch.zeros(LENGTH, device="cuda") for _ in range(2))
    fill_with_ones[(2 if "faulty" in sys.argv else 1,)](target, BLOCK=LENGTH)
    print(json.dumps({"changed": int(neighbour.cpu().count_nonzero())}))


if __name__ == "__main__":
    main()
