"""Writes the bundles beside this script: moving averages, whose outputs are easy to check."""

from pathlib import Path

import torch
from torch import nn

import rushlight


class MovingAverage(nn.Module):
    """The mean of the latest samples, which it keeps as state, and which start as zeros."""

    window: torch.Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.register_buffer("window", torch.zeros(length))

    def forward(self, sample: torch.Tensor) -> torch.Tensor:
        self.window.copy_(torch.cat([self.window[1:], sample]))
        return self.window.sum(dim=0, keepdim=True) / len(self.window)


def main() -> None:
    samples = torch.tensor([8.0, 16.0, 4.0]).split(1)
    for length in (2, 4, 4096):
        program = rushlight.export(MovingAverage(length), samples[0], portable=True)
        program.save(Path(__file__).with_name(f"average_{length}.bpte"), cases=samples)


if __name__ == "__main__":
    main()
