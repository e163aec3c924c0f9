"""The architectures of the benchmark: MLPerf Tiny's four, and small ones with awkward shapes."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor, nn


class Network(NamedTuple):
    build: Callable[[], nn.Module]
    input_shape: tuple[int, ...]


def seeded(network: Network) -> nn.Module:
    """The network with random weights that keep activations near unit size at any depth."""
    model = network.build()
    for layer in model.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.normal_(layer.weight, std=math.sqrt(2 / layer.weight[0].numel()))
            nn.init.normal_(layer.bias, std=0.1)
    return model.eval()


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class Gated(nn.Module):
    """Multiplies the input by a gate that is computed from it."""

    def __init__(self, *gate: nn.Module) -> None:
        super().__init__()
        self.gate = nn.Sequential(*gate, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    """Convolution and ReLU, padded as TensorFlow's "same" pads an image of even size."""
    before, total = (size - stride) // 2, size - stride
    if total % 2 == 0:
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, before, 1, groups), nn.ReLU())
    return nn.Sequential(
        nn.ZeroPad2d((before, total - before) * 2),
        nn.Conv2d(inputs, outputs, size, stride, groups=groups),
        nn.ReLU(),
    )


def separable(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(conv(inputs, inputs, size, stride, inputs), conv(inputs, outputs, 1))


def classifier(window: tuple[int, int], channels: int, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.AvgPool2d(window), nn.Flatten(), nn.Linear(channels, classes), nn.Softmax(dim=1)
    )


def perceptron(*widths: int) -> nn.Module:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def keyword_spotting() -> nn.Module:
    """DS-CNN."""
    return nn.Sequential(
        nn.ZeroPad2d((1, 1, 4, 5)),
        nn.Conv2d(1, 64, (10, 4), 2),
        nn.ReLU(),
        *(separable(64, 64) for _ in range(4)),
        classifier((25, 5), 64, 12),
    )


def image_classification() -> nn.Module:
    """ResNet-8."""

    def block(inputs: int, outputs: int, stride: int) -> nn.Module:
        body = nn.Sequential(conv(inputs, outputs, 3, stride), nn.Conv2d(outputs, outputs, 3, 1, 1))
        return Residual(body, nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else None)

    blocks = (block(16, 16, 1), block(16, 32, 2), block(32, 64, 2))
    return nn.Sequential(conv(3, 16), *blocks, classifier((8, 8), 64, 10))


def visual_wake_words() -> nn.Module:
    """MobileNetV1 at a quarter of its width."""
    widths = (8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256)
    blocks = (separable(a, b, stride=2 if b > a > 8 else 1) for a, b in pairwise(widths))
    return nn.Sequential(conv(3, 8, stride=2), *blocks, classifier((3, 3), 256, 2))


def _stack(shape: tuple[int, ...], layers: Callable[[], tuple[nn.Module, ...]]) -> Network:
    return Network(lambda: nn.Sequential(*layers()), shape)


MLPERF_TINY = {
    "kws": Network(keyword_spotting, (1, 1, 49, 10)),
    "ic": Network(image_classification, (1, 3, 32, 32)),
    "vww": Network(visual_wake_words, (1, 3, 96, 96)),
    "ad": Network(lambda: perceptron(640, *[128] * 4, 8, *[128] * 4, 640), (1, 640)),
}

GENERAL = {
    "odd_channels": _stack(
        (1, 3, 24, 24),
        lambda: (conv(3, 5), conv(5, 7), conv(7, 13, stride=2), conv(13, 17), conv(17, 3, 1)),
    ),
    "odd_separable": _stack(
        (1, 5, 24, 20),
        lambda: (separable(5, 7), separable(7, 13), separable(13, 17, 3, 2), separable(17, 5)),
    ),
    "odd_linear": Network(lambda: perceptron(67, 45, 17, 13, 5), (3, 67)),
    "five_by_five": _stack(
        (1, 2, 24, 24), lambda: (conv(2, 8, 5, 2), conv(8, 12, 5), separable(12, 8, 5))
    ),
    "one_dimensional": _stack(
        (1, 3, 128),
        lambda: (
            *(nn.Conv1d(3, 16, 7, stride=2, padding=3), nn.ReLU()),
            *(nn.Conv1d(16, 24, 3, padding=2, dilation=2), nn.ReLU()),
            *(nn.Conv1d(24, 24, 5, padding=2, groups=24), nn.ReLU()),
            nn.Conv1d(24, 7, 1),
        ),
    ),
    "dilated": _stack(
        (1, 8, 16, 16),
        lambda: (
            *(nn.Conv2d(8, 16, 3, padding=2, dilation=2), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, padding=3, dilation=3, groups=16), nn.ReLU()),
            nn.Conv2d(16, 8, 3, stride=(3, 2), dilation=(1, 2)),
        ),
    ),
    "depth_multiplier": _stack(
        (1, 3, 24, 24),
        lambda: (conv(3, 12, groups=3), conv(12, 24, 3, 2, groups=12), conv(24, 4, 1)),
    ),
    "transposed": _stack(
        (1, 16, 6, 6),
        lambda: (
            *(nn.ConvTranspose2d(16, 13, 4, stride=2, padding=1), nn.ReLU()),
            nn.ConvTranspose2d(13, 3, 2, stride=2),
        ),
    ),
    "pooling": _stack(
        (1, 3, 32, 32),
        lambda: (
            *(conv(3, 13), nn.MaxPool2d(2), conv(13, 16, 1), nn.MaxPool2d(3, 1, 1)),
            *(nn.AvgPool2d(2), nn.ZeroPad2d((1, 0, 0, 1)), nn.AvgPool2d(3, 2)),
        ),
    ),
    "gated": _stack(
        (1, 4, 16, 16),
        lambda: (
            conv(4, 24),
            Gated(nn.AvgPool2d(16), conv(24, 6, 1), nn.Conv2d(6, 24, 1)),
            Residual(Gated(nn.Conv2d(24, 24, 1))),
            conv(24, 4, 1),
        ),
    ),
}

FLOAT_IO = _stack((1, 3, 20, 20), lambda: (conv(3, 8), separable(8, 16), nn.Conv2d(16, 3, 1)))
