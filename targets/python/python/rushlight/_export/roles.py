"""Decides which nodes compute in integers, and so between which the values are rounded."""

import operator
from collections.abc import Set
from dataclasses import dataclass
from enum import Enum, auto

import torch
from torch.fx import Node

from rushlight._export import recurrent
from rushlight._export.functional import Functional, is_float, operator_name, stored_or_none
from rushlight._export.masks import masked_tensors
from rushlight._export.ranges import Range, Ranges
from rushlight._export.tables import Table, find_tables, is_number


class Role(Enum):
    """What a node does with integers. One without a role computes in float, or on no floats."""

    LAYER = auto()
    """It reads integers, and its result needs a scale."""
    FUSED = auto()
    """The layer before it applies it before rounding, as with a ReLU."""
    TABLE = auto()
    """It is part of a function of one tensor."""
    MOVE = auto()
    """Its elements are those of its first operand, so it keeps that one's scale."""
    MULTIPLE = auto()
    """It multiplies by a positive number, which changes the scale and not the integers."""
    JOIN = auto()
    """It puts elements of several origins into one tensor, so they need one scale."""
    INDEX = auto()
    """It finds the position of an element."""


def _names(*lines: str) -> set[str]:
    return {f"aten::{name}" for line in lines for name in line.split()}


# For each layer with weights, their position.
WEIGHTS = {"aten::convolution": 1, "aten::linear": 1, "aten::mm": 1, "aten::addmm": 2}
_BINARY = _names("add sub mul maximum minimum bmm mm")
_SOFTMAX = _names("_softmax _safe_softmax _log_softmax")
AVERAGES = _names("avg_pool2d _adaptive_avg_pool2d mean")
# Their other operands are parameters, which stay floats in the file until the compiler reads them.
_UNARY = (
    _SOFTMAX
    | AVERAGES
    | _names(
        "sum upsample_bilinear2d prelu native_layer_norm",
        "native_group_norm _native_batch_norm_legit _native_batch_norm_legit_no_training",
    )
)
_MOVES = _names(
    "reshape permute squeeze unsqueeze expand repeat clone alias slice select split_with_sizes",
    "flip roll index index_select gather embedding upsample_nearest2d amax amin",
    "max_pool2d_with_indices adaptive_max_pool2d reflection_pad1d reflection_pad2d",
    "replication_pad1d replication_pad2d",
)
JOINS = _names("cat constant_pad_nd")
CLAMPS = _names("relu hardtanh clamp")


@dataclass(frozen=True)
class Roles:
    """The role of each node that has one, and the tables by their results."""

    of: dict[Node, Role]
    tables: dict[Node, Table]
    masked: set[Node]

    def operands(self, node: Node) -> list[Node]:
        """The tensors that `node` reads as integers, apart from its weights."""
        role, name = self.of.get(node), operator_name(node)
        if role in (None, Role.FUSED):
            return []
        if role is Role.TABLE:
            return [it for it in node.all_input_nodes if not self._is_inner(it) and is_float(it)]
        if recurrent.is_recurrent(node):
            return recurrent.rounded_operands(node)
        if role is Role.JOIN:
            return list(filter(is_float, node.all_input_nodes))
        if role is Role.LAYER and name in _BINARY:
            return [it for it in node.all_input_nodes if it.op != "get_attr" or name == "aten::bmm"]
        operand = node.args[name == "aten::addmm"]
        return [] if operand in self.masked else [operand]

    def _is_inner(self, node: Node) -> bool:
        return is_number(node) or (self.of.get(node) is Role.TABLE and node not in self.tables)


def assign_roles(
    model: Functional, ranges: Ranges, integer_io: bool, floating: Set[Node] = frozenset()
) -> Roles:
    """The `floating` nodes get none. With `integer_io`, inputs and outputs are rounded anyway."""
    graph = model.module.graph
    of: dict[Node, Role] = {}
    masked = masked_tensors(graph, ranges)
    unfit = {node for node in graph.nodes if not masked.isdisjoint([node, *_reads(node)])}
    unfit |= floating
    # A layer with its clamp comes before a table, and a table before any other elementwise role.
    candidates = {node for table in find_tables(graph, unfit).values() for node in table.nodes}
    for node in graph.nodes:
        takes_a_mask = (
            operator_name(node) in _SOFTMAX and node not in masked and node not in floating
        )
        if node.op != "call_function" or (node in unfit and not takes_a_mask):
            continue
        if _fuses(node, of):
            of[node] = Role.FUSED
        elif node not in candidates and (role := _role(node, of)):
            of[node] = role
    tables = find_tables(graph, unfit | of.keys())
    counters = _counters(model, tables)
    for result, table in list(tables.items()):
        is_rounded = _is_rounded(table.source, of) or integer_io
        if table.source in counters:
            counters.add(result)
            del tables[result]
        elif not is_rounded and table.is_steep(ranges[table.source], ranges[result]):
            del tables[result]
        elif table.nodes == [result] and multiplier(result):
            of[result] = Role.MULTIPLE
            del tables[result]
        else:
            of |= dict.fromkeys(table.nodes, Role.TABLE)
    # A fused clamp may have split a function into two tensors, as in `y.relu() * y.relu().tanh()`.
    for node in candidates - of.keys():
        if sum(not is_number(it) for it in node.all_input_nodes) > 1 and (role := _role(node, of)):
            of[node] = role
    return Roles(of, tables, masked)


