"""Small programs that between them call every `cortex_m::` operator."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from fixture import Fixture, Function
from quantized import CORES, calibrate, int8_fixtures

IMAGE, MATRIX = (1, 5, 7, 6), (3, 19)


def fixtures() -> Iterator[Fixture]:
    yield from _case("conv2d", nn.Conv2d(5, 7, 3, padding=1), IMAGE)
    yield from _case("conv2d_1x1", nn.Sequential(nn.Conv2d(5, 9, 1), nn.ReLU6()), IMAGE)
    yield from _case("conv2d_strided", nn.Conv2d(5, 4, (3, 2), (2, 3), bias=False), (2, 5, 7, 6))
    yield from _case("conv2d_dilated", nn.Conv2d(5, 3, 3, padding=2, dilation=2), IMAGE)
    yield from _case("conv2d_grouped", nn.Conv2d(4, 6, 3, groups=2), (1, 4, 5, 5))
    yield from _case(
        "conv2d_same", nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(5, 3, 2)), IMAGE
    )
    yield from _case("conv2d_one_channel", nn.Conv2d(1, 6, 3), (1, 1, 7, 6), cores=CORES)
    yield from _case("depthwise", nn.Conv2d(5, 5, 3, 2, 1, groups=5), IMAGE)
    yield from _case("depthwise_multiplier", nn.Conv2d(5, 10, 2, groups=5), IMAGE)
    yield from _case("transposed", nn.ConvTranspose2d(5, 3, 3, 2, 1), IMAGE)
    yield from _case("linear", nn.Sequential(nn.Linear(19, 7), nn.ReLU()), MATRIX, cores=CORES)
    yield from _case("batch_matmul", torch.bmm, (2, 3, 5), (2, 5, 4), cores=CORES)
    yield from _case("average_pool", nn.AvgPool2d(3, 2, 1, count_include_pad=False), IMAGE)
    yield from _case("max_pool", nn.MaxPool2d(3, 2, 1), IMAGE)
    yield from _case("add", lambda a, b: (a + b).relu(), MATRIX, MATRIX)
    yield from _case("subtract", torch.sub, MATRIX, MATRIX)
    yield from _case("multiply", torch.mul, MATRIX, MATRIX)
    yield from _case("divide", lambda a, b: a / b.sigmoid(), MATRIX, MATRIX)
    yield from _case("minimum", torch.minimum, MATRIX, MATRIX)
    yield from _case("maximum", torch.maximum, MATRIX, (1, 19))
    yield from _case("softmax", nn.Softmax(dim=1), MATRIX)
    yield from _case("pad", nn.ZeroPad2d((1, 0, 2, 1)), IMAGE)
    yield from _case("transpose", lambda x: x.permute(2, 0, 1), (3, 4, 5))
    yield from _case("tanh_float_io", torch.tanh, MATRIX, integer_io=False)

    # An image that the model itself makes is not channels-last, which brings the `_nhwc` forms.
    layers = (
        *(Function(lambda x: x.unsqueeze(0)), nn.Conv2d(3, 5, 3), nn.MaxPool2d(2)),
        *(nn.Conv2d(5, 5, 2, groups=5), nn.ConvTranspose2d(5, 2, 2, 2), nn.AvgPool2d(2)),
    )
    yield from _case("nhwc", nn.Sequential(*layers), (3, 10, 8))


def _case(
    name: str,
    model: Callable[..., Any],
    *shapes: tuple[int, ...],
    integer_io: bool = True,
    cores: tuple[str, ...] = CORES[:1],
) -> Iterator[Fixture]:
    """Two cases: one within the calibrated range, and one that saturates it."""
    module = model if isinstance(model, nn.Module) else Function(model)
    typical = tuple(torch.randn(shape) + 0.5 for shape in shapes)
    extreme = tuple(torch.randn(shape) * 4 for shape in shapes)
    calibrated = calibrate(module.eval(), typical, [typical])
    return int8_fixtures(name, calibrated, [typical, extreme], integer_io, cores)
