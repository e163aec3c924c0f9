"""How a model is written down does not change the RAM and the time that it takes."""

from typing import Any

import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import SEEDED_WITHOUT_FALLBACKS, Wired, eager, outputs_of, snr, snr_about_mean
from torch import nn

pytestmark = SEEDED_WITHOUT_FALLBACKS


def exported(model: nn.Module, calls: Any, quantize: Any = "int8", **options: Any) -> Any:
    return rushlight.export(model.eval(), calls[0], quantize=quantize, calibration=calls, **options)


def test_every_way_to_scale_a_cameras_bytes_costs_the_same() -> None:
    calls = [(x,) for x in torch.randint(256, (12, 1, 64, 64, 3), dtype=torch.uint8)]
    mean, deviation = torch.tensor([[0.5, 0.4, 0.3], [0.2, 0.25, 0.3]]).view(2, 3, 1, 1)
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.AdaptiveAvgPool2d(1)
    figures = []
    for scaled in (
        lambda x: x / 127.5 - 1,
        lambda x: x / 255,
        lambda x: (x / 255 - mean) / deviation,
    ):
        model = Wired(
            lambda net, x, scaled=scaled: net(scaled(x.permute(0, 3, 1, 2).float())),
            nn.Sequential(*layers),
        )
        result = exported(model, calls, precision="int8")
        # The means of noise differ so little that a bias of half a step would drown them.
        assert snr_about_mean(outputs_of(result, calls)[0], eager(model, calls)[0]) > 22
        figures.append((result.ram, result.cycles))
    for each in zip(*figures, strict=True):
        assert max(each) < 1.05 * min(each)


def test_the_order_of_two_heads_does_not_change_the_ram() -> None:
    body = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 48, 3, 1, 1), nn.ReLU())
    layers = body, nn.Conv2d(48, 2, 1), nn.Conv2d(48, 4, 1)
    calls = [(x,) for x in torch.randn(4, 1, 3, 64, 64)]
    orders = (
        lambda body, classes, boxes, x: (classes(f := body(x)).softmax(1), boxes(f)),
        lambda body, classes, boxes, x: (boxes(f := body(x)), classes(f).softmax(1)),
    )
    first, second = (exported(Wired(it, *layers), calls, "int8io").ram for it in orders)
    features = 48 * 32 * 32
    assert max(first, second) < min(1.05 * first, 1.05 * second, features / 2)


def test_a_cache_that_is_written_at_a_position_is_held_once_in_int8() -> None:
    store = nn.Module()
    store.register_buffer("keys", torch.zeros(1, 256, 64))

    def attend(store: Any, key: Any, query: Any, x: Any, position: Any) -> Any:
        store.keys[:, position] = key(x)
        return query(x) @ store.keys.transpose(1, 2)

    model = Wired(attend, store, nn.Linear(64, 64), nn.Linear(64, 64))
    calls = [(torch.randn(1, 1, 64), torch.tensor([7 * at])) for at in range(16)]
    result = exported(model, calls)
    assert result.ram < 1.5 * store.keys.numel()
    assert snr(outputs_of(result, calls)[0], eager(model, calls)[0]) > 28


def test_a_float_batch_norm_is_part_of_a_chain() -> None:
    norms = nn.BatchNorm2d(6), nn.BatchNorm2d(6)
    for norm in norms:
        norm.running_mean.normal_()
        norm.running_var.uniform_(0.5, 2)
    layers = nn.Conv2d(3, 6, 3), norms[0], nn.ReLU(), norms[1], nn.Conv2d(6, 4, 3, padding=1)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()
    calls = [(torch.randn(1, 3, 12, 12),)]
    result = rushlight.export(model, calls[0])
    assert rushlight.Program(result.program).methods["forward"].operators == (
        "rushlight::chain.v1",
    )
    assert snr(outputs_of(result, calls)[0], eager(model, calls)[0]) > 110
