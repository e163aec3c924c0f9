"""Export PyTorch models for microcontrollers, and run the programs on NumPy arrays.

The two halves load on first use, so running needs no PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rushlight._error import Error, ExportError

if TYPE_CHECKING:
    from rushlight import ops as ops
    from rushlight._export.model import Exported as Exported
    from rushlight._export.model import FloatFallbackWarning as FloatFallbackWarning
    from rushlight._export.model import export as export
    from rushlight._program import Method, Program, TensorInfo

# `from rushlight import *` leaves out what needs PyTorch.
__all__ = ["Error", "ExportError", "Method", "Program", "TensorInfo"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in __all__:
            return getattr(import_module("rushlight._program"), name)
        try:
            if name == "ops":
                return import_module("rushlight.ops")
            if name in ("Exported", "FloatFallbackWarning", "export"):
                return getattr(import_module("rushlight._export.model"), name)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"rushlight.{name} needs {error.name}: install rushlight[export]"
            ) from error
        raise AttributeError(f"module 'rushlight' has no attribute {name!r}")
