"""The node cases for Slice and Unique of the `onnx` package (Apache-2.0), with its outputs."""

from collections.abc import Callable, Iterator
from typing import Any

import onnx.backend.test.case.node.slice
import onnx.backend.test.case.node.unique
import torch
from onnx.backend.test.case.node import _NodeTestCases
from torch import Tensor

from fixture import Fixture, Function
from rushlight import ops
from rushlight._export.bundle import Case
from rushlight._export.lowering import edge_dialect, emit


def fixtures() -> Iterator[Fixture]:
    # Importing an operator's module registers its cases.
    for case in _NodeTestCases:
        node = case.model.graph.node[0]
        inputs, outputs = ([_tensor(array) for array in side] for side in case.data_sets[0])
        if node.op_type == "Slice":
            function = _slice([bounds.tolist() for bounds in inputs[1:]])
        else:
            attributes = {
                item.name: onnx.helper.get_attribute_value(item) for item in node.attribute
            }
            function = _unique(attributes.get("axis"), attributes.get("sorted", 1), len(outputs))
        traced = torch.export.export(Function(function), (inputs[0],))
        program = emit(edge_dialect({"forward": traced}))
        suites = {"forward": [Case(inputs[0], outputs)]}
        yield Fixture.of(case.name.removeprefix("test_"), program, suites)


def _tensor(array: Any) -> Tensor:
    # By way of a list, since PyTorch does not take NumPy's bfloat16.
    return torch.tensor(array.tolist(), dtype=getattr(torch, array.dtype.name)).view(array.shape)


def _slice(bounds: list[list[int]]) -> Callable[[Tensor], Any]:
    return lambda x: ops.slice(x, *bounds)


def _unique(axis: int | None, ascending: bool, outputs: int) -> Callable[[Tensor], Any]:
    """ONNX also returns each value's first position, and can order the values by it."""

    def unique(x: Tensor) -> tuple[Tensor, ...]:
        values, inverse, counts = torch.unique(x, return_inverse=True, return_counts=True, dim=axis)
        inverse = inverse.flatten()
        first = inverse.argsort(stable=True)[counts.cumsum(0) - counts]
        if ascending:
            return values, first, inverse, counts
        first, order = first.sort()
        inverse = ops.invert_permutation(order)[inverse]
        return values.index_select(axis or 0, order), first, inverse, counts[order]

    return lambda x: unique(x)[:outputs]
