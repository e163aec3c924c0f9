"""`export` keeps a model's accuracy, says where it is lost, and chooses each module's precision."""

import copy
import math
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")

import torch
from comparison import SEEDED_WITHOUT_FALLBACKS, outputs_of, snr, snr_about_mean
from torch import Tensor, nn

pytestmark = SEEDED_WITHOUT_FALLBACKS


def export(model: nn.Module, samples: Tensor, **options: Any) -> rushlight.Exported:
    return rushlight.export(model, samples[:1], quantize="int8", calibration=samples, **options)


def simulated(model: nn.Module, samples: Tensor, **options: Any) -> nn.Module:
    """The quantized model in PyTorch, which is quicker to make than its program."""
    return rushlight.prepare(model, samples[:1], calibration=samples, **options)


def run(exported: rushlight.Exported, inputs: Tensor) -> Tensor:
    return torch.from_numpy(outputs_of(exported, [(x,) for x in inputs.split(1)])[0][:, 0])


def least_flash(refusal: Exception) -> int:
    return int(re.findall(r"(\d+) bytes of flash", str(refusal))[0])


def test_the_report_blames_weights_apart_from_activations(tmp_path: Path) -> None:
    model = nn.Sequential(OrderedDict((name, nn.Linear(32, 32)) for name in ("a", "b", "c")))
    samples, test = torch.rand(256, 32) - 0.5, torch.rand(48, 32) - 0.5
    exported = export(model, samples, precision={"": "int16", "b": "int4"}, test=test)
    report, measured = exported.report, snr_about_mean(run(exported, test), model(test))
    assert exported.precision == {"a": "int16", "b": "int4", "c": "int16"}
    assert (report.samples, report.origin) == (48, "test")
    assert report.outputs[0].snr == pytest.approx(measured, abs=0.01)
    same = run(exported, test).argmax(1) == model(test).argmax(1)
    assert report.outputs[0].agreement == pytest.approx(float(same.double().mean()))

    # Nearly all the noise is that of the int4 weights, and the result of `a` has none of it.
    a, b, c = report.modules.values()
    assert b.weights == pytest.approx(measured, abs=1.5)
    assert b.weights + 10 < b.activations < a.activations - 20
    assert c.snr == pytest.approx(measured, abs=0.5)
    assert a.snr > 40
    assert f"int4 {b.snr:.1f} {b.weights:.1f}" in " ".join(str(report).split())

    figure = report.plot(tmp_path / "report.svg")
    weights, activations = figure.axes[1].containers
    assert weights[1].get_width() > 90 > 10 > activations[1].get_width()
    assert (tmp_path / "report.svg").stat().st_size


def close_scores() -> tuple[nn.Module, Tensor]:
    """Scores whose differences are a few of the int8 steps that one far larger input sets."""
    model = nn.Sequential(nn.Linear(9, 8, bias=False), nn.Linear(8, 8, bias=False))
    model[0].weight.copy_(torch.eye(8, 9))
    nn.init.orthogonal_(model[1].weight)
    return model, torch.cat([torch.randn(400, 8), 150 * torch.rand(400, 1)], 1)


def test_a_classifier_keeps_its_top_classes_unless_a_budget_forbids(capsys: Any) -> None:
    model, samples = close_scores()
    plain = simulated(model, samples[:200])(samples)
    assert snr(plain, model(samples)) > 12
    assert (plain.argmax(1) == model(samples).argmax(1)).double().mean() < 0.88

    exported = export(model, samples[:200])
    assert exported.precision == {"0": "int16", "1": "int8"}
    assert "In int16: 0\n" in capsys.readouterr().err
    unseen = samples[200:]
    assert (run(exported, unseen).argmax(1) == model(unseen).argmax(1)).double().mean() > 0.95
    with pytest.raises(rushlight.ExportError, match="no plan fits") as refusal:
        export(model, samples[:200], precision="int8", flash=0)
    smallest = export(model, samples[:200], flash=least_flash(refusal.value))
    assert smallest.precision == {"0": "int8", "1": "int8"}


def test_int4_goes_where_it_costs_least_if_flash_is_short() -> None:
    # The weights have to outweigh the code of the loop for int4.
    model = nn.Sequential(nn.Linear(512, 96), nn.ReLU(), nn.Linear(96, 96), nn.Linear(96, 4))
    # The first layer's inputs span four dimensions, so rounding with them in hand loses little.
    samples = torch.randn(60, 4) @ torch.randn(4, 512)
    with pytest.raises(rushlight.ExportError, match="no plan fits") as refusal:
        export(model, samples, precision="int8", flash=0)
    budget = least_flash(refusal.value) - 8000
    exported = export(model, samples, flash=budget, min_accuracy=0.8)
    assert exported.flash <= budget
    assert exported.precision == {"0": "int4", "2": "int8", "3": "int8"}
    assert snr(run(exported, samples), model(samples)) > 25


def test_int16_is_tried_where_float_takes_too_much_ram() -> None:
    model = nn.Sequential(nn.Linear(4, 4000), nn.Linear(4000, 4))
    # No 8-bit weights reach 90 dB, and 4,000 floats take 16,000 bytes.
    with pytest.raises(rushlight.ExportError, match=r"RAM.*\nWith int16 in place of .* 90\."):
        export(model, torch.randn(8, 4), min_snr=90, ram=15000)


