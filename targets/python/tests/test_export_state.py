"""Recurrent layers are one operator each, and state works with int8 inputs and outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import Wired, eager, outputs_of, snr
from torch import Tensor, nn

pytestmark = pytest.mark.filterwarnings("error::rushlight.FloatFallbackWarning")


@pytest.fixture(autouse=True)
def seeded() -> None:
    torch.manual_seed(0)


def lively(layer: nn.Module) -> nn.Module:
    """With its first weights a layer hardly remembers, so a wrong state would not show."""
    for values in layer.parameters():
        values.data *= 2
    return layer


def flat(outputs: Tensor, state: Any) -> tuple[Tensor, ...]:
    return outputs, *(state if isinstance(state, tuple) else (state,))


LAYERS: dict[str, tuple[Callable[[], nn.Module], list[tuple[int, ...]]]] = {
    "lstm": (
        lambda: Wired(
            lambda lstm, x, h, c: flat(*lstm(x, (h.tanh(), c))),
            lively(nn.LSTM(5, 9, num_layers=2, bidirectional=True)),
        ),
        [(12, 2, 5), (4, 2, 9), (4, 2, 9)],
    ),
    "gru": (
        lambda: Wired(
            lambda gru, x: flat(*gru(x)),
            lively(nn.GRU(5, 13, bidirectional=True, batch_first=True)),
        ),
        [(1, 100, 5)],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_recurrent_layer_is_not_unrolled(name: str) -> None:
    build, shapes = LAYERS[name]
    model, calls = build(), [tuple(map(torch.randn, shapes)) for _ in range(8)]
    exported = rushlight.export(model, calls[0], quantize="int8", calibration=calls)
    assert (
        f"rushlight::{name}.v1" in rushlight.Program(exported.program).methods["forward"].operators
    )
    assert len(exported.program) < 24_000
    for actual, expected in zip(outputs_of(exported, calls), eager(model, calls), strict=True):
        assert snr(actual, expected) > 32


def test_the_caller_feeds_int8_state_back_as_it_is() -> None:
    layers = lively(nn.LSTMCell(4, 8, bias=False)), nn.Linear(8, 3)

    def step(cell: nn.Module, head: nn.Module, x: Tensor, *state: Tensor) -> Any:
        h, c = cell(x, state)
        return head(h).log_softmax(1), h, c

    model, calls, expected = Wired(step, *layers), [], []
    state = [torch.zeros(1, 8)] * 2
    with torch.no_grad():
        for x in torch.randn(40, 1, 4):
            calls.append((x, *state))
            scores, *state = model(*calls[-1])
            expected.append(scores.numpy())
    exported = rushlight.export(model, calls[0], quantize="int8io", calibration=calls)
    program, actual = rushlight.Program(exported.program), []
    scale, zero = (program.run(method=f"output0_{name}")[0] for name in ("scale", "zp"))
    carried = [x.numpy() for x in calls[0][1:]]
    for x, *_ in calls:
        levels, *carried = program.run(x.numpy(), *carried)
        assert [part.dtype for part in carried] == [np.int8] * 2
        actual.append((levels.astype(float) - zero) * scale)
    assert snr(np.stack(actual), np.stack(expected)) > 35


class Streaming(nn.Module):
    """A convolution over its last four inputs, and a GRU cell that keeps its own state."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution, self.cell = nn.Conv1d(3, 6, 4), lively(nn.GRUCell(6, 8))
        self.register_buffer("window", torch.zeros(1, 3, 4))
        self.register_buffer("hidden", torch.full((1, 8), 0.5))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        self.window[..., :-1] = self.window[..., 1:].clone()
        self.window[..., -1] = x
        hidden = self.cell(self.convolution(self.window).flatten(1), self.hidden)
        self.hidden.copy_(hidden)
        return hidden, hidden.argmax(1)


def test_state_in_buffers_and_an_argmax_work_with_int8io() -> None:
    model, calls = Streaming(), [(x,) for x in torch.randn(40, 1, 3)]
    exported = rushlight.export(model, calls[0], quantize="int8io", calibration=calls)
    operators = rushlight.Program(exported.program).methods["forward"].operators
    assert not [name for name in operators if "quantize_per" in name]
    (hidden, best), expected = outputs_of(exported, calls), eager(model, calls)
    assert snr(hidden, expected[0]) > 30
    assert np.mean(best == expected[1]) > 0.9


def test_a_counter_outgrows_its_calibration() -> None:
    clock = nn.Module()
    clock.register_buffer("ticks", torch.zeros(1))
    model = Wired(
        lambda linear, clock, x: linear(x + clock.ticks.add_(1).sin()), nn.Linear(4, 4), clock
    )
    calls = [(x,) for x in torch.randn(100, 1, 4).clamp(-1, 1)]
    with pytest.warns(rushlight.FloatFallbackWarning):
        exported = rushlight.export(model, calls[0], quantize="int8", calibration=calls[:25])
    assert snr(outputs_of(exported, calls)[0], eager(model, calls)[0]) > 25
