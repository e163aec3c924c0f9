"""`rushlight.export`: one call from a `torch.nn.Module` to a program or a bundle."""

import copy
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import torch
from executorch.exir import ExecutorchProgramManager

from rushlight._export.bundle import bundle, record
from rushlight._export.lowering import edge_dialect, emit

Inputs: TypeAlias = torch.Tensor | tuple[Any, ...]
Board: TypeAlias = Literal["m0", "m3", "m4", "m7", "m33", "m55", "rv32"]

# A core without SIMD gets the same program whether it is an Arm or not.
_CORES = {"m0": "M0", "m3": "M3", "m4": "M4", "m7": "M7", "m33": "M33", "m55": "M55", "rv32": "M3"}


class FloatFallbackWarning(UserWarning):
    """Part of a quantized model still computes in float, which is slow on a microcontroller."""


class Exported:
    """What `export` returns: a program, and the means to compute what it should output."""

    def __init__(
        self,
        program: ExecutorchProgramManager,
        example: tuple[Any, ...],
        reference: Callable[..., Any],
        convert_inputs: Callable[[tuple[Any, ...]], tuple[Any, ...]] = tuple,
    ) -> None:
        self._program = program
        self._example = example
        self._reference = reference
        self._convert_inputs = convert_inputs

    @property
    def program(self) -> bytes:
        """The contents of the `.pte` file."""
        return bytes(self._program.buffer)

    def bundle(self, cases: Iterable[Inputs] | None = None) -> bytes:
        """The contents of a `.bpte` file: the program, inputs, and PyTorch's outputs for them.

        `cases` are inputs of the original model, by default the example. They run in order,
        so a model's state carries over from each to the next.
        """
        reference = copy.deepcopy(self._reference)
        calls = [self._example] if cases is None else map(_arguments, cases)
        with torch.no_grad():
            recorded = [
                record(self._program, "forward", reference, self._convert_inputs(inputs))
                for inputs in calls
            ]
        return bundle(self._program, {"forward": recorded})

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
) -> Exported:
    """Exports a copy of `model`, in evaluation mode, as an ExecuTorch program.

    Args:
        model: Buffers that it changes become state, which starts from their present values.
        example_inputs: A tensor, or a tuple of arguments. They fix shapes and dtypes.
        quantize: "int8" computes in int8 between float inputs and outputs; "int8io" takes
            and returns int8 as well. None keeps the model's dtypes.
        calibration: Typical inputs, from which quantization learns each tensor's range.
        board: The core to lay int8 operators out for. The program is right on all of them.
        dynamic_shapes: As for `torch.export.export`, each with a maximum. Not for int8.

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

    model = copy.deepcopy(model).eval()
    example = _arguments(example_inputs)
    with torch.no_grad(), warnings.catch_warnings():
        # These are about the internals of PyTorch and ExecuTorch, not about the model.
        warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")
        warnings.filterwarnings("ignore", "This explicit-layout Cortex-M operator may change")
        if calibration is None:
            traced = torch.export.export(model, example, dynamic_shapes=dynamic_shapes)
            return Exported(emit(edge_dialect({"forward": traced})), example, model)

        # Importing the Cortex-M backend takes seconds, which a float model is spared.
        from rushlight._export import int8

        calibrated = int8.calibrate(model, example, map(_arguments, calibration))
        edge, reference = int8.lower(calibrated, _CORES[board], quantize == "int8io")
        if names := int8.float_operators(edge):
            message = f"these operators stay in float: {', '.join(names)}"
            warnings.warn(message, FloatFallbackWarning, stacklevel=2)
        return Exported(emit(edge), example, reference, reference.quantize_inputs)


def _arguments(inputs: Inputs) -> tuple[Any, ...]:
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    return tuple(item.detach() if isinstance(item, torch.Tensor) else item for item in arguments)
