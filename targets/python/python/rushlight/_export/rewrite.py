"""Restates a traced model in the operators that a program holds, and that have integer forms.

No rewrite changes what the model computes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.utils._pytree import tree_leaves, tree_map_only

from rushlight._export import recurrent
from rushlight._export.constants import fold_batch_norms, fold_constants
from rushlight._export.functional import (
    Arguments,
    Functional,
    is_float,
    operator_name,
    stored_or_none,
)

aten = torch.ops.aten

# The quantizer takes each of these as a whole. They are decomposed after it.
_KEPT = (aten.linear.default, aten.prelu.default, aten._safe_softmax.default)
_ARITHMETIC = ("aten::add", "aten::sub", "aten::mul", "aten::div")


def rewrite(traced: ExportedProgram, inputs: Arguments, unroll: bool) -> Functional:
    """With `unroll`, recurrent layers become ExecuTorch's operators, repeated for each step."""
    table = torch.export.default_decompositions()
    for target in _KEPT:
        table.pop(target)
    table.update(_DECOMPOSITIONS)
    if not unroll:
        table.update(recurrent.decompositions(table[aten.lstm.input]))
    model = Functional.of(traced, table)
    module = model.module
    for node in module.graph.find_nodes(
        op="call_function", target=aten._assert_tensor_metadata.default
    ):
        module.graph.erase_node(node)
    fold_constants(module)
    fold_batch_norms(module)
    for node in list(module.graph.nodes):
        _restate(node)
    fold_constants(module)
    inputs = tree_map_only(Tensor, Tensor.contiguous, inputs)
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    FakeTensorProp(module, mode).propagate(*model.state, *tree_leaves(inputs))
    return model


def _restate(node: Node) -> None:
    if node.target in (aten.view.default, aten._unsafe_view.default):
        # `view` raises on most channels-last tensors, where `reshape` copies.
        node.target = aten.reshape.default
    elif node.target == aten.clone.default:
        node.kwargs = {}
    elif node.target == aten.div.Tensor and is_float(node.args[1]):
        with node.graph.inserting_before(node):
            reciprocal = node.graph.call_function(aten.reciprocal.default, node.args[1:])
        reciprocal.meta = dict(node.meta)
        node.target, node.args = aten.mul.Tensor, (node.args[0], reciprocal)
    elif node.target == aten._safe_softmax.default and not _may_hide_a_row(*node.args[:2]):
        node.target, node.args, node.kwargs = aten._softmax.default, (*node.args[:2], False), {}
    elif operator_name(node) in _ARITHMETIC and is_float(node):
        # ExecuTorch stores an int as a tensor, with a call that converts it.
        node.args = tuple(float(it) if isinstance(it, int) else it for it in node.args)
    elif recurrent.is_recurrent(node):
        recurrent.drop_zero_state(node)


def _may_hide_a_row(scores: Node, dim: int) -> bool:
    """Whether attention's mask may hide all of a row. That gives zeros, and a plain softmax NaN."""
    if operator_name(scores) != "aten::add":
        return operator_name(scores) not in ("aten::reshape", "aten::bmm")
    mask = stored_or_none(scores.args[1])
    return mask is None or bool(mask.isneginf().expand(scores.meta["val"].shape).all(dim).any())


def _slice_scatter(
    base: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    if step != 1 or not isinstance(base.shape[dim], int):
        return NotImplemented
    first, _, _ = slice(start, end).indices(base.shape[dim])
    pieces = (base.narrow(dim, 0, first), part, aten.slice(base, dim, first + part.shape[dim]))
    return torch.cat([piece.to(base.dtype) for piece in pieces if piece.shape[dim]], dim)


def _select_scatter(base: Tensor, part: Tensor, dim: int, index: int) -> Any:
    return _slice_scatter(base, part.unsqueeze(dim), dim, index)


def _extreme(values: Any, indices: Any) -> Callable[..., Any]:
    return lambda x, dim, keepdim=False: (values(x, dim, keepdim), indices(x, dim, keepdim))


def _resize_row(resize: Any) -> Callable[..., Any]:
    """A 1-D resize as that of an image with one row."""

    def decomposed(x: Tensor, size: Any, *rest: Any) -> Any:
        *options, factors = rest
        sizes = (size and [1, *size], *options, factors and [1.0, *factors])
        return resize(x.unsqueeze(2), *sizes).squeeze(2)

    return decomposed


_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    # A write to a part of a tensor is a concatenation.
    aten.slice_scatter.default: _slice_scatter,
    aten.select_scatter.default: _select_scatter,
    aten.copy.default: lambda old, new, *_: new.to(old.dtype).expand(old.shape).clone(),
    aten.max.dim: _extreme(torch.amax, torch.argmax),
    aten.min.dim: _extreme(torch.amin, torch.argmin),
    aten.upsample_nearest1d.vec: _resize_row(aten.upsample_nearest2d.vec),
    aten.upsample_linear1d.vec: _resize_row(aten.upsample_bilinear2d.vec),
}
