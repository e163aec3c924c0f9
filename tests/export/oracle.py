"""What eager PyTorch gives for a case, where that is the only right answer.

A case is dropped when PyTorch refuses it, or when its result is not specified: it changes
with the operands' layout or from run to run, differs from PyTorch's own result in float64
by more than half the tolerance, casts a float to an integer type that cannot hold it, or
depends on the order of ties in `topk`, of NaN in `unique_dim` or of unsorted bucket
boundaries. So is antialiased resizing to one column, where PyTorch repeats the first row,
and batch normalization that updates its running statistics, which the runtime refuses.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from library import Call

# The defaults of `torch.testing.assert_close`, as (rtol, atol).
_TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.complex32: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.complex64: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
    torch.complex128: (1e-7, 1e-7),
}
_NARROW = (torch.float16, torch.bfloat16, torch.float32)
_UNSPECIFIED = ("empty", "_empty_dim_order", "rand", "randn")
_RETURN_INDICES = ("argmax", "argmin", "nonzero", "bucketize")


class Expected(NamedTuple):
    outputs: list[Any]
    rtol: float
    atol: float


def tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def elements(tree: Any) -> int:
    return sum(tensor.numel() for tensor in tensors(tree))


def expected(function: Callable[[Any], Any], arguments: Any, pointwise: bool) -> Expected | None:
    """The result of `function(arguments)` and its tolerance, unless the case is dropped."""
    outputs = attempt(function, arguments)
    if not outputs:
        return None
    dtypes = [tensor.dtype for tensor in tensors(outputs)]
    rtol, atol = max((_TOLERANCES.get(dtype, (0.0, 0.0)) for dtype in dtypes), default=(0.0, 0.0))
    precise = attempt(function, tree_map(_widened, arguments)) if rtol else None
    if precise and not pointwise and not agree(outputs, precise, 0, 0):
        # A sum's rounding error follows its terms, which may be far larger than one result.
        sizes = (x.abs().nan_to_num(0, 0, 0).max() for x in _inexact(outputs) if x.numel())
        atol = max(atol, min(rtol * float(max(sizes, default=0)), 0.5))
    contiguous = attempt(function, tree_map_only(Tensor, Tensor.contiguous, arguments))
    if not agree(outputs, contiguous, rtol / 2, atol / 2):
        return None
    if precise and not agree(_inexact(outputs), _inexact(precise), rtol / 2, atol / 2):
        return None
    return Expected(outputs, rtol, atol)


def attempt(function: Callable[[Any], Any], arguments: Any) -> list[Any] | None:
    """The flattened result, or None if PyTorch raises or no bundle can hold the result."""
    try:
        outputs: list[Any] = tree_leaves(function(copy.deepcopy(arguments)))
    except Exception:
        return None
    storable = all(isinstance(output, Tensor | int | float) for output in outputs)
    return outputs if storable else None


def agree(outputs: list[Any], others: list[Any] | None, rtol: float, atol: float) -> bool:
    """Whether shapes are equal and values close, once `others` are rounded as `outputs` are."""
    if others is None or len(outputs) != len(others):
        return False
    for output, other in zip(outputs, others, strict=True):
        output, other = torch.as_tensor(output), torch.as_tensor(other)
        if output.shape != other.shape:
            return False
        tolerance = (rtol, atol) if output.dtype in _TOLERANCES else (0, 0)
        wide = torch.complex128 if output.is_complex() else torch.float64
        if not output.to(wide).allclose(other.to(output.dtype).to(wide), *tolerance, True):
            return False
    return True


def specified(call: Call) -> bool:
    """Whether PyTorch's documentation fixes the result, beyond what `expected` checks."""
    arguments = call.arguments
    outputs = attempt(call.run, arguments)
    if not outputs or call.family in _UNSPECIFIED:
        return False
    if call.family == "topk":
        ranked = arguments["self"].double().nan_to_num(1e300, 1e299).sort(arguments["dim"]).values
        tied = ranked.dim() > 0 and (ranked.diff(dim=arguments["dim"]) == 0).any()
        return bool(arguments["sorted"] and not tied)
    if call.family == "unique_dim" and arguments["self"].isnan().any():
        return False
    if call.family.endswith("2d_aa") and arguments["output_size"][1] == 1:
        return False
    if call.family == "_native_batch_norm_legit" and "running_mean" in arguments:
        return not arguments["training"]
    if call.family == "bucketize":
        return bool((arguments["boundaries"].double().diff() >= 0).all())
    casts = call.family not in _RETURN_INDICES and "quantize" not in call.family
    return not (casts and _overflows_integer(arguments, outputs[0]))


def _overflows_integer(arguments: Any, result: Any) -> bool:
    """Whether `result` is an integer tensor too narrow for some float among `arguments`."""
    if not isinstance(result, Tensor) or result.dtype in (*_TOLERANCES, torch.bool):
        return False
    limits = torch.iinfo(result.dtype)
    floats = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, float)]
    floats += [value for x in _inexact(arguments) for value in x.real.flatten().tolist()]
    return not all(limits.min - 1 < value < limits.max + 1 for value in floats)


def _inexact(tree: Any) -> list[Tensor]:
    return [tensor for tensor in tensors(tree) if tensor.dtype in _TOLERANCES]


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.double() if value.dtype in _NARROW else value
    return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value
