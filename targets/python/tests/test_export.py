"""Exported programs compute what their models do, in int8 where that is asked for."""

import json
import re
import subprocess
import warnings
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import Wired, eager, needs_command, outputs_of, snr
from torch import Tensor, nn

from rushlight._export.calls import calibration_samples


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
    calls = [(sample,) for sample in samples]
    (actual,), (expected,) = outputs_of(exported, calls), eager(model, calls)
    np.testing.assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())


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


def test_calibration_is_whatever_holds_the_samples() -> None:
    model, batch = nn.Sequential(nn.Flatten(), nn.Linear(4, 2)), torch.randn(6, 2, 2)
    labelled = torch.utils.data.TensorDataset(batch, torch.arange(6))
    forms = (
        *(batch.split(1), batch.split(3), batch, list(batch), batch.double().numpy()),
        *(labelled.tensors, labelled, torch.utils.data.DataLoader(labelled, batch_size=4)),
    )
    expected = [batch[index : index + 1].tolist() for index in range(6)]
    for form in forms:
        assert [x.tolist() for (x,) in calibration_samples((batch[:1],), form)] == expected
    exported = rushlight.export(model, batch[:1], quantize="int8", calibration=forms[-1])
    np.testing.assert_allclose(run(exported, batch[5:])[0], model(batch[5:]), atol=0.03)

    # Two inputs, and an example that is itself a batch.
    pairs = calibration_samples((batch[:4], batch[:4, 0]), (batch, batch[:, 0]))
    assert [[x.tolist() for x in pair] for pair in pairs] == [
        [batch[:4].tolist(), batch[:4, 0].tolist()]
    ]


def test_a_budget_is_kept_or_refused(capsys: pytest.CaptureFixture[str]) -> None:
    layers = (nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 2, 3, 2, 1))
    model, x = nn.Sequential(*layers), torch.randn(1, 3, 32, 32)

    def within(**budget: Any) -> rushlight.Exported:
        return rushlight.export(model, x, quantize="int8io", calibration=x, **budget)

    with pytest.raises(rushlight.ExportError, match="no plan fits") as refusal:
        within(ram=1000)
    least = int(re.findall(r"(\d+) bytes of RAM", str(refusal.value))[0])
    exported = within(ram=least)
    # The 16 channels between the layers are never whole.
    assert exported.ram <= least < 16 * 32 * 32 + exported.stack
    assert snr(outputs_of(exported, [(x,)])[0], eager(model, [(x,)])[0]) > 30
    summary = f"On m4: {exported.ram:,} bytes of RAM with the stack, {exported.flash:,} bytes of"
    assert capsys.readouterr().err.startswith(summary)


@needs_command
def test_tools_name_each_layers_module_and_scale(tmp_path: Path) -> None:
    stem = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU())
    model = nn.Sequential(OrderedDict(stem=stem, head=nn.Conv2d(4, 3, 1)))
    x, file, dump = torch.randn(1, 2, 5, 5), tmp_path / "x.bpte", tmp_path / "dump"
    rushlight.export(model, x, quantize="int8", calibration=x).save(file)
    # The names outlast another optimization.
    subprocess.run(["rushlight", "optimize", file, "-o", file, "--board", "m55"], check=True)
    report = json.loads(subprocess.check_output(["rushlight", "profile", file, "--json"]))
    assert [step["module"] for step in report["steps"] if step["macs"]] == ["stem.0", "head"]

    for _ in range(2):
        subprocess.run(["rushlight", "run", file, "--dump", dump], check=True)
    steps = map(json.loads, (dump / "rushlight_steps.jsonl").read_text().splitlines())
    (step,) = (step for step in steps if step["module"] == "stem.0")
    levels = np.load(dump / step["file"]).astype(float).flatten()
    expected = stem(x).permute(0, 2, 3, 1).flatten()
    np.testing.assert_allclose((levels - step["zero_point"]) * step["scale"], expected, atol=0.03)


def test_executorch_runs_a_portable_program() -> None:
    from executorch.runtime import Runtime

    layers = (nn.Conv2d(2, 3, 3), nn.GRU(4, 3, batch_first=True))
    model = Wired(lambda conv, gru, x: gru(conv(x).relu().flatten(2))[0], *layers)
    x = torch.randn(1, 2, 4, 4)
    exported = rushlight.export(model, x, quantize="int8", calibration=x, portable=True)
    method = Runtime.get().load_program(exported.program).load_method("forward")
    np.testing.assert_allclose(method.execute([x])[0], model(x), atol=0.02)


def test_a_steep_function_of_an_input_stays_in_float() -> None:
    model, x = Wired(lambda linear, x: linear(x.log()), nn.Linear(8, 4)), torch.randn(9, 8) ** 4
    with pytest.warns(rushlight.FloatFallbackWarning, match="float: aten::log$"):
        exported = rushlight.export(model, x, quantize="int8", calibration=x)
    assert snr(run(exported, x)[0], model(x).numpy()) > 35


def test_an_offset_costs_no_accuracy() -> None:
    model, x = Wired(lambda linear, x: linear(x) * 2 + 1000, nn.Linear(4, 4)), torch.randn(4, 4)
    exported = rushlight.export(model, x, quantize="int8", calibration=[x])
    np.testing.assert_allclose(run(exported, x)[0], model(x), atol=0.05)


def test_float_fallback_is_named() -> None:
    model, x = Wired(lambda linear, x: linear(x.cumsum(1)), nn.Linear(4, 2)), torch.randn(1, 4)
    with pytest.warns(rushlight.FloatFallbackWarning, match="aten::cumsum"):
        rushlight.export(model, x, quantize="int8", calibration=[x])


def test_a_model_with_nothing_to_quantize_warns() -> None:
    model, x = nn.Linear(4, 2).double(), torch.randn(1, 4).double()
    with pytest.warns(rushlight.FloatFallbackWarning, match="aten::addmm"):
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
        ({"ram": -1}, "whole number of bytes"),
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
