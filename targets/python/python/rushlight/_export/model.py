"""`rushlight.export` and `rushlight.prepare`: their arguments, warnings and summary."""

import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import torch
from torch.export import ExportedProgram

from rushlight._error import ExportError
from rushlight._export.accuracy import FAITHFUL_SNR, Demands, Metric
from rushlight._export.calls import Inputs
from rushlight._export.data import Data, read_calibration, read_test
from rushlight._export.exported import Exported
from rushlight._export.functional import operator_name, tensors
from rushlight._export.guard import checked_export
from rushlight._export.integers import prepare_for_training
from rushlight._export.labels import labelled_module, planned_as
from rushlight._export.precision import Mix, Precision, checked_mix, inherited
from rushlight._export.progress import Progress
from rushlight._export.report import summary
from rushlight._export.samples import CalibrationWarning
from rushlight._export.sources import model_and_example
from rushlight._export.steps import Checked, Job, Recipe, Target, quietly
from rushlight._export.stream import Recordings
from rushlight._export.training import Prepared

Quantize: TypeAlias = Literal["int8", "int8io"]

# Each board's instruction set.
_ISAS = {
    "m0": "armv6m",
    "m0plus": "armv6m",
    "m3": "armv7m",
    "m4": "dsp",
    "m7": "dsp",
    "m33": "dsp",
    "m55": "helium",
    "m4+nofp": "dsp",
    "m33+nofp": "dsp",
    "m33+nodsp": "armv7m",
    "m55+nomve": "dsp",
    "m55+nomve.fp": "helium",
    "m55+nofp": "helium",
    "rv32": "rv32",
    "rv32+f": "rv32",
    "rv32v": "rv32v",
    "xtensa": "xtensa",
}
# Without another demand, this signal-to-noise ratio tells a broken program from a working one.
_MIN_SNR = 10.0


class FloatFallbackWarning(UserWarning):
    """Part of a quantized model still computes in float, which is slow on a microcontroller."""


