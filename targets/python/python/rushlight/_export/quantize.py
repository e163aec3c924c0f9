"""The quantizer: puts quantize and dequantize nodes into a graph, whose operators stay in float."""

import math
import operator
from collections import defaultdict

import torch
from torch import Tensor
from torch.fx import Node

from rushlight._export import pairs, recurrent
from rushlight._export.batches import with_state
from rushlight._export.bounds import harmless_bounds
from rushlight._export.calibrate import calibrate
from rushlight._export.constants import channel_axis
from rushlight._export.equalize import equalize
from rushlight._export.functional import (
    Functional,
    constant,
    is_learned,
    operator_name,
    store,
    stored_value,
)
from rushlight._export.labels import PLANNED
from rushlight._export.offsets import fold_offsets
from rushlight._export.paths import Paths, continue_recurrent_state
from rushlight._export.precision import PRECISIONS, Mix, Precision, mark_owners, owner
from rushlight._export.progress import Progress
from rushlight._export.ranges import Range
from rushlight._export.roles import WEIGHTS, Role, Roles, assign_roles, is_move
from rushlight._export.samples import Samples
from rushlight._export.scales import Layout, Roundings, choose_scales
from rushlight._export.sums import LAST_LAYER, TAIL, with_rounded_sums
from rushlight._export.weights import (
    LEVELS,
    Rounded,
    groups_that_share_weights,
    round_to_nearest,
    round_with_data,
)

# The compiler lowers these in int8 only.
_WITHOUT_INT16 = (
    *("aten::native_layer_norm", "aten::native_group_norm", "aten::_native_batch_norm_legit"),
    *("aten::_log_softmax", "aten::upsample_bilinear2d"),
)


class Quantizer:
    """Calibrates once, and then quantizes the model in any mix of precisions."""

    def __init__(
        self, rewritten: Functional, samples: Samples, integer_io: bool, progress: Progress
    ) -> None:
        self.model, self.integer_io = rewritten.copy(), integer_io
        module, carried = self.model.module, samples.stream.carried
        continue_recurrent_state(self.model, carried, integer_io)
        self.arguments = with_state(self.model, samples.stream)
        fold_offsets(module)
        equalize(module, self.arguments)
        self._ranges, expected, growing, self._moments = calibrate(
            module, self.arguments, samples, progress
        )
        self._paths = Paths.of(self.model, integer_io, carried)
        bounds = harmless_bounds(module.graph, self._roles(set()), {}) if growing else {}
        for node in growing:
            if math.isfinite(bounds[node].magnitude):
                expected[node] |= bounds[node]
            # No scale covers it, so it stays in float. But the state of an int8 port needs one.
            elif not (integer_io and carried):
                self._ranges[node] = Range(-math.inf, math.inf)
        self._layout = Layout(self.model, expected, self._paths, integer_io, carried)
        self._rounded: dict[tuple[Node, int], Rounded] = {}
        mark_owners(module.graph, self._roles(set()))
        self.owners = {node: it for node in module.graph.nodes if (it := owner(node)) is not None}
        # An int16 layer stores its weights in another order, which those that share them need too.
        self._wide = self._paths.accumulators | {
            node
            for layers in groups_that_share_weights(module.graph)
            if self._paths.last_layers & set(layers) and set(layers) - self._paths.last_layers
            for node in layers
        }

    def quantize(self, mix: Mix) -> Functional:
        """`mix` names each of the `owners`. The result's constants are still floats."""
        return with_rounded_sums(self.trainable(mix))

    def trainable(self, mix: Mix) -> Functional:
        """As `quantize`, but the last layers' sums are not rounded yet."""
        precisions = {node: self.attainable(node, mix[it]) for node, it in self.owners.items()}
        roles = self._roles({node for node, it in precisions.items() if it == "float"})
        wide = {node for node, precision in precisions.items() if precision == "int16"}
        # The layers on int16 take no int4 weights.
        sums = {
            node
            for node in self._paths.last_layers
            if roles.of.get(node) is Role.LAYER and precisions[node] != "int4"
        }
        roundings = choose_scales(self._layout, roles, wide, sums)

        quantized = self.model.copy()
        copies = dict(zip(self.model.module.graph.nodes, quantized.module.graph.nodes, strict=True))
        for nodes, marks in (
            (roles.of.keys(), {PLANNED: "integer"}),
            # Moving floats is no fallback of its own.
            (set(filter(is_move, roles.of)) - roundings.integers, {PLANNED: "float"}),
            (self._paths.unrounded, {PLANNED: "float"}),
            (self._paths.tails, {PLANNED: "float", TAIL: True}),
            (sums, {LAST_LAYER: True}),
        ):
            for node in nodes:
                copies[node].meta |= marks
        _round_activations(roundings, copies)
        for layer, role in roles.of.items():
            bits = 4 if precisions.get(layer) == "int4" else 8
            for position in weight_positions(layer) if role is Role.LAYER else ():
                _round_weights(copies[layer], position, self._round(layer, position, bits), bits)
        quantized.module.recompile()
        return quantized

    def attainable(self, node: Node, precision: Precision) -> Precision:
        """The node's precision in a module that has `precision`: that, or a finer one."""
        is_too_coarse = node in self._wide and precision in ("int4", "int8")
        return _with_a_kernel(node, "int16" if is_too_coarse else precision)

    def attained(self, mix: Mix) -> Mix:
        """`mix`, but with the next finer precision for each module that has no use for its own."""
        found: dict[str, list[Precision]] = defaultdict(list)
        for node, module in self.owners.items():
            if node.target is not operator.getitem:
                found[module].append(self.attainable(node, mix[module]))
        return mix | {module: min(it, key=PRECISIONS.index) for module, it in found.items()}

    def _roles(self, floating: set[Node]) -> Roles:
        floating = floating | self._paths.floating
        return assign_roles(self.model, self._ranges, self.integer_io, floating)

    def _round(self, layer: Node, position: int, bits: int) -> Rounded:
        weights = layer.args[position]
        if (weights, bits) not in self._rounded:
            self._rounded[weights, bits] = (
                round_with_data(self._moments[layer], bits)
                if layer in self._moments
                else round_to_nearest(stored_value(weights), channel_axis(layer), bits)
            )
        return self._rounded[weights, bits]


