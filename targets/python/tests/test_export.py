"""Exported programs compute what their models do, in int8 where that is asked for."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import Wired
from torch import Tensor, nn


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("hidden", torch.ones(1, 4))

    def forward(self, x: Tensor) -> Tensor:
        return self.hidden.copy_(torch.tanh(self.linear(x) + self.hidden)).clone()


@pytest.fixture(autouse=True)
def seeded() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)


def run(exported: rushlight.Exported, *inputs: Tensor) -> list[Any]:
    return rushlight.Program(exported.program).run(*(x.numpy() for x in inputs))


# ExecuTorch's own recipe raises on each of these, or leaves its layers in float.
TRAPS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "contiguous image": (lambda: nn.Conv2d(3, 4, 3), (1, 3, 6, 6)),
    "same padding": (
        lambda: nn.Conv2d(3, 4, (2, 3), padding="same", dilation=(1, 2)),
        (1, 3, 6, 6),
    ),
    "view after convolution": (
        lambda: Wired(lambda a, b, x: b(a(x).view(1, -1)), nn.Conv2d(3, 4, 3), nn.Linear(64, 2)),
        (1, 3, 6, 6),
    ),
    "one dimension": (
        lambda: nn.Sequential(nn.Conv1d(3, 4, 3), nn.MaxPool1d(2), nn.AvgPool1d(2)),
        (1, 3, 18),
    ),
    "training mode": (
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.5)),
        (1, 3, 6, 6),
    ),
    "filled tensor": (
        lambda: Wired(
            lambda linear, x: linear(torch.cat([x, x.new_full((2,), 1.5).unsqueeze(0)], 1)),
            nn.Linear(6, 2),
        ),
        (1, 4),
    ),
    "state": (Recurrent, (1, 4)),
}


@pytest.mark.parametrize("name", TRAPS)
def test_int8_follows_the_float_model(name: str) -> None:
    build, shape = TRAPS[name]
    model, samples = build(), [torch.randn(shape) for _ in range(8)]
    with warnings.catch_warnings():
        warnings.simplefilter("error", rushlight.FloatFallbackWarning)
        exported = rushlight.export(model, samples[0], quantize="int8", calibration=samples)
    assert model.training
    program = rushlight.Program(exported.program)
    for sample in samples:
        expected = model.eval()(sample).numpy()
        actual = program.run(sample.numpy())[0]
        np.testing.assert_allclose(actual, expected, atol=0.06 * np.abs(expected).max())


def test_an_lstm_multiplies_in_int8() -> None:
    model = Wired(lambda lstm, x: lstm(x)[0], nn.LSTM(3, 4))
    x = torch.randn(2, 1, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rushlight.FloatFallbackWarning)
        exported = rushlight.export(model, x, quantize="int8", calibration=[x])
    operators = rushlight.Program(exported.program).methods["forward"].operators
    assert "cortex_m::quantized_linear.out" in operators
    assert not any("mm" in operator for operator in operators)
    np.testing.assert_allclose(run(exported, x)[0], model(x), atol=0.02)


def test_int8io_records_its_scales() -> None:
    model, x = nn.Linear(5, 3), torch.randn(4, 5)
    exported = rushlight.export(model, x, quantize="int8io", calibration=[x], board="m55")
    program = rushlight.Program(exported.program)
    scale, zero, out_scale, out_zero = (
        program.run(method=name)[0]
        for name in ("input0_scale", "input0_zp", "output0_scale", "output0_zp")
    )
    (output,) = program.run((x.numpy() / scale + zero).round().clip(-128, 127).astype(np.int8))
    assert output.dtype == np.int8
    np.testing.assert_allclose((output.astype(int) - out_zero) * out_scale, model(x), atol=0.05)


def test_calibration_may_come_in_batches() -> None:
    model, batch = nn.Sequential(nn.Flatten(), nn.Linear(4, 2)), torch.randn(6, 2, 2)
    programs = {
        rushlight.export(model, batch[:1], quantize="int8", calibration=samples).program
        for samples in (batch.split(1), batch.split(3), batch)
    }
    assert len(programs) == 1


def test_an_offset_costs_no_accuracy() -> None:
    model, x = Wired(lambda linear, x: linear(x) * 2 + 1000, nn.Linear(4, 4)), torch.randn(4, 4)
    with pytest.warns(rushlight.FloatFallbackWarning, match="float: aten::add$"):
        exported = rushlight.export(model, x, quantize="int8", calibration=[x])
    np.testing.assert_allclose(run(exported, x)[0], model(x), atol=0.05)


def test_float_fallback_is_named() -> None:
    model, x = Wired(lambda linear, x: linear(x).erf(), nn.Linear(4, 2)), torch.randn(1, 4)
    with pytest.warns(rushlight.FloatFallbackWarning, match="aten::erf"):
        rushlight.export(model, x, quantize="int8", calibration=[x])


def test_state_starts_from_the_models_and_resets() -> None:
    model, x = Recurrent(), torch.randn(1, 4)
    program = rushlight.Program(rushlight.export(model, x).program)
    expected = [model(x), model(x)]
    for _ in range(2):
        for step in expected:
            np.testing.assert_allclose(program.run(x.numpy())[0], step, atol=1e-6)
        program.reset()


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_view_of_a_channels_last_tensor_keeps_its_order(quantize: Any) -> None:
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(2), nn.Linear(16, 2))
    x = torch.randn(1, 3, 6, 6).contiguous(memory_format=torch.channels_last)
    exported = rushlight.export(model, x, quantize=quantize, calibration=quantize and [x])
    np.testing.assert_allclose(run(exported, x)[0], model(x), atol=0.03 if quantize else 1e-5)


def test_unique_and_sort_with_dynamic_shapes() -> None:
    model = Wired(lambda x: (x.unique(), x.unique(dim=1), *x.sort(descending=True, stable=True)))
    shapes = (({1: torch.export.Dim("columns", max=9)},),)
    exported = rushlight.export(model, torch.randint(2, (2, 4)), dynamic_shapes=shapes)
    for x in (torch.randint(3, (2, 9)), torch.arange(18).view(2, 9), torch.ones(2, 3).long()):
        for actual, expected in zip(run(exported, x), model(x), strict=True):
            np.testing.assert_array_equal(actual, expected.numpy(), strict=True)


def test_a_map_takes_fewer_rows_than_its_example() -> None:
    model = Wired(lambda x: torch._higher_order_ops.map(lambda row: row * 2, x))
    shapes = (({0: torch.export.Dim("rows", max=5)},),)
    exported, x = rushlight.export(model, torch.ones(5, 4), dynamic_shapes=shapes), torch.rand(2, 4)
    np.testing.assert_array_equal(run(exported, x)[0], x * 2)


def test_our_operators_export() -> None:
    ops = rushlight.ops

    def wiring(x: Tensor, lhs: Tensor, rhs: Tensor) -> tuple[Tensor, ...]:
        flipped = ops.slice(x, [-1], [0], steps=[-2])
        return (
            *(flipped, ops.slice_grad(flipped, [4], [-1], [0], steps=[-2])),
            *(*ops.compact_indices(x, x[3:]), ops.invert_permutation(lhs[0])),
            *ops.coo_intersection(lhs, rhs, 3, 9),
        )

    inputs = [torch.tensor(x) for x in ([8, 5, 8, 7], [[2, 0, 1], [4, 4, 6]], [[1, 2], [6, 4]])]
    expected = [[7, 5], [0, 5, 0, 7], [2, 1, 2, 0], [7, 5, 8], [1, 2, 0]]
    expected += [[1, 2], [6, 4], [2, 0], [0, 1]]
    assert [output.tolist() for output in wiring(*inputs)] == expected
    exported = rushlight.export(Wired(wiring), tuple(inputs))
    assert [output.tolist() for output in run(exported, *inputs)] == expected


def test_slice_has_a_gradient() -> None:
    x = torch.zeros(5, requires_grad=True)
    with torch.enable_grad():
        (rushlight.ops.slice(x, [3], [0], steps=[-2]) * torch.tensor([2, 3])).sum().backward()
    assert x.grad.tolist() == [0, 3, 0, 2, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "m5"}, "not one of m0"),
        ({"quantize": "int4", "calibration": []}, "'int8' or 'int8io'"),
        ({"quantize": "int8"}, "calibration"),
        ({"quantize": "int8", "calibration": []}, "no samples"),
        ({"quantize": "int8", "calibration": [torch.ones(1, 3)]}, r"sample 0 is .*\[1, 3\], not"),
        (
            {"quantize": "int8", "calibration": [torch.full((1, 2), torch.nan)]},
            "sample 0 holds NaN",
        ),
        ({"quantize": "int8", "calibration": [], "dynamic_shapes": {}}, "static shapes"),
    ],
)
def test_bad_options_are_named(options: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        rushlight.export(nn.Linear(2, 2), torch.ones(1, 2), **options)


def test_a_failed_save_keeps_the_old_file(tmp_path: Path) -> None:
    exported = rushlight.export(nn.Linear(2, 2), torch.ones(1, 2))
    path = tmp_path / "a model.bpte"
    exported.save(path)
    with pytest.raises(ValueError, match=r"case 1 .*\[3, 2\].*\[1, 2\]"):
        exported.save(path, cases=[torch.ones(1, 2), torch.ones(3, 2)])
    with pytest.raises(ValueError, match=r"must end in \.pte"):
        exported.save(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == exported.bundle()
