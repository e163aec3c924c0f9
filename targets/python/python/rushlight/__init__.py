"""Export PyTorch models for microcontrollers, and run the programs on NumPy arrays.

The two halves load on first use: running needs no PyTorch, and exporting needs no
compiled extension.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rushlight import ops
    from rushlight._export.model import Exported, FloatFallbackWarning, export

__all__ = ["Exported", "FloatFallbackWarning", "export", "ops"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'rushlight' has no attribute {name!r}")
        try:
            if name == "ops":
                return import_module("rushlight.ops")
            return getattr(import_module("rushlight._export.model"), name)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"rushlight.{name} needs {error.name}: install rushlight[export]"
            ) from error
