"""Whole networks, trained for a moment, go from PyTorch to the right answer on an emulated M4."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import eager, needs_command, outputs_of, snr
from torch import Tensor, nn


def pictures(count: int) -> tuple[Tensor, Tensor]:
    """Noisy pictures of a red, green or blue square, and each pixel's class: 0, or 1 to 3."""
    images, labels = 0.3 * torch.randn(count, 3, 32, 32), torch.zeros(count, 32, 32).long()
    for index, (top, left) in enumerate(torch.randint(16, (count, 2)).tolist()):
        images[index, index % 3, top : top + 16, left : left + 16] += 1
        labels[index, top : top + 16, left : left + 16] = 1 + index % 3
    return images, labels


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)),
        *(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(True)),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(double_convolution(*x) for x in ((3, 4), (4, 8), (8, 16)))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * x, x, 2, 2) for x in (8, 4))
        self.up = nn.ModuleList(double_convolution(2 * x, x) for x in (8, 4))
        self.head = nn.Conv2d(4, 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = [self.down[0](x)]
        for down in self.down[1:]:
            skipped.append(down(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for widen, up in zip(self.widen, self.up, strict=True):
            x = up(torch.cat([skipped.pop(), widen(x)], 1))
        return self.head(x)


class PreActivationBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU())
        self.residual = nn.Sequential(
            *(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)),
            *(nn.ReLU(), nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        return self.residual(activated) + (self.shortcut(activated) if self.shortcut else x)


def pre_activation_resnet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1, bias=False), PreActivationBlock(8, 8)),
        *(PreActivationBlock(8, 16), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Linear(16, 4)),
    )


def mobilenet_v3() -> nn.Module:
    models = pytest.importorskip("torchvision.models")
    return models.mobilenet_v3_small(num_classes=4, width_mult=0.5)


def answers(labels: Tensor, scores: Tensor) -> Tensor:
    """Each pixel's class, or for a classifier the square's."""
    return labels if scores.ndim == 4 else labels.amax((1, 2))


@needs_command
@pytest.mark.filterwarnings("error::rushlight.FloatFallbackWarning")
@pytest.mark.parametrize("build", [UNet, pre_activation_resnet, mobilenet_v3])
def test_a_network_answers_rightly_on_m4(build: Callable[[], nn.Module], tmp_path: Path) -> None:
    torch.manual_seed(0)
    model = build()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02 if build is UNet else 0.003)
    with torch.enable_grad():
        for _ in range(60):
            images, labels = pictures(12)
            optimizer.zero_grad()
            scores = model(images)
            nn.functional.cross_entropy(scores, answers(labels, scores)).backward()
            optimizer.step()
    torch.optim.swa_utils.update_bn([pictures(48)[0]], model)

    samples = pictures(24)[0].split(1)
    exported = rushlight.export(model, samples[0], quantize="int8", calibration=samples)
    images, labels = pictures(6)
    calls = [(image,) for image in images.split(1)]
    (scores,), (expected,) = outputs_of(exported, calls), eager(model, calls)
    print(f"{snr(scores, expected):.1f} dB")
    assert snr(scores, expected) > 20
    assert np.mean(scores[:, 0].argmax(1) == answers(labels, scores[:, 0]).numpy()) > 0.95

    # The board gives those scores too.
    exported.save(tmp_path / "network.bpte", cases=calls)
    subprocess.run(["rushlight", "verify", tmp_path / "network.bpte", "--board", "m4"], check=True)
