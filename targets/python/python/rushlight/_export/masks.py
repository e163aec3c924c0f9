"""Finds the tensors that carry a mask, such as the -1e9 that attention adds to hide a score.

One scale cannot hold both the mask and the scores, so these tensors get none. The compiler makes
the mask a part of the softmax that follows.
"""

import math

from torch.fx import Graph, Node

from rushlight._export.functional import operator_name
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
    return masked | seen
