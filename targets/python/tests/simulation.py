"""A plain simulation of int8 in PyTorch, which shares no code with the exporter.

Each weight has a symmetric scale for each output channel. The input and each operator's result are
rounded to 256 levels between the least and the greatest value of the calibration. As is usual,
nothing is rounded before a batch norm or a ReLU, nor after a view or a mask.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Interpreter, Node

aten = torch.ops.aten

_FOLDED = ("batch_norm", "relu", "hardtanh")
_WEIGHTED = ("conv", "linear")
_UNCHANGED = ("getitem", "clone", "dropout", "_unsafe_view", "max_pool", "pad", "constant_pad")
_SPELLED_OUT = (aten.lstm.input, aten.gru.input, aten.scaled_dot_product_attention.default)


class Simulated(nn.Module):
    def __init__(self, model: nn.Module, samples: Tensor) -> None:
        super().__init__()
        table = torch.export.default_decompositions()
        traced = torch.export.export(model, (samples[:1],))
        traced = traced.run_decompositions({target: table[target] for target in _SPELLED_OUT})
        self.graph_module = traced.module(check_guards=False)
        self.ranges: dict[str, tuple[float, float]] = {}
        with torch.no_grad():
            for sample in samples.split(1):
                _Rounding(self.graph_module, self.ranges, is_calibrating=True).run(sample)

    def __deepcopy__(self, memo: Any) -> "Simulated":
        return self

    def eval(self) -> "Simulated":
        return self

    def forward(self, x: Tensor) -> Any:
        return _Rounding(self.graph_module, self.ranges, is_calibrating=False).run(x)


def _is(node: Node, names: tuple[str, ...]) -> bool:
    name = getattr(node.target, "__name__", "")
    return name.startswith(names) or ("batch_norm" in names and "batch_norm" in name)


class _Rounding(Interpreter):
    def __init__(self, module: Any, ranges: dict[str, Any], is_calibrating: bool) -> None:
        super().__init__(module)
        self.ranges, self.is_calibrating = ranges, is_calibrating
        self.variable: set[Node] = set()

    def run_node(self, node: Node) -> Any:
        if node.op == "placeholder" or not self.variable.isdisjoint(node.all_input_nodes):
            self.variable.add(node)
        if _is(node, _WEIGHTED) and not self.is_calibrating:
            (x, weights, *rest), kwargs = self.fetch_args_kwargs_from_env(node)
            axis = int(_is(node, ("conv_transpose",)))
            scales = (
                weights.abs().amax([it for it in range(weights.dim()) if it != axis], True) / 127
            )
            value = node.target(
                x, (weights / scales).nan_to_num().round() * scales, *rest, **kwargs
            )
        else:
            value = super().run_node(node)
        if node not in self.variable or not self._is_rounded(node, value):
            return value
        low, high = self.ranges.get(node.name, (0.0, 1e-9))
        if self.is_calibrating:
            self.ranges[node.name] = min(low, float(value.min())), max(high, float(value.max()))
            return value
        scale = (high - low) / 255
        first = round(low / scale)
        return (value / scale).round().clamp(first, first + 255) * scale

    def _is_rounded(self, node: Node, value: Any) -> bool:
        if not isinstance(value, Tensor) or not value.is_floating_point() or node.op == "output":
            return False
        if len(node.users) == 1 and _is(next(iter(node.users)), _FOLDED):
            return False
        follows_a_norm = _is(node, ("getitem",)) and _is(node.args[0], _FOLDED)
        is_view = getattr(node.target, "is_view", False) or _is(node, _UNCHANGED)
        return follows_a_norm or (not is_view and bool(value.isfinite().all()))
