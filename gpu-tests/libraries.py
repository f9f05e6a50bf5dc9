"""Correct work in many of NVIDIA's libraries. Prints a rounded sum of each step's results as JSON.

Arguments name the steps to run, if not all.
"""

import json
import sys

import torch
from torch import nn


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


def main() -> None:
    steps = [convolutions, transformer, indexing, transforms, factorizations]
    for step in [step for step in steps if step.__name__ in sys.argv] or steps:
        torch.manual_seed(0)
        total = sum(float(tensor.detach().cpu().double().abs().sum()) for tensor in step())
        print(json.dumps({step.__name__: f"{total:.4g}"}), flush=True)


if __name__ == "__main__":
    main()
