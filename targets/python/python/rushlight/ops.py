"""Rushlight's slice and sparse operators, for use inside PyTorch models.

Each runs in eager PyTorch, and exports as one `rushlight::` instruction. Indices are
int32 or int64, and index results have the dtype of the first argument.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

__all__ = ["compact_indices", "coo_intersection", "invert_permutation", "slice", "slice_grad"]


def slice(
    x: Tensor,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> Tensor:
    """ONNX Slice: like `x[start:end:step]` along each axis, and steps may be negative."""
    return torch.ops.rushlight.slice(x, starts, ends, axes, steps)


def slice_grad(
    grad: Tensor,
    shape: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] = (),
    steps: Sequence[int] = (),
) -> Tensor:
    """Zeros of `shape`, with `grad` at the elements that the slice reads."""
    return torch.ops.rushlight.slice_grad(grad, shape, starts, ends, axes, steps)


def coo_intersection(
    lhs: Tensor, rhs: Tensor, rows: int, cols: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The entries that two `[2, n]` coordinate lists share, in row-major order.

    Returns their rows, their columns, and their positions in `lhs` and in `rhs`. The
    lists may be unsorted; a duplicate within one is an error.
    """
    row, col, lhs_positions, rhs_positions = torch.ops.rushlight.coo_intersection(
        lhs, rhs, rows, cols
    )
    return row, col, lhs_positions, rhs_positions


