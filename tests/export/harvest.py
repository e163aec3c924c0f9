"""Collects operator calls by watching what PyTorch's OpInfo samples dispatch to."""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode

from library import Call, names, resolve

DTYPES = (
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.bool),
    *(torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8),
    *(torch.uint16, torch.uint32),
)
# Families that no microcontroller program holds, and whose samples are slow to make.
_SKIPPED = ("linalg.", "special.", "sparse.", "signal.", "masked.", "jiterator", "torch.ops", "_")
_KEPT = ("_native_batch_norm_legit", "_upsample_bi")
_PARTS_OF_NAMES = (
    *("conv", "pool", "norm", "pad", "dist", "softmax", "interpolate", "upsample"),
    *("grid_sample", "unique", "rfft"),
)


class Recorder(TorchDispatchMode):
    """Notes each dispatch that the runtime has an operator for, also inside composites."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, func._schema
        bound = {argument.name: argument.default_value for argument in schema.arguments}
        bound |= dict(zip(bound, args, strict=False)) | kwargs
        if "memory_format" in bound:
            bound["memory_format"] = None
        if call := resolve(schema.name, bound) or resolve(f"{schema.name}_copy", bound):
            self.calls.append(call)
        with self:
            result = func.decompose(*args, **kwargs)
        return func(*args, **kwargs) if result is NotImplemented else result


def calls_of(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Call]:
    """The calls that `function` makes, up to where PyTorch refuses its arguments."""
    recorder = Recorder()
    # Inference mode lets composite operators reach the recorder whole.
    with torch.inference_mode(), recorder, suppress(Exception):
        function(*args, **kwargs)
    return recorder.calls


def opinfos() -> list[Any]:
    """The OpInfos of the functions that a model may use."""
    return [op for op in op_db if op.name.startswith(_KEPT) or not op.name.startswith(_SKIPPED)]


def dtypes_of(op: Any) -> list[torch.dtype]:
    return [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]


def samples(op: Any, dtype: torch.dtype) -> list[Any]:
    # `op.sample_inputs` would reset the seed, and so give the same values on every run.
    return list(op.sample_inputs_func(op, "cpu", dtype, False))


def opinfo_calls(samples_per_dtype: int) -> Iterator[Call]:
    """Calls from the OpInfos that are named after one of the runtime's operators."""
    families = {name.partition("::")[2].partition(".")[0].strip("_") for name in names()}
    stems = {family.removesuffix("_copy") for family in families} | families
    for op in opinfos():
        name = op.name.rpartition(".")[2]
        if name in stems or any(part in name for part in _PARTS_OF_NAMES):
            for dtype in dtypes_of(op):
                pool = samples(op, dtype)
                for sample in random.sample(pool, min(samples_per_dtype, len(pool))):
                    yield from calls_of(op.op, sample.input, *sample.args, **sample.kwargs)
