"""`rushlight.export`: one call from a `torch.nn.Module` to a program or a bundle."""

import math
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeAlias

import torch

from rushlight._export.bundle import bundle, record
from rushlight._export.calls import as_arguments, copy_of_model, samples_like
from rushlight._export.guard import Checked, Job, checked_export

Inputs: TypeAlias = torch.Tensor | tuple[Any, ...]
Board: TypeAlias = Literal["m0", "m3", "m4", "m7", "m33", "m55", "rv32"]

# A core without SIMD gets the same program whether it is an Arm or not.
_CORES = {"m0": "M0", "m3": "M3", "m4": "M4", "m7": "M7", "m33": "M33", "m55": "M55", "rv32": "M3"}


class FloatFallbackWarning(UserWarning):
    """Part of a quantized model still computes in float, which is slow on a microcontroller."""


class Exported:
    """What `export` returns: a program that has been checked against its model."""

    def __init__(self, job: Job, checked: Checked) -> None:
        self._job = job
        self._checked = checked

    @property
    def program(self) -> bytes:
        """The contents of the `.pte` file."""
        return bytes(self._checked.program.buffer)

    def bundle(self, cases: Iterable[Inputs] | None = None) -> bytes:
        """The contents of a `.bpte` file: the program, inputs, and the outputs to expect.

        `cases` are inputs of the original model, by default the example. They run in order,
        so a model's state carries over from each to the next. A float program's outputs are
        PyTorch's. An int8 program's are its own on this computer, which must agree with the
        quantized model's in PyTorch.
        """
        job, program = self._job, self._checked.program
        calls = [job.example] if cases is None else list(map(as_arguments, cases))
        with _quietly():
            if job.calibration is None:
                model = copy_of_model(job.model)
                recorded = [record(program, "forward", model, call) for call in calls]
            else:
                recorded, _ = self._checked.run(samples_like(job.example, calls, "case"))
        return bundle(program, {"forward": recorded})

    def save(self, path: str | os.PathLike[str], cases: Iterable[Inputs] | None = None) -> None:
        """Writes the program to a `.pte` path, or `bundle(cases)` to a `.bpte` path."""
        path = Path(path)
        if path.suffix not in (".pte", ".bpte"):
            raise ValueError(f"{path} must end in .pte (a program) or .bpte (a bundle)")
        if path.suffix == ".pte" and cases is not None:
            raise ValueError(f"{path} must end in .bpte to hold cases")
        contents = self.program if path.suffix == ".pte" else self.bundle(cases)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(contents)
            draft.replace(path)


def export(
    model: torch.nn.Module,
    example_inputs: Inputs,
    *,
    quantize: Literal["int8", "int8io"] | None = None,
    calibration: Iterable[Inputs] | None = None,
    board: Board = "m4",
    dynamic_shapes: Any = None,
    min_snr: float = 10.0,
) -> Exported:
    """Exports a copy of `model`, in evaluation mode, as an ExecuTorch program.

    The program is run and compared with the model before it is returned.

    Args:
        model: Buffers that it changes become state, which starts from their present values.
        example_inputs: A tensor, or a tuple of arguments. They fix shapes and dtypes.
        quantize: "int8" computes in int8 between float inputs and outputs; "int8io" takes
            and returns int8 as well. None keeps the model's dtypes.
        calibration: Typical inputs, from which quantization learns each tensor's range.
        board: The core to lay int8 operators out for. The program is right on all of them.
        dynamic_shapes: As for `torch.export.export`, each with a maximum. Not for int8.
        min_snr: The least signal-to-noise ratio, in decibels, that an int8 program's outputs
            must have against the model's.

    Raises:
        ExportError: The program cannot be made, cannot run, or does not give the model's
            results. The message names the module and the line.

    Warns:
        FloatFallbackWarning: An operator has no int8 form, and stays in float.
    """
    if board not in _CORES:
        raise ValueError(f"board is {board!r}, not one of {', '.join(_CORES)}")
    if quantize not in (None, "int8", "int8io"):
        raise ValueError(f"quantize is {quantize!r}, not None, 'int8' or 'int8io'")
    if (quantize is None) != (calibration is None):
        raise ValueError("quantize and calibration (typical inputs) go together")
    if quantize is not None and dynamic_shapes is not None:
        raise ValueError("int8 operators need static shapes: drop dynamic_shapes or quantize")
    if math.isnan(min_snr):
        raise ValueError("min_snr is NaN, not a number of decibels")

    example, samples = as_arguments(example_inputs), None
    if calibration is not None:
        samples = samples_like(example, calibration, "calibration sample")
        if not samples:
            raise ValueError("calibration holds no samples")
    model = copy_of_model(model).eval()
    job = Job(model, example, dynamic_shapes, samples, _CORES[board], quantize == "int8io", min_snr)
    with _quietly():
        checked = checked_export(job)
    if checked.float_operators:
        message = f"these operators stay in float: {', '.join(checked.float_operators)}"
        warnings.warn(message, FloatFallbackWarning, stacklevel=2)
    return Exported(job, checked)


@contextmanager
def _quietly() -> Iterator[None]:
    """Calls of the model leave no gradients, and leave the user's random numbers as they are."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        # These are about the internals of PyTorch and ExecuTorch, not about the model.
        warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")
        warnings.filterwarnings("ignore", "This explicit-layout Cortex-M operator may change")
        yield