def _with_a_kernel(node: Node, precision: Precision) -> Precision:
    if recurrent.is_recurrent(node):
        return "int8" if precision in ("int4", "int8") else "float"
    if precision == "int16" and operator_name(node) in _WITHOUT_INT16:
        return "float"
    if precision == "int4" and not weight_positions(node):
        return "int8"
    if precision == "int4" and operator_name(node) == "aten::convolution":
        # The compiler stores a whole byte for each weight of these.
        is_transposed, groups = node.args[6], node.args[8]
        is_depthwise = groups > 1 and node.args[0].meta["val"].shape[1] == groups
        return "int8" if is_transposed or is_depthwise else "int4"
    return precision


def weight_positions(node: Node) -> list[int]:
    """The arguments of a layer that get a symmetric scale for each output channel."""
    if recurrent.is_recurrent(node):
        return [recurrent.INPUT_WEIGHTS, recurrent.HIDDEN_WEIGHTS]
    position = WEIGHTS.get(operator_name(node))
    return [position] if position and node.args[position].op == "get_attr" else []


def _round_activations(roundings: Roundings, copies: dict[Node, Node]) -> None:
    """`roundings` is about the keys of `copies`, and the pairs go between the values."""
    results: dict[Node, Node] = {}
    operands: dict[tuple[Node, pairs.Rounding], Node] = {}
    start = next(it for it in copies.values() if it.op != "placeholder")
    for node, copied in copies.items():
        for operand in node.all_input_nodes:
            value = results.get(operand, copies[operand])
            rounding = roundings.operands.get((operand, node))
            if rounding is not None and rounding != roundings.results.get(operand):
                if (operand, rounding) not in operands:
                    operands[operand, rounding] = pairs.insert(value, rounding, copied)
                value = operands[operand, rounding]
            copied.replace_input_with(copies[operand], value)
        if node in roundings.results and node.users:
            before = start if node.op == "placeholder" else copied.next
            results[node] = pairs.insert(copied, roundings.results[node], before)
        if hidden := roundings.hidden.get(node):
            copied.kwargs, copied.meta[pairs.GROUP] = hidden.quantization._asdict(), hidden.group


def _round_weights(layer: Node, position: int, rounded: Rounded, bits: int) -> None:
    graph, weights = layer.graph, layer.args[position]
    _change(weights, rounded.weights)
    if rounded.bias is not None:
        if (*layer.args, None)[2] is None:
            zeros = constant(layer, torch.zeros_like(rounded.bias), is_learned(weights))
            layer.args = (*layer.args[:2], zeros, *layer.args[3:])
        _change(layer.args[2], rounded.bias)
    zero_points = torch.zeros(len(rounded.scales), dtype=torch.int64)
    parameters = (
        *(constant(layer, rounded.scales), constant(layer, zero_points)),
        *(channel_axis(layer), *LEVELS[bits], torch.int8),
    )
    with graph.inserting_before(layer):
        quantize = graph.call_function(pairs.QUANTIZE_WEIGHTS, (weights, *parameters))
        dequantize = graph.call_function(pairs.DEQUANTIZE_WEIGHTS, (quantize, *parameters))
    layer.update_arg(position, dequantize)


def _change(stored: Node, value: Tensor) -> None:
    stored.meta[pairs.EXACT] = stored_value(stored)
    store(stored, value)
