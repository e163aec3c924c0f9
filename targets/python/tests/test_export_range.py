"""A program is right beyond the range of its calibration, or says where it has clamped."""

import math
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import (
    SEEDED_WITHOUT_FALLBACKS,
    Wired,
    needs_command,
    outputs_of,
    snr,
    snr_about_mean,
)
from torch import Tensor, nn

pytestmark = SEEDED_WITHOUT_FALLBACKS


def export(model: nn.Module, samples: Tensor, **options: Any) -> rushlight.Exported:
    options = {"quantize": "int8", "calibration": samples} | options
    return rushlight.export(model, samples[:1], **options)


def run(exported: rushlight.Exported, inputs: Tensor, output: int = 0) -> Tensor:
    return torch.from_numpy(outputs_of(exported, [(x,) for x in inputs.split(1)])[output][:, 0])


def test_an_anomaly_scores_higher_than_any_normal_sample() -> None:
    def score(coder: nn.Module, x: Tensor) -> Tensor:
        standard = (x - 3) / 2
        return (coder(standard) - standard).square().mean(1)

    model = Wired(score, nn.Sequential(nn.Linear(16, 4), nn.ReLU(), nn.Linear(4, 16)))
    normal = 3 + 2 * torch.randn(64, 16)
    inputs = 3 + torch.tensor([[2.0], [6], [20]]) * torch.randn(3, 16)
    assert model(inputs)[1] > 2 * model(normal).max()
    # The coder still reads a clamped input, so its part of a large score is off.
    np.testing.assert_allclose(run(export(model, normal), inputs), model(inputs), rtol=0.2)


def test_outputs_go_as_far_as_the_last_layers_sums() -> None:
    def heads(body: nn.Module, image: nn.Module, x: Tensor) -> tuple[Tensor, ...]:
        features = body(x).relu()
        return features.mean((2, 3)), image(x).exp()

    model = Wired(heads, nn.Conv2d(4, 32, 3, padding=1), nn.Conv2d(4, 2, 1))
    samples = torch.rand(16, 4, 16, 16) * 2 - 1
    samples[:, 1::2] = samples[:, ::2]
    model.layers[1].weight.copy_(torch.tensor([1.0, -1, 0.8, -0.7]).view(4, 1, 1))
    # Each element is in range, but channels that agreed in the calibration no longer do.
    unseen = torch.rand(4, 4, 1, 1).round().expand(4, 4, 16, 16) * 1.8 - 0.9
    exported = export(model, samples)
    for index, (expected, usual) in enumerate(zip(model(unseen), model(samples), strict=True)):
        assert expected.max() > 1.5 * usual.max()
        assert snr(run(exported, unseen, index), expected) > 30
    # The image before the mean is never whole in float, and images stay channels-last.
    assert exported.ram - exported.stack < 4 * 32 * 16 * 16
    method: Any = rushlight.Program(exported.program).methods["forward"]
    assert method.inputs[0].dim_order == method.outputs[1].dim_order == (0, 2, 3, 1)


