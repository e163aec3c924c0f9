"""Decides where values are rounded to int8, and which tensors share a scale."""

import math
import operator
from typing import NamedTuple

from torch.fx import Node

from rushlight._export import recurrent
from rushlight._export.functional import Functional, is_float, operator_name
from rushlight._export.ranges import Quantization, Range, Ranges
from rushlight._export.roles import Role, Roles, multiplier

# Sharing a scale saves a pass over a tensor. It may make the tensor's steps so many times coarser.
_SHARING_COST = 1.5
# An input and an output whose ranges differ by more than this factor are not one state.
_CARRIED_RATIO = 8


class _Scale:
    """The scale of one or more tensors. Scales merge as the sets of a union-find do."""

    def __init__(self, covered: Range, is_spare: bool = False) -> None:
        """A scale `is_spare` if its tensor is only read into others, so any of theirs will do."""
        self.covered, self.parent = covered, self
        self.widest = math.inf if is_spare or not covered.width else covered.width * _SHARING_COST

    def root(self) -> "_Scale":
        root = self
        while root.parent is not root:
            root.parent = root.parent.parent
            root = root.parent
        return root

    def merge(self, other: "_Scale", always: bool = False) -> None:
        ours, theirs = self.root(), other.root()
        covered, widest = ours.covered | theirs.covered, min(ours.widest, theirs.widest)
        if always or covered.width <= widest:
            theirs.parent, ours.covered, ours.widest = ours, covered, widest


class _Grid(NamedTuple):
    """The levels that a tensor's values lie on: those of `scale`, times `factor`."""

    scale: _Scale
    factor: float = 1.0

    def quantization(self) -> Quantization:
        scale, zero_point = self.scale.root().covered.quantization()
        return Quantization(scale * self.factor, zero_point)


class Roundings(NamedTuple):
    """Where a quantize and a dequantize go."""

    results: dict[Node, Quantization]
    """After a node, for all its readers."""
    operands: dict[tuple[Node, Node], Quantization]
    """Between a node and one reader."""
    hidden: dict[Node, Quantization]
    """Inside a recurrent layer, from each step to the next."""


def choose_scales(model: Functional, ranges: Ranges, roles: Roles, integer_io: bool) -> Roundings:
    chooser = _Chooser(model, ranges, roles, integer_io)
    for node in model.module.graph.nodes:
        chooser.visit(node)
    return Roundings(
        {node: chooser.grids[node].quantization() for node in chooser.results},
        {edge: grid.quantization() for edge, grid in chooser.operands.items()},
        {node: grid.quantization() for node, grid in chooser.hidden.items()},
    )