def export(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Inputs | None = None,
    *,
    quantize: Quantize | None = None,
    calibration: Iterable[Any] | Recordings | None = None,
    drop_outliers: bool = False,
    precision: Precision | Mapping[str, Precision] | None = None,
    test: Iterable[Any] | Recordings | None = None,
    metric: Metric | None = None,
    min_accuracy: float | None = None,
    board: str = "m4",
    ram: int | None = None,
    flash: int | None = None,
    portable: bool = False,
    dynamic_shapes: Any = None,
    min_snr: float | None = None,
    quiet: bool = False,
) -> Exported:
    """Exports a copy of `model`, in evaluation mode, as a program that is optimized for `board`.

    The program is run and compared with the model before it is returned.

    Args:
        model: Buffers that it changes become state, which starts from their present values.
            One from `prepare` brings its own scales, and needs no `quantize` or `calibration`.
            An `ExportedProgram` brings its own example and dynamic shapes.
        example_inputs: A tensor, or a tuple of arguments. They fix shapes and dtypes.
        quantize: "int8" computes in int8 between float inputs and outputs; "int8io" takes
            and returns int8 as well. None keeps the model's dtypes.
        calibration: Typical inputs, from which quantization learns each tensor's range:
            samples, batches, a `DataLoader`, or one batch. Labels after the inputs are ignored.
            For a model with state they are in order, and `Recordings` holds several such streams.
        drop_outliers: Leaves out the few samples whose peaks are over 8 times all the others'.
        precision: "int4", "int8", "int16" or "float", for all modules or for some by name. The
            others are int8, or whatever is cheapest if that misses `min_accuracy` or `min_snr`.
        test: Inputs, with or without labels, on which the program is measured. It takes the forms
            of `calibration`, of which a part is used by default.
        metric: From all outputs and all labels to a number that is higher for better outputs.
            Without labels, it gets the model's outputs in their place.
        min_accuracy: The least `metric`. Without one, the least share of top classes that are
            right, or without labels that are the model's.
        board: The core to optimize for. The program is right on all of them.
        ram: Asks for the fastest program that needs at most so many bytes of RAM, with its stack.
        flash: Likewise for the bytes of its file and its code.
        portable: Gives a program of ExecuTorch's own operators, which its runtime also runs. In
            int8 that is a plain graph of quantize, dequantize and float operators.
        dynamic_shapes: As for `torch.export.export`, each with a maximum. Not for int8.
        min_snr: The least signal-to-noise ratio, in decibels, that a quantized program's outputs
            must have about their mean. Without this and `min_accuracy` it is 10, and the
            program gets the precision for 20, or for 19 top classes in 20, if any mix has it.
        quiet: Prints neither progress nor the closing summary on standard error.

    Raises:
        TypeError: `model` is something else, and the message says what to do with it.
        ExportError: The program cannot be made, cannot run, or does not give the model's
            results, and the message names the module and the line. Or it exceeds a budget,
            or no mix of precisions is accurate enough.

    Warns:
        FloatFallbackWarning: An operator stays in float, though `precision` does not ask for it.
        CalibrationWarning: The calibration data is constant, or has outliers.
    """
    if board not in _ISAS:
        raise ValueError(f"board is {board!r}, not one of {', '.join(_ISAS)}")
    if isinstance(model, Prepared):
        quantize, calibration = _as_prepared(model, quantize, calibration, precision)
    if (quantize is None) != (calibration is None):
        raise ValueError("quantize and calibration (typical inputs) go together")
    if quantize is None and any(it is not None for it in (precision, test, metric, min_accuracy)):
        raise ValueError("precision, test, metric and min_accuracy need quantize")
    if quantize is not None and dynamic_shapes is not None:
        raise ValueError("int8 operators need static shapes: drop dynamic_shapes or quantize")
    for name, least in (("min_snr", min_snr), ("min_accuracy", min_accuracy)):
        if least is not None and math.isnan(least):
            raise ValueError(f"{name} is NaN, not a number")
    for name, budget in (("ram", ram), ("flash", flash)):
        if budget is not None and not (isinstance(budget, int) and 0 <= budget < 2**32):
            raise ValueError(f"{name} is {budget!r}, not a whole number of bytes under 4 GiB")

    # Tracing the module of an `ExportedProgram` again would lose its dynamic shapes.
    keeps_shapes = isinstance(model, ExportedProgram) and not (quantize or dynamic_shapes)
    traced = model if keeps_shapes else None
    with quietly():
        model, example = model_and_example(model, example_inputs)
        recipe, data = None, None
        if quantize is not None:
            _check_quantize(quantize)
            data = read_calibration(model, example, calibration, drop_outliers, test is None)
            demands = data.demands if test is None else read_test(model, example, test)
            demands = replace(demands, metric=metric, min_accuracy=min_accuracy)
            if min_snr is not None:
                demands = replace(demands, min_snr=min_snr)
            elif min_accuracy is None:
                least = FAITHFUL_SNR if data.outliers else _MIN_SNR
                demands = replace(demands, min_snr=least, prefers_faithful=True)
            recipe = _recipe(model, quantize, precision, data, demands)
    notes = data.notes if data else []
    _warn_of(notes)
    target, progress = Target(_ISAS[board], portable, ram, flash), Progress(not quiet)
    job = Job(model, example, dynamic_shapes, recipe, target, progress, traced)
    with quietly(), closing(progress), _naming_outliers(data):
        checked, measured = checked_export(job)
    if recipe and not portable and (names := _unasked_floats(checked, recipe.pinned)):
        warnings.warn(f"these operators stay in float: {', '.join(names)}", FloatFallbackWarning, 2)
    exported = Exported(job, checked, measured, notes)
    if not quiet:
        print(
            f"On {board}: {exported.ram:,} bytes of RAM with the stack, "
            f"{exported.flash:,} bytes of flash with the code, about {exported.cycles:,} cycles",
            *(summary(*measured) if measured else ()),
            sep="\n",
            file=sys.stderr,
        )
    return exported


