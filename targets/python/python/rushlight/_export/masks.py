"""Finds the tensors that carry a mask, such as the -1e9 that attention adds to hide a score.

One scale cannot hold both the mask and the scores, so these tensors get none. The compiler makes
the mask a part of the softmax that follows.
"""

import math
from typing import Any

import torch
from torch.fx import Graph, Node

from rushlight._export.functional import operator_name, stored_or_none
from rushlight._export.ranges import Ranges

# Operators for which every very negative input is the same.
_IGNORING = {
    f"aten::{name}"
    for name in (
        *("_softmax", "_safe_softmax", "_log_softmax"),
        *("exp", "sigmoid", "max", "amax", "argmax", "topk"),
    )
}
# A wide range that a layer computes is data, not a mask.
_LAYERS = ("aten::conv", "aten::linear", "aten::mm", "aten::addmm", "aten::bmm")
# A mask lies below this value, and several times further from zero than the largest score.
_HIDDEN, _MARGIN = -30.0, 3.0
# A constant this low that is selected or multiplied is a mask, whether or not calibration shows it.
_MASK = -1000.0
_RESHAPING = {
    f"aten::{name}"
    for name in ("reshape", "expand", "clone", "permute", "unsqueeze", "squeeze", "slice", "select")
}


def masked_tensors(graph: Graph, ranges: Ranges) -> set[Node]:
    """The nodes whose values hold a mask, or are not finite."""
    masked = {node for node in graph.nodes if not math.isfinite(ranges[node].magnitude)}
    pending = [
        (source, -ranges[source].low / _MARGIN)
        for node in graph.nodes
        if operator_name(node) in _IGNORING
        for source in node.all_input_nodes
        if ranges[source].low < min(_HIDDEN, -_MARGIN * ranges[source].high)
    ]
    # The mask comes from the operands that are about as large as the result.
    seen = set()
    while pending:
        node, size = pending.pop()
        if node in seen or operator_name(node).startswith(_LAYERS):
            continue
        if ranges[node].magnitude >= size:
            seen.add(node)
            pending += [(source, size) for source in node.all_input_nodes]
    return masked | seen | _built_masks(graph)


def _built_masks(graph: Graph) -> set[Node]:
    """The masks that the model computes, which may hide nothing in any calibration sample."""
    masks: set[Node] = set()
    for node in graph.nodes:
        name, operands = operator_name(node), node.all_input_nodes
        is_built = name in ("aten::where", "aten::mul") and any(map(_hides, node.args))
        is_passed = name in (*_RESHAPING, "aten::add", "aten::where")
        if is_built or (is_passed and not masks.isdisjoint(operands)):
            masks.add(node)
    # Elsewhere, such a number is data.
    pending = [
        source
        for node in graph.nodes
        if operator_name(node) in _IGNORING
        for source in node.all_input_nodes
    ]
    used = set()
    while pending:
        if (node := pending.pop()) in masks and node not in used:
            used.add(node)
            pending += node.all_input_nodes
    return used


def _hides(operand: Any) -> bool:
    stored = stored_or_none(operand)
    value = operand if stored is None or not stored.numel() else float(stored.max())
    return isinstance(value, int | float) and value <= _MASK


def simplify_safe_softmaxes(graph: Graph) -> None:
    """Attention gives zeros for a row that is all hidden, and so does the integer softmax.

    So where the compiler knows the mask, as one chosen by booleans, a plain softmax will do.
    """
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._safe_softmax.default):
        total = node.args[0]
        if operator_name(total) != "aten::add" or len(total.all_input_nodes) != 2:
            continue
        scores, mask = map(_unshaped, total.all_input_nodes)
        is_chosen = operator_name(mask) == "aten::where" and all(
            branch.op == "get_attr" for branch in mask.args[1:]
        )
        is_rounded = all("::quantize" in operator_name(user) for user in node.users)
        if is_chosen and is_rounded and "::dequantize" in operator_name(scores):
            node.target, node.kwargs = torch.ops.aten._softmax.default, {}
            node.args = (*node.args[:2], False)


def _unshaped(node: Node) -> Node:
    while operator_name(node) in _RESHAPING:
        node = node.args[0]
    return node