def compact_indices(indices: Tensor, leading: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Relabels `indices` from 0: `leading` first, in its order, then the rest ascending.

    Returns the new labels, and the original id of each label.
    """
    compacted, original = torch.ops.rushlight.compact_indices(indices, leading)
    return compacted, original


def invert_permutation(permutation: Tensor) -> Tensor:
    """The tensor `out` with `out[permutation[i]] == i`."""
    return torch.ops.rushlight.invert_permutation(permutation)


def _selected(
    shape: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int],
    steps: Sequence[int],
) -> dict[int, range]:
    """The indices that a slice reads along each axis that it names."""
    axes = axes or range(len(starts))
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("starts, ends, axes and steps differ in length")
    selected: dict[int, range] = {}
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"axis {axis} is out of range for rank {len(shape)}")
        if axis % len(shape) in selected:
            raise ValueError(f"axis {axis} is repeated")
        if step == 0:
            raise ValueError("a step is zero")
        size = shape[axis]
        start += size if start < 0 else 0
        end += size if end < 0 else 0
        lowest, highest = (0, size) if step > 0 else (-1, size - 1)
        start, end = min(max(start, 0), highest), min(max(end, lowest), highest)
        selected[axis % len(shape)] = range(start, end, step)
    return selected


def _slice(x: Tensor, *bounds: Sequence[int]) -> Tensor:
    for axis, indices in _selected(x.shape, *bounds).items():
        x = x.index_select(axis, torch.tensor(list(indices), dtype=torch.int64))
    return x.clone(memory_format=torch.contiguous_format)


def _slice_shape(x: Tensor, *bounds: Sequence[int]) -> Tensor:
    shape = list(x.shape)
    for axis, indices in _selected([_bound(size) for size in shape], *bounds).items():
        static = isinstance(shape[axis], int)
        shape[axis] = len(indices) if static else _count_up_to(_bound(shape[axis]))
    return x.new_empty(shape)


def _slice_grad(grad: Tensor, shape: Sequence[int], *bounds: Sequence[int]) -> Tensor:
    out = grad.new_zeros(shape)
    read = _slice(torch.arange(out.numel()).view(shape), *bounds)
    if read.shape != grad.shape:
        raise ValueError(f"grad has shape {list(grad.shape)}, the slice {list(read.shape)}")
    out.view(-1)[read] = grad
    return out


def _positions(items: Sequence[Any], name: str) -> dict[Any, int]:
    positions = {item: position for position, item in enumerate(items)}
    if len(positions) != len(items):
        raise ValueError(f"{name} holds a duplicate")
    return positions


def _coo_intersection(lhs: Tensor, rhs: Tensor, rows: int, cols: int) -> tuple[Tensor, ...]:
    left = _positions(list(zip(*lhs.tolist(), strict=True)), "lhs")
    right = _positions(list(zip(*rhs.tolist(), strict=True)), "rhs")
    if not all(0 <= row < rows and 0 <= col < cols for row, col in left | right):
        raise ValueError(f"an entry lies outside the {rows} x {cols} matrix")
    shared = [(*entry, left[entry], right[entry]) for entry in sorted(left.keys() & right.keys())]
    return tuple(lhs.new_tensor([entry[field] for entry in shared]) for field in range(4))


def _coo_intersection_shape(lhs: Tensor, rhs: Tensor, rows: int, cols: int) -> tuple[Tensor, ...]:
    count = _count_up_to(min(_bound(lhs.shape[1]), _bound(rhs.shape[1])))
    return tuple(lhs.new_empty([count]) for _ in range(4))


def _compact_indices(indices: Tensor, leading: Tensor | None) -> tuple[Tensor, Tensor]:
    labels = _positions([] if leading is None else leading.tolist(), "leading")
    for index in sorted(indices.tolist()):
        labels.setdefault(index, len(labels))
    compacted = [labels[index] for index in indices.tolist()]
    return indices.new_tensor(compacted), indices.new_tensor(list(labels))


def _compact_indices_shape(indices: Tensor, leading: Tensor | None) -> tuple[Tensor, Tensor]:
    count = _count_up_to(_bound(indices.numel() + (0 if leading is None else leading.numel())))
    return indices.new_empty(indices.shape), indices.new_empty([count])


def _invert_permutation(permutation: Tensor) -> Tensor:
    values, positions = permutation.sort()
    if values.tolist() != list(range(permutation.numel())):
        raise ValueError("the input is not a permutation")
    return positions.to(permutation.dtype)


def _bound(size: int | torch.SymInt) -> int:
    # Imported here so that a model can be trained without ExecuTorch.
    from executorch.exir.sym_util import eval_upper_bound

    return int(eval_upper_bound(size))


def _count_up_to(bound: int) -> torch.SymInt:
    # PyTorch reasons about a data-dependent size as if it could be at least 2.
    return torch.library.get_ctx().new_dynamic_size(max=max(bound, 2))


_library = torch.library.Library("rushlight", "DEF")


def _define(
    name: str,
    arguments: str,
    outputs: Sequence[str],
    eager: Callable[..., Any],
    shape: Callable[..., Any],
) -> None:
    """Declares an operator, and the `.out` variant that programs call."""
    aliases = [f"Tensor({alias}!)" for alias in "abcd"[: len(outputs)]]
    outs = ", ".join(f"{alias} {output}" for alias, output in zip(aliases, outputs, strict=True))
    _library.define(f"{name}({arguments}) -> ({', '.join(['Tensor'] * len(outputs))})")
    _library.define(f"{name}.out({arguments}, *, {outs}) -> ({', '.join(aliases)})")
    _library.impl(name, eager, "CompositeExplicitAutograd")
    torch.library.register_fake(f"rushlight::{name}", shape, lib=_library)


def _remember_slice(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.arguments = (inputs[0].shape, *inputs[1:])


_BOUNDS = "int[] starts, int[] ends, int[] axes, int[] steps"
_define("slice", f"Tensor x, {_BOUNDS}", ["out"], _slice, _slice_shape)
_define(
    "slice_grad",
    f"Tensor grad, int[] shape, {_BOUNDS}",
    ["out"],
    _slice_grad,
    lambda grad, shape, *_: grad.new_empty(shape),
)
_define(
    "coo_intersection",
    "Tensor lhs, Tensor rhs, int rows, int cols",
    ["row", "col", "lhs_positions", "rhs_positions"],
    _coo_intersection,
    _coo_intersection_shape,
)
_define(
    "compact_indices",
    "Tensor indices, Tensor? leading",
    ["compacted", "original"],
    _compact_indices,
    _compact_indices_shape,
)
_define("invert_permutation", "Tensor permutation", ["out"], _invert_permutation, torch.empty_like)
torch.library.register_autograd(
    "rushlight::slice",
    lambda ctx, grad: (slice_grad(grad, *ctx.arguments), None, None, None, None),
    setup_context=_remember_slice,
    lib=_library,
)
