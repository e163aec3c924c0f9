"""Folds the offset of an integer input, such as a camera's bytes, into the first layer's bias.

A zero point is a whole number of steps. In `x / 127.5 - 1` zero lies between two bytes, so every
value would be rounded by half a step, and a layer would add those errors up. With the rest of the
offset in the bias, each byte keeps a level of its own.
"""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from rushlight._export.functional import (
    constant,
    is_float,
    is_learned,
    operator_name,
    stored_or_none,
)
from rushlight._export.roles import is_move, multiplier
from rushlight._export.tables import is_number

aten = torch.ops.aten

# Padding holds minus the rest. With fewer steps than a half it rounds to zero, and costs nothing.
_MOST_REST = 0.49
# A rest of fewer steps than this is only the rounding of floats.
_LEAST_REST = 1e-3


def fold_offsets(module: GraphModule) -> None:
    for layer in list(module.graph.nodes):
        name = operator_name(layer)
        if name != "aten::linear" and (name != "aten::convolution" or layer.args[6]):
            continue
        source, weights, bias = (*layer.args, None)[:3]
        stored, line = stored_or_none(weights), _line(source)
        if stored is None or line is None or (bias is not None and bias.op != "get_attr"):
            continue
        step, offset = line
        rest = offset - step * round(offset / step)
        if abs(rest) < _LEAST_REST * step:
            continue
        rest = max(-_MOST_REST * step, min(rest, _MOST_REST * step))
        moved, others = _call(layer, aten.sub.Tensor, source, rest), list(layer.args[3:])
        if name == "aten::convolution" and any(others[1]):
            padding = [*others[1]] * ((stored.dim() - 2) // len(others[1]))
            sides = [size for size in reversed(padding) for _ in range(2)]
            moved = _call(layer, aten.constant_pad_nd.default, moved, sides, -rest)
            others[1] = [0] * len(padding)
        added, old = rest * stored.flatten(1).sum(1), stored_or_none(bias)
        bias = constant(layer, added if old is None else old + added, is_learned(weights))
        layer.args = (moved, weights, bias, *others)
    module.graph.eliminate_dead_code()
    module.recompile()


def _call(before: Node, target: Any, source: Node, *numbers: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, (source, *numbers))
    node.meta = source.meta | {"val": target(source.meta["val"], *numbers)}
    return node


def _line(node: Node) -> tuple[float, float] | None:
    """The positive step and the offset, if a tensor is such a function of integers."""
    step, offset = 1.0, 0.0
    while is_float(node):
        name = operator_name(node)
        if name in ("aten::add", "aten::sub") and not node.kwargs and is_number(node.args[1]):
            stored = stored_or_none(node.args[1])
            number = float(node.args[1] if stored is None else stored)
            offset += step * (number if name == "aten::add" else -number)
        elif factor := multiplier(node):
            step *= factor
        elif name != "aten::_to_copy" and not is_move(node):
            return None
        node = node.args[0]
    dtype = getattr(node.meta.get("val"), "dtype", None) if isinstance(node, Node) else None
    return (step, offset) if dtype in (torch.uint8, torch.int8) else None
