"""The inputs with which an export is calibrated and checked, and copies that are safe to call."""

import copy
from collections.abc import Iterable
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from rushlight._export.functional import Arguments, tensors

_LEAST_CALLS, _MOST_SAMPLES = 3, 8


def as_arguments(inputs: Any) -> Arguments:
    """A tensor, or a tuple or list of arguments, as a tuple that shares no memory with it."""
    call = copied(tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,))
    return tuple(tree_map_only(np.ndarray, lambda array: torch.from_numpy(array.copy()), call))


def copied(call: Arguments) -> Arguments:
    """Also parts a tensor that is given twice, which tracing would take for one input."""
    return tuple(tree_map_only(Tensor, lambda value: value.detach().clone(), call))


def copy_of_model(model: torch.nn.Module) -> torch.nn.Module:
    """`deepcopy` alone refuses the computed weights that pruning keeps as attributes."""
    computed = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(model, computed)


def calibration_samples(example: Arguments, given: Any) -> list[Arguments]:
    """As `samples_like`, but `given` may also be one batch: an array, or one for each input."""
    arrays = Tensor | np.ndarray
    is_sequence = isinstance(given, tuple | list) and all(isinstance(x, arrays) for x in given)
    wanted = tree_leaves(example)
    # With one input, a sequence of arrays holds several samples, unless labels come second.
    is_one_call = (
        is_sequence and len(given) > 1 and (len(wanted) > 1 or given[1].ndim == 1 < given[0].ndim)
    )
    batches = [given] if isinstance(given, arrays) or is_one_call else given
    return samples_like(example, batches, "calibration sample", is_lenient=True)


def samples_like(
    example: Arguments, given: Iterable[Any], what: str, is_lenient: bool = False
) -> list[Arguments]:
    """Calls with the example's shapes and dtypes. A batch of several examples is split.

    If it `is_lenient`, it drops the labels after the inputs, and what is left over of a batch.
    """
    wanted, nesting = tree_flatten(example)
    samples = []
    for number, inputs in enumerate(given):
        leaves = tree_leaves(as_arguments(inputs))[: len(wanted) if is_lenient else None]
        if any(value.isnan().any() for value in tensors(leaves)):
            raise ValueError(f"{what} {number} holds NaN")
        parts = [
            _split(value, like, is_lenient) for value, like in zip(leaves, wanted, strict=False)
        ]
        count = max(map(len, parts), default=1) if all(parts) else 0
        calls = [[part[index % len(part)] for part in parts] for index in range(count)]
        if len(leaves) != len(wanted) or any(_kinds(call) != _kinds(wanted) for call in calls):
            raise ValueError(f"{what} {number} is {_kinds(leaves)}, not {_kinds(wanted)}")
        samples += [tree_unflatten(call, nesting) for call in calls]
    return samples


def _split(value: Any, like: Any, drops_the_rest: bool) -> list[Any]:
    if not (isinstance(value, Tensor) and isinstance(like, Tensor)):
        return [value]
    if value.is_floating_point() and like.is_floating_point():
        value = value.to(like.dtype)
    if value.dim() > like.dim() and value.shape[1:] == like.shape:
        return list(value)
    if not like.dim() or not len(like):
        return [value]
    # Iterating over a batch gives samples that lack its first dimension.
    if value.shape == like.shape[1:]:
        return [value[None]]
    if value.shape[1:] != like.shape[1:] or not value.dim():
        return [value]
    return [part for part in value.split(len(like)) if len(part) == len(like) or not drops_the_rest]


def _kinds(values: list[Any]) -> str:
    return ", ".join(
        f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        for value in values
    )


def trial_calls(
    model: torch.nn.Module, example: Arguments, calibration: list[Arguments] | None
) -> list[Arguments]:
    """The calls that check an export: calibration samples, or the example and variations of it.

    A model with state gets enough calls for a value to pass through all of its buffers.
    """
    called = copy_of_model(model)
    called(*copied(example))
    pairs = zip(model.buffers(), called.buffers(), strict=False)
    has_state = any(not torch.equal(before, after) for before, after in pairs)
    state_calls = _MOST_SAMPLES + len(list(model.buffers())) if has_state else 0
    count = min(max(_LEAST_CALLS, state_calls), 4 * _MOST_SAMPLES)
    if calibration is not None:
        if has_state:
            # Past the calibration's end, state may leave the range that its scale covers.
            return list(islice(cycle(calibration), max(_LEAST_CALLS, min(count, len(calibration)))))
        spread = calibration[:: -(-len(calibration) // _MOST_SAMPLES)]
        return list(islice(cycle(spread), max(_LEAST_CALLS, len(spread))))

    generator = torch.Generator().manual_seed(0)

    def varied(value: Tensor) -> Tensor:
        """Keeps signs, and stays within the example's range unless that is all zeros."""
        if not value.is_floating_point() or value.element_size() == 1:
            return value
        factors = 0.5 + torch.rand(value.shape, generator=generator) / 2
        return (value * factors if value.any() else factors).to(value.dtype)

    calls = [example, *(tree_map_only(Tensor, varied, example) for _ in range(count - 1))]
    try:
        for call in calls[1:]:
            called(*copied(call))
    except Exception:
        # The model demands more of its inputs than their shapes.
        return [example] * count
    return calls