def test_a_metric_is_measured_and_demanded() -> None:
    model, samples = close_scores()
    test = samples[200:264], model(samples[200:264]) + 0.1 * torch.randn(64, 8)

    def metric(outputs: Tensor, labels: Tensor) -> Tensor:
        return -(outputs - labels).abs().mean()

    options = {"test": test, "metric": metric}
    exported = export(model, samples[:200], min_accuracy=-0.1, **options)
    measured = float(metric(run(exported, test[0]), test[1]))
    assert exported.report.accuracy == pytest.approx(measured)
    assert exported.report.model_accuracy == pytest.approx(-0.08, abs=0.01)
    assert measured >= -0.1
    with pytest.raises(rushlight.ExportError, match="the model itself has an accuracy of -0"):
        export(model, samples[:200], min_accuracy=0, **options)


@pytest.mark.parametrize("glitch", [1e4, math.inf])
def test_one_glitch_does_not_set_the_ranges(glitch: float) -> None:
    model, samples = nn.Linear(8, 8), torch.randn(40, 8)
    faulty = samples.clone()
    faulty[17, 3] = glitch
    with pytest.warns(rushlight.CalibrationWarning, match="in calibration sample 17, and"):
        quantized = simulated(model, faulty)
    assert snr(quantized(samples), model(samples)) > 35


def test_constant_calibration_is_pointed_out() -> None:
    with pytest.warns(rushlight.CalibrationWarning, match="input 0 is 0 throughout"):
        simulated(nn.Linear(2, 2), torch.zeros(4, 2))
    with pytest.warns(rushlight.CalibrationWarning, match="input 0 is the same in all 4"):
        simulated(nn.Linear(2, 2), torch.randn(1, 2).expand(4, 2))


def test_channels_of_very_different_sizes_are_equalized() -> None:
    first, depthwise = nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 3, groups=8)
    sizes = torch.logspace(-2, 0, 8)
    first.weight *= sizes.view(8, 1, 1, 1)
    first.bias *= sizes
    depthwise.weight /= sizes.view(8, 1, 1, 1)
    model, samples = nn.Sequential(first, nn.ReLU(), depthwise), torch.randn(48, 3, 6, 6)
    hidden = model[:2](samples[32:])
    step = hidden.max() / 255
    plain = snr(depthwise((hidden / step).round() * step), model(samples[32:]))
    assert snr(simulated(model, samples[:32])(samples[32:]), model(samples[32:])) > plain + 10


def test_int4_rounds_with_the_data_and_corrects_the_bias() -> None:
    model = nn.Conv2d(8, 16, 3)
    # Smooth images that are not centred, as those after a ReLU are.
    samples = nn.functional.interpolate(torch.rand(64, 8, 3, 3), size=12, mode="bilinear")
    unseen, nearest = samples[48:], copy.deepcopy(model)
    steps = model.weight.abs().amax((1, 2, 3), keepdim=True) / 7
    nearest.weight.copy_((model.weight / steps).round() * steps)
    actual = simulated(model, samples[:48], precision="int4")(unseen)
    assert snr(actual, model(unseen)) > snr(nearest(unseen), model(unseen)) + 10
    offsets = [(it - model(unseen)).mean((0, 2, 3)).norm() for it in (actual, nearest(unseen))]
    assert offsets[0] < offsets[1] / 10


def test_weights_that_layers_share_are_stored_once() -> None:
    layer, samples = nn.Linear(128, 128), torch.randn(8, 128)
    exported = export(nn.Sequential(layer, nn.ReLU(), layer, nn.ReLU(), layer), samples)
    assert len(exported.program) < 2 * layer.weight.numel()


def test_a_trained_model_exports_with_what_it_has_learned() -> None:
    model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 4)).eval()
    samples = torch.randn(128, 8)
    wanted = 4 * model(samples)
    prepared = rushlight.prepare(model, samples[:1], calibration=samples, precision="int4")
    optimizer = torch.optim.Adam(prepared.parameters(), lr=0.03)
    with torch.enable_grad():
        for _ in range(100):
            optimizer.zero_grad()
            nn.functional.mse_loss(prepared(samples), wanted).backward()
            optimizer.step()
    # Outputs of four times the size lie outside the calibrated range, so the scales have moved.
    actual = run(rushlight.export(prepared, samples[:1]), samples)
    assert snr(actual, wanted) > 15
    assert snr(actual, prepared(samples)) > 40
    assert prepared.to("meta")(samples.to("meta")).shape == wanted.shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int2"}, "not one of int4, int8, int16, float"),
        ({"precision": {"head": "int4"}}, "names 'head', which is not in"),
        ({"min_accuracy": math.nan}, "min_accuracy is NaN"),
        ({"test": []}, "test holds no samples"),
        ({"test": (torch.ones(4, 2), torch.ones(3).long())}, "has 3 labels for 4 inputs"),
        ({"test": (torch.ones(4, 2), torch.ones(4))}, "give a metric"),
    ],
)
def test_bad_demands_are_named(options: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        export(nn.Linear(2, 2), torch.randn(4, 2), **options)
