"""Finds the tensors that carry a mask, such as the -1e9 that attention adds to hide a score.

One scale cannot hold both the mask and the scores, so these tensors stay in float.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Interpreter, Node

from rushlight._export.functional import Arguments, Functional, operator_name

# Operators for which every very negative input is the same.
_IGNORING = {
    f"aten::{name}"
    for name in (
        *("softmax", "_softmax", "_safe_softmax", "log_softmax", "_log_softmax", "logsumexp"),
        *("scaled_dot_product_attention", "exp", "sigmoid", "max", "amax", "argmax", "topk"),
    )
}
# A wide range that a layer computes is data, not a mask.
_LAYERS = ("aten::conv", "aten::linear", "aten::bmm")
# A mask lies below this value, and several times further from zero than the largest score.
_HIDDEN, _MARGIN = -30.0, 3.0


def masked_tensors(model: Functional, samples: Sequence[Arguments]) -> set[Node]:
    """The nodes whose values on `samples` hold a mask, or are not finite."""
    ranges = _Ranges(model.module)
    model.run(samples, ranges.run)
    masked = {node for node in ranges.low if not math.isfinite(ranges.magnitude(node))}
    pending = [
        (source, -ranges.low[source] / _MARGIN)
        for node in model.module.graph.nodes
        if operator_name(node) in _IGNORING
        for source in node.all_input_nodes
        if ranges.low[source] < min(_HIDDEN, -_MARGIN * ranges.high[source])
    ]
    # The mask comes from the operands that are about as large as the result.
    seen = set()
    while pending:
        node, size = pending.pop()
        if node in seen or operator_name(node).startswith(_LAYERS):
            continue
        if ranges.magnitude(node) >= size:
            seen.add(node)
            pending += [(source, size) for source in node.all_input_nodes]
    return masked | seen


class _Ranges(Interpreter):
    """Records the least and the greatest value of each float tensor, counting zero as one."""

    def __init__(self, module: torch.fx.GraphModule) -> None:
        super().__init__(module)
        self.low: dict[Node, float] = defaultdict(float)
        self.high: dict[Node, float] = defaultdict(float)

    def magnitude(self, node: Node) -> float:
        """Infinite too for a value such as `finfo.min`, whose square a float cannot hold."""
        magnitude = max(-self.low[node], self.high[node])
        return magnitude if magnitude < 1e18 else math.inf

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel():
            low, high = value.nan_to_num(math.inf, math.inf, -math.inf).aminmax()
            self.low[node] = min(self.low[node], float(low))
            self.high[node] = max(self.high[node], float(high))
        return value
