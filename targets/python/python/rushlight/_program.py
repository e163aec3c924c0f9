"""Runs programs on NumPy arrays, with the same runtime and results as on a device."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy the names of bfloat16 and the float8 types)
import numpy as np
from numpy.typing import NDArray

from rushlight import _native


@dataclass(frozen=True)
class TensorInfo:
    """A tensor input or output, as the program declares it."""

    dtype: str
    """The name that NumPy and PyTorch share, such as "float32"."""
    shape: tuple[int, ...]
    dim_order: tuple[int, ...]
    """The dimensions from outermost to innermost in a device's memory."""
    dynamic: bool
    """Whether the shape may differ, with the same rank and no more elements."""

    def __str__(self) -> str:
        return f"{self.dtype} {'up to ' * self.dynamic}{list(self.shape)}"


@dataclass(frozen=True)
class Method:
    """What a method takes, returns and calls.

    What is not a tensor is given by its type. That of a dynamic int is `NoneType`, as in the file.
    """

    inputs: tuple[TensorInfo | type, ...]
    outputs: tuple[TensorInfo | type, ...]
    operators: tuple[str, ...]


class Program:
    """A loaded program, with the state that it keeps from one run to the next.

    Args:
        source: The path or contents of a `.pte` program or a `.bpte` bundle.
        data: The path or contents of the `.ptd` file that holds its weights, if it has one.

    Raises:
        Error: The file is damaged, or needs an operator or backend that Rushlight lacks.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        *,
        data: str | os.PathLike[str] | bytes | None = None,
    ) -> None:
        self._instance = _native.Instance(_read(source), None if data is None else _read(data))
        self._methods = {
            name: Method(tuple(map(_info, inputs)), tuple(map(_info, outputs)), tuple(operators))
            for name, inputs, outputs, operators in self._instance.methods()
        }

    @property
    def methods(self) -> Mapping[str, Method]:
        """The program's methods, by name."""
        return MappingProxyType(self._methods)

    def run(self, *inputs: Any, method: str = "forward") -> list[Any]:
        """Runs a method, and returns its outputs: new arrays, or Python scalars.

        Arrays have the declared dtype and shape, and may lie in memory in any order.

        Raises:
            TypeError: The inputs are too many or too few, or one has the wrong dtype.
            ValueError: There is no such method, or an input has the wrong shape.
            Error: An operator failed, on an index out of range for example.
        """
        if method not in self._methods:
            raise ValueError(f"no method {method!r}; the program has {list(self._methods)}")
        declared = self._methods[method].inputs
        if len(inputs) != len(declared):
            raise TypeError(f"{method} takes {len(declared)} input(s), not {len(inputs)}")
        carried = [_input(index, value, declared[index]) for index, value in enumerate(inputs)]
        return [_output(value) for value in self._instance.run(method, carried)]

    def reset(self) -> None:
        """Puts the program's state back to its initial value."""
        self._instance.reset()


def _read(source: str | os.PathLike[str] | bytes) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _info(declared: _native.Carried[bool]) -> TensorInfo | type:
    if not isinstance(declared, tuple):
        return type(declared)
    dtype, shape, dim_order, dynamic = declared
    return TensorInfo(dtype, tuple(shape), tuple(dim_order), dynamic)


def _input(index: int, value: Any, declared: TensorInfo | type) -> _native.Carried[bytes]:
    if not isinstance(declared, TensorInfo):
        return _scalar(index, value, declared)
    array = np.asarray(value)
    if array.dtype != declared.dtype:
        # Another byte order is the same dtype by name.
        if array.dtype.name != declared.dtype:
            raise TypeError(_mismatch(index, array, declared))
        array = array.astype(declared.dtype)
    if array.shape != declared.shape:
        bounded = array.ndim == len(declared.shape) and array.size <= math.prod(declared.shape)
        if not (declared.dynamic and bounded):
            raise ValueError(_mismatch(index, array, declared))
    stored = array.transpose(declared.dim_order).tobytes()
    return declared.dtype, array.shape, bytes(declared.dim_order), stored


def _mismatch(index: int, array: NDArray[Any], declared: TensorInfo) -> str:
    return f"input {index} is {array.dtype.name} {list(array.shape)}, not {declared}"


def _scalar(index: int, value: Any, declared: type) -> _native.Carried[bytes]:
    scalar: _native.Carried[bytes] = value.item() if isinstance(value, np.generic) else value
    if declared is float and isinstance(scalar, numbers.Real):
        return float(scalar)
    # The exporter declares an int that it keeps symbolic as None.
    if type(scalar) is not declared and (declared, type(scalar)) != (type(None), int):
        raise TypeError(f"input {index} is {type(value).__name__}, not {declared.__name__}")
    return scalar


def _output(value: _native.Carried[bytes]) -> Any:
    if not isinstance(value, tuple):
        return value
    dtype, shape, dim_order, data = value
    stored: NDArray[Any] = np.ndarray([shape[dim] for dim in dim_order], dtype, data)
    return stored.transpose([dim_order.index(dim) for dim in range(len(shape))]).copy()