def prepare(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Inputs | None = None,
    *,
    calibration: Iterable[Any] | Recordings,
    drop_outliers: bool = False,
    quantize: Quantize = "int8",
    precision: Precision | Mapping[str, Precision] | None = None,
) -> Prepared:
    """A copy of `model` that rounds as its program will. Train it, and then give it to `export`.

    It starts as `export` would quantize it, and learns its scales along with its weights. Its batch
    norms are folded and its dropout is off, as in evaluation mode. The arguments are `export`'s.

    Raises:
        ExportError: The model cannot be quantized, or writes to a buffer or an input.
    """
    _check_quantize(quantize)
    with quietly():
        model, example = model_and_example(model, example_inputs)
        data = read_calibration(model, example, calibration, drop_outliers, holds_out=False)
        demands = replace(data.demands, min_snr=FAITHFUL_SNR if data.outliers else -math.inf)
        recipe = _recipe(model, quantize, precision, data, demands)
    _warn_of(data.notes)
    # The graph is the same for every board.
    job = Job(model, example, None, recipe, Target("portable", portable=False), Progress(False))
    with quietly(), _naming_outliers(data):
        return prepare_for_training(job, recipe)


def _as_prepared(
    model: Prepared, quantize: Quantize | None, calibration: Any, precision: Any
) -> tuple[Quantize, Any]:
    """`quantize` and `calibration` for a prepared model."""
    own: Quantize = "int8io" if model.preparation.integer_io else "int8"
    if quantize not in (None, own) or precision is not None:
        raise ValueError("a prepared model keeps the quantize and the precision given to prepare")
    return own, model.preparation.samples if calibration is None else calibration


def _check_quantize(quantize: Any) -> None:
    if quantize not in ("int8", "int8io"):
        raise ValueError(
            f"quantize is {quantize!r}, not None, 'int8' or 'int8io'. See also precision"
        )


def _recipe(
    model: torch.nn.Module, quantize: Quantize, precision: Any, data: Data, demands: Demands
) -> Recipe:
    is_prepared = isinstance(model, Prepared)
    pinned = model.preparation.pinned if is_prepared else checked_mix(model, precision)
    return Recipe(data.calls, data.samples, quantize == "int8io", pinned, demands)


@contextmanager
def _naming_outliers(data: Data | None) -> Iterator[None]:
    """A refusal names the outliers, whose ranges may have caused it."""
    try:
        yield
    except ExportError as error:
        if data is None or not data.outliers:
            raise
        raise ExportError(
            f"{error}\nThe ranges cover outliers: {'; '.join(data.outliers)}. "
            "drop_outliers=True leaves those samples out."
        ) from error.__cause__


def _warn_of(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, CalibrationWarning, 3)


def _unasked_floats(checked: Checked, pinned: Mix) -> list[str]:
    """The float operators, less those that are in float only by design or as `precision` asks."""
    asked, others = set[str](), set[str]()
    for node in checked.plain.exported_program().graph.nodes:
        is_pinned = inherited(pinned, labelled_module(node) or "") == "float"
        if is_pinned or planned_as(node) == "float":
            asked.add(operator_name(node))
        elif planned_as(node) is None:
            others.add(operator_name(node))
    return sorted({name.partition(".")[0] for name in _float_operators(checked)} - (asked - others))


def _float_operators(checked: Checked) -> list[str]:
    """The compiler lists none for a program without any int8, as that of a float64 model is."""
    nodes = checked.plain.exported_program().graph.nodes
    if any(
        "quantize" in operator_name(node) or "rushlight::" in operator_name(node) for node in nodes
    ):
        return checked.compiled.float_operators
    return [
        operator_name(node)
        for node in nodes
        if operator_name(node) and any(x.is_floating_point() for x in tensors(node.meta.get("val")))
    ]
