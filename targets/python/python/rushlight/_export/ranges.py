"""Calibration: the range of each tensor on typical inputs, and the int8 scale that covers it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Interpreter, Node

from rushlight._export.functional import Arguments, Functional

# The scale of a tensor that is always zero. It is fine enough for the bias of the next layer.
_SCALE_OF_ZEROS = 2.0**-12


class Quantization(NamedTuple):
    """`real = scale * (integer - zero_point)`"""

    scale: float
    zero_point: int


class Range(NamedTuple):
    """The least and the greatest of some values. Without values, `low` is above `high`."""

    low: float = math.inf
    high: float = -math.inf

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    @property
    def with_zero(self) -> "Range":
        """What a scale has to cover, since zero is always one of its levels."""
        return self | Range(0.0, 0.0)

    @property
    def width(self) -> float:
        """That of `with_zero`."""
        return self.with_zero.high - self.with_zero.low

    @property
    def magnitude(self) -> float:
        """Infinite too for a value such as `finfo.min`, whose square a float cannot hold."""
        magnitude = max(-self.with_zero.low, self.with_zero.high)
        return magnitude if magnitude < 1e18 else math.inf

    def quantization(self) -> Quantization:
        scale = self.width / 255 if self.width > 1e-30 else _SCALE_OF_ZEROS
        return Quantization(scale, -128 - round(self.with_zero.low / scale))


Ranges = dict[Node, Range]


def calibrate(model: Functional, samples: Iterable[Arguments]) -> Ranges:
    """The range of each float tensor. That of a tensor which holds a NaN is infinite."""
    recorder = _Recorder(model.module)
    model.run(samples, recorder.run)
    return recorder.ranges


class _Recorder(Interpreter):
    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.ranges: Ranges = defaultdict(Range)

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        is_known = node.op == "get_attr" and node in self.ranges
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        if is_float and value.numel() and not is_known:
            low, high = map(float, value.aminmax())
            self.ranges[node] |= Range(-math.inf, math.inf) if math.isnan(low) else Range(low, high)
        return value