class _Chooser:
    def __init__(self, model: Functional, ranges: Ranges, roles: Roles, integer_io: bool) -> None:
        self.model, self.ranges, self.roles, self.integer_io = model, ranges, roles, integer_io
        self.grids: dict[Node, _Grid] = {}
        self.results: list[Node] = []
        self.operands: dict[tuple[Node, Node], _Grid] = {}
        self.hidden: dict[Node, _Grid] = {}
        self.arguments = model.module.graph.find_nodes(op="placeholder")
        self.wanted = self._wanted_in_int8()

    def _wanted_in_int8(self) -> set[Node]:
        """The tensors that an integer operator reads, and no float operator, also through moves."""
        integer: set[Node] = set()
        floating: set[Node] = set()
        for node in reversed(self.model.module.graph.nodes):
            role = self.roles.of.get(node)
            if node.op == "output":
                integer.update(node.all_input_nodes if self.integer_io else ())
            elif role in (Role.MOVE, Role.MULTIPLE, Role.JOIN):
                for readers in (integer, floating):
                    readers.update(self.roles.operands(node) if node in readers else ())
            elif role is None:
                floating.update(node.all_input_nodes)
            else:
                integer.update(self.roles.operands(node))
        inputs = self.arguments[len(self.model.state) :] if self.integer_io else ()
        return (integer - floating).union(inputs) - self.roles.masked

    def visit(self, node: Node) -> None:
        role, operands = self.roles.of.get(node), self.roles.operands(node)
        if node.op == "output":
            self._leave(node)
        elif role is None:
            # A constant that is moved is a table of embeddings. Others are rounded by their reader.
            is_moved = all(self.roles.of.get(user) is Role.MOVE for user in node.users)
            if node in self.wanted and is_float(node) and (node.op != "get_attr" or is_moved):
                self._round(node)
        elif role in (Role.MOVE, Role.MULTIPLE):
            if grid := self.grids.get(operands[0]):
                self.grids[node] = _Grid(grid.scale, grid.factor * (multiplier(node) or 1.0))
        elif role is Role.JOIN:
            variable = [operand for operand in operands if operand.op != "get_attr"]
            if node in self.wanted or all(operand in self.grids for operand in variable):
                self._round(node)
                for operand in operands:
                    self._bring(operand, node, self.grids[node].scale)
        elif recurrent.is_recurrent(node):
            self._recur(node)
        elif node not in self.grids:
            for operand in operands:
                if operand not in self.grids:
                    self.operands[operand, node] = _Grid(_Scale(self.ranges[operand]))
            is_last = not any(self.roles.of.get(user) is Role.FUSED for user in node.users)
            if is_float(node) and (node in self.roles.tables if role is Role.TABLE else is_last):
                self._round(node)

    def _round(self, node: Node) -> None:
        covered, tables = self.ranges[node], self.roles.tables
        is_softmax = operator_name(node) in ("aten::_softmax", "aten::_safe_softmax")
        if is_softmax and node.args[0] in self.roles.masked:
            # Another mask may leave fewer scores than calibration did.
            covered = Range(0.0, 1.0)
        readers = [table for table in tables.values() if table.source is node]
        if len(readers) == 1 and node.users.keys() <= set(readers[0].nodes):
            covered = readers[0].varying(covered, self.ranges[readers[0].result])
        is_spare = all(self.roles.of.get(user) is Role.JOIN for user in node.users)
        self.grids[node] = _Grid(_Scale(covered, is_spare))
        self.results.append(node)

    def _bring(self, operand: Node, reader: Node, scale: _Scale, always: bool = False) -> None:
        """Gives `reader` the operand in `scale`, by sharing that if it can."""
        scale.root().covered |= self.ranges[operand]
        grid = self.grids.get(operand)
        if grid is not None and grid.factor == 1:
            scale.merge(grid.scale, always)
        self.operands[operand, reader] = _Grid(scale)

    def _recur(self, node: Node) -> None:
        """A state enters in the scale in which it leaves."""
        x = node.args[recurrent.INPUT]
        self.operands[x, node] = self.grids.get(x) or _Grid(_Scale(self.ranges[x]))
        results = {item.args[1]: item for item in node.users if item.target is operator.getitem}
        for index, first in enumerate(node.args[recurrent.HIDDEN : recurrent.CELL + 1]):
            # A hidden state that nothing reads has not been measured, and lies between -1 and 1.
            covered = self.ranges[results[index]] if index in results else Range(-1, 1)
            scale = _Scale(covered | recurrent.LEAST_STATE)
            if index in results:
                self.grids[results[index]] = _Grid(scale)
                self.results.append(results[index])
            if first is not None:
                self._bring(first, node, scale)
            if index == 0:
                self.hidden[node] = _Grid(scale)

    def _leave(self, output: Node) -> None:
        """State is written in the scale in which it is read. Other outputs keep theirs."""
        values, written = output.args[0], self.model.written
        results = [value for value in values[len(written) :] if is_float(value)]
        for value in results:
            if value in self.grids:
                self.operands[value, output] = self.grids[value]
            elif self.integer_io and value not in self.roles.masked:
                self.operands[value, output] = _Grid(_Scale(self.ranges[value]))
        pairs = [
            (self.arguments[position], value)
            for position, value in zip(written, values, strict=False)
            if position < len(self.model.state)
        ]
        for state, value in [*pairs, *(self._carried(results) if self.integer_io else ())]:
            if state in self.grids and value not in self.roles.masked:
                self._bring(value, output, self.grids[state].scale, always=True)

    def _carried(self, results: list[Node]) -> list[tuple[Node, Node]]:
        """Pairs the inputs after the first with outputs of their shapes, from the last of each."""
        pairs, results = [], list(results)
        for state in reversed(self.arguments[len(self.model.state) + 1 :]):
            for value in reversed(results) if is_float(state) else ():
                widths = sorted(self.ranges[node].width for node in (state, value))
                is_alike = not widths[0] or widths[1] <= _CARRIED_RATIO * widths[0]
                if is_alike and value.meta["val"].shape == state.meta["val"].shape:
                    pairs.append((state, value))
                    results.remove(value)
                    break
        return pairs