def multiplier(node: Node) -> float | None:
    """The positive number by which a node multiplies its first operand, if that is all it does."""
    name = operator_name(node)
    if name not in ("aten::mul", "aten::div") or node.kwargs or not is_number(node.args[1]):
        return None
    stored = stored_or_none(node.args[1])
    number = float(node.args[1] if stored is None else stored)
    if not number > 0 or not is_float(node.args[0]):
        return None
    return number if name == "aten::mul" else 1 / number


def is_move(node: Node) -> bool:
    """Whether its elements are some of those of its first operand."""
    return operator_name(node.args[0] if node.target is operator.getitem else node) in _MOVES


def is_put(node: Node) -> bool:
    """Whether it writes some elements over those at given positions, as in a cache."""
    accumulates = any(node.args[3:]) or node.kwargs.get("accumulate")
    return operator_name(node) == "aten::index_put" and not accumulates


def clamped(node: Node, operand: Range) -> Range:
    """The range of one of the `CLAMPS` whose limits are numbers."""
    return Range(*node.target(torch.tensor(operand), *node.args[1:], **node.kwargs).tolist())


def _reads(node: Node) -> list[Node]:
    """The operands of `node` that need a scale if it computes in integers."""
    if recurrent.is_recurrent(node):
        return recurrent.rounded_operands(node)
    return list(node.all_input_nodes)


def _role(node: Node, of: dict[Node, Role]) -> Role | None:
    name, operands = operator_name(node), node.all_input_nodes
    if node.target is operator.getitem:
        return {Role.MOVE: Role.MOVE, Role.LAYER: Role.FUSED}.get(of.get(node.args[0], Role.INDEX))
    if recurrent.is_recurrent(node):
        return (
            Role.LAYER if is_float(operands[0]) and recurrent.has_stored_parameters(node) else None
        )
    if name in ("aten::argmax", "aten::argmin"):
        return Role.INDEX if is_float(operands[0]) else None
    if isinstance(node.meta.get("val"), tuple | list):
        # A norm's statistics and a pool's indices have no integer form.
        gives_more = name != "aten::split_with_sizes" and any(it.args[1] for it in node.users)
        if gives_more or not all(map(is_float, node.users)):
            return None
    elif not is_float(node):
        return None
    if name in _MOVES:
        return Role.MOVE if is_float(node.args[0]) else None
    if is_put(node):
        return Role.JOIN if is_float(node.args[2]) else None
    if not all(map(is_float, operands)):
        return None
    if name in JOINS:
        return Role.JOIN
    if name in _BINARY:
        return Role.LAYER
    if name in WEIGHTS or name in _UNARY:
        variable = [operand for operand in operands if operand.op != "get_attr"]
        is_volume = name == "aten::convolution" and node.meta["val"].dim() > 4
        if variable == [node.args[name == "aten::addmm"]] and not is_volume:
            return Role.LAYER
    return None


def _fuses(node: Node, of: dict[Node, Role]) -> bool:
    """Whether the layer before `node` applies it at no cost."""
    variable = [operand for operand in node.all_input_nodes if operand.op != "get_attr"]
    if len(variable) != 1 or not is_float(node):
        return False
    (source,), name = variable, operator_name(node)
    if of.get(source) not in (Role.LAYER, Role.FUSED) or len(source.users) > 1:
        return False
    if source.target is operator.getitem and recurrent.is_recurrent(source.args[0]):
        return False
    if (name in CLAMPS and variable == node.all_input_nodes) or multiplier(node):
        return True
    return _is_per_channel(node, source, of)


def _is_per_channel(node: Node, source: Node, of: dict[Node, Role]) -> bool:
    """Whether `node` adds or multiplies a constant for each channel of a layer with weights."""
    if operator_name(node) not in ("aten::add", "aten::mul") or len(node.all_input_nodes) != 2:
        return False
    while of[source] is Role.FUSED and operator_name(source) in ("aten::add", "aten::mul"):
        (source,) = (operand for operand in source.all_input_nodes if operand.op != "get_attr")
    if operator_name(source) not in ("aten::convolution", "aten::linear") or node.kwargs:
        return False
    (stored,) = (it.meta["val"] for it in node.all_input_nodes if it.op == "get_attr")
    rank = source.meta["val"].dim()
    axis = 1 - rank if operator_name(source) == "aten::convolution" else -1
    fits = node.meta["val"].shape == source.meta["val"].shape and stored.dtype == torch.float32
    return bool(fits and stored.dim() >= -axis and stored.numel() == stored.shape[axis])


def _is_rounded(node: Node, of: dict[Node, Role]) -> bool:
    """Whether an integer operator has computed the elements of `node`."""
    while of.get(node) in (Role.MOVE, Role.MULTIPLE):
        node = node.args[0]
    return node in of


def _counters(model: Functional, tables: dict[Node, Table]) -> set[Node]:
    """State that is a function of itself alone. It may outgrow any calibrated range."""
    graph, counters = model.module.graph, set()
    arguments = graph.find_nodes(op="placeholder")
    for position, value in zip(model.written, graph.output_node().args[0], strict=False):
        while value in tables or operator_name(value) in _MOVES:
            value = tables[value].source if value in tables else value.args[0]
            if value is arguments[position] and position < len(model.state):
                counters.add(value)
    return counters