@pytest.mark.parametrize(("quantize", "tolerance"), [("int8", 0), ("int8io", 1.3)])
def test_an_object_is_found_where_calibration_had_none(quantize: str, tolerance: float) -> None:
    def position(sharpen: nn.Module, x: Tensor) -> Tensor:
        cell = sharpen(x).flatten(1).argmax(1)
        return torch.stack([cell % 40, cell // 40], 1).float() * 16 + 4

    def pictures(count: int, columns: range) -> Tensor:
        images = 0.1 * torch.rand(count, 1, 10, 40)
        places = torch.randint(columns.start, columns.stop, (count,))
        images[torch.arange(count), 0, torch.randint(3, 7, (count,)), places] = 1
        return images

    model = Wired(position, nn.Conv2d(1, 1, 3, padding=1))
    model.layers[0].weight.fill_(0.05)[0, 0, 1, 1] = 1
    exported, unseen = (
        export(model, pictures(32, range(10, 30)), quantize=quantize),
        pictures(8, range(35, 40)),
    )
    np.testing.assert_allclose(run(exported, unseen), model(unseen), rtol=0, atol=tolerance)


def with_a_peak(peak: float) -> tuple[nn.Module, Tensor]:
    samples = torch.randn(100, 8)
    samples[17] = peak
    return nn.Sequential(nn.Linear(8, 2)), samples


@pytest.mark.parametrize(("peak", "precision"), [(40, "int8"), (400, "int16")])
def test_a_rare_peak_is_kept_with_the_precision_that_the_rest_needs(
    peak: float, precision: str
) -> None:
    model, samples = with_a_peak(peak)
    with pytest.warns(rushlight.CalibrationWarning, match="sample 17, .* ranges cover it"):
        exported = export(model, samples)
    unseen = torch.randn(100, 8)
    assert exported.precision == {"0": precision}
    assert snr(run(exported, samples[17:18]), model(samples[17:18])) > 30
    assert snr_about_mean(run(exported, unseen), model(unseen)) > 20


@pytest.mark.filterwarnings("ignore::rushlight.CalibrationWarning")
def test_a_peak_that_ruins_the_rest_is_refused_until_it_is_dropped() -> None:
    model, samples = with_a_peak(400)
    with pytest.raises(rushlight.ExportError, match=r"(?s)sample 17, .*drop_outliers=True"):
        export(model, samples, quantize="int8io")
    exported = export(model, samples, quantize="int8io", drop_outliers=True)
    assert snr_about_mean(run(exported, samples[18:]), model(samples[18:])) > 30
    assert "left out" in exported.report.notes[0]


@pytest.mark.parametrize("count", [12, 128])
def test_the_figure_is_that_of_new_inputs_about_their_mean(count: int, capsys: Any) -> None:
    model = nn.Sequential(nn.Linear(24, 24), nn.ReLU(), nn.Linear(24, 8))
    model[2].bias.add_(5)
    exported, unseen = export(model, torch.randn(count, 24)), torch.randn(300, 24)
    measured = snr_about_mean(run(exported, unseen), model(unseen))
    report = exported.report
    assert snr(run(exported, unseen), model(unseen)) > measured + 20
    assert (report.origin, report.samples) == ("held-out", count // 4)
    assert report.outputs[0].snr == pytest.approx(measured, abs=3)
    assert f"held-out samples: {report.outputs[0].snr:.1f} dB" in capsys.readouterr().err


def test_a_single_sample_is_no_measure() -> None:
    with pytest.warns(rushlight.CalibrationWarning, match="say nothing of other inputs"):
        assert export(nn.Linear(4, 4), torch.randn(1, 4)).report.origin == "calibration"


def beside_a_large_input(count: int) -> Tensor:
    """Inputs of which a model reads all but the last, which sets the scale."""
    return torch.cat([torch.randn(count, 8), 150 * torch.rand(count, 1)], 1)


def test_the_default_search_aims_for_20_decibels() -> None:
    model = nn.Sequential(nn.Linear(9, 1))
    model[0].weight[0, 8] = 0
    samples, unseen = beside_a_large_input(64), beside_a_large_input(100)
    plain = rushlight.prepare(model, samples[:1], calibration=samples)(unseen)
    assert 10 < snr_about_mean(plain, model(unseen)) < 20
    assert snr_about_mean(run(export(model, samples), unseen), model(unseen)) > 20


def test_a_single_probability_is_a_classifier() -> None:
    model = nn.Sequential(nn.Linear(9, 1, bias=False), nn.Sigmoid())
    model[0].weight.normal_()[0, 8] = 0
    samples, test = beside_a_large_input(64), beside_a_large_input(200)
    labels = (model(test) > 0.5).flatten().float()
    plain = export(model, samples, precision="int8", test=(test, labels))
    same = float(((run(plain, test) > 0.5).flatten() == labels).double().mean())
    assert plain.report.outputs[0].agreement == plain.report.accuracy == pytest.approx(same)
    exported = export(model, samples, min_accuracy=0.98)
    assert same < 0.98 < ((run(exported, test) > 0.5).flatten() == labels).double().mean()


@pytest.fixture(scope="module")
def clamping() -> tuple[rushlight.Exported, Tensor, Tensor]:
    """A program, inputs that it holds, and inputs that go beyond its first two tensors."""
    torch.manual_seed(0)
    layers = nn.Linear(8, 8), nn.Linear(8, 64), nn.Hardtanh(-0.2, 0.2), nn.Linear(64, 2)
    model, samples = nn.Sequential(*layers), torch.randn(64, 8)
    beyond = torch.cat([samples[:3] / 2, 100 * model[0].weight[:1].detach().sign()])
    return export(model, samples, test=beyond, min_snr=-math.inf), samples[:3] / 2, beyond


def test_the_program_and_the_report_say_what_was_clamped(clamping: Any) -> None:
    exported, within, beyond = clamping
    program = rushlight.Program(exported.program, watch_saturation=True)
    for x in within.split(1):
        program.run(x.numpy())
    # The model's own limits, which most elements reach, do not count.
    assert program.saturation() == []
    program.run(beyond[3:].numpy())
    given, first = program.saturation()
    assert (given.tensor, given.clamped, given.elements, given.share) == ("(input 0)", 8, 32, 0.25)
    assert -6 < given.range[0] < -2 and 2 < given.range[1] < 6
    assert (first.tensor, first.elements) == ("0", 32) and 0 < first.clamped <= 8
    assert exported.report.saturation == [given, first]
    assert "25.00%" in str(exported.report)
    with pytest.raises(ValueError, match="watch_saturation=True"):
        rushlight.Program(exported.program).saturation()


@needs_command
def test_the_command_says_what_was_clamped(clamping: Any, tmp_path: Path) -> None:
    exported, _, beyond = clamping
    exported.save(tmp_path / "model.pte")
    printed = []
    for x in (beyond[:1], beyond[3:]):
        np.save(tmp_path / "x.npy", x.numpy())
        command = ["rushlight", "run", "model.pte", "--input", "x.npy", "--saturation"]
        printed.append(subprocess.check_output(command, cwd=tmp_path, text=True))
    assert "none of the tensors" in printed[0]
    assert "clamped: (input 0): 8 of 8 elements (100.0%)" in printed[1]
    assert "clamped: 0: " in printed[1]
