"""Chooses each tensor's scale, and puts quantize and dequantize nodes around the int8 operators."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from executorch.backends.cortex_m.quantizer.pattern_checkers import CortexMActivationCheck
from executorch.backends.cortex_m.quantizer.pattern_matcher import PatternMatcher
from executorch.backends.cortex_m.quantizer.quantization_configs import (
    INT8_PER_TENSOR_CONFIG,
    SOFTMAX_OUTPUT_FIXED_QSPEC,
)
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import HistogramObserver
from torchao.quantization.pt2e.convert import _convert_to_reference_decomposed_fx
from torchao.quantization.pt2e.prepare import prepare
from torchao.quantization.pt2e.quantizer import DuplicateDQPass, QuantizationAnnotation
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from rushlight._export.functional import Arguments, operator_name, stored_value
from rushlight._export.masks import masked_tensors
from rushlight._export.rewrite import Rewritten

aten = torch.ops.aten

_ARITHMETIC = ("aten::add", "aten::sub", "aten::rsub", "aten::mul", "aten::div")
_ADDING_VALUES = ("aten::pad", "aten::constant_pad_nd", "aten::clamp", "aten::hardtanh")
_WEIGHTED = ("aten::conv1d", "aten::conv2d", "aten::conv_transpose2d", "aten::linear")
# ExecuTorch would run these on raw int8, beside scalars or subgraphs that stay unscaled.
_UNSCALED = {
    *(getattr(aten, name).Scalar for name in ("eq", "ne", "ge", "gt", "le", "lt")),
    *(aten.clamp.Tensor, aten.index_put.default),
    *(torch.ops.higher_order.cond, torch.ops.higher_order.while_loop),
}
# Half of an int32 accumulator is for the bias, and half for the products.
_LARGEST_BIAS = 2**30


def quantize(rewritten: Rewritten, samples: Sequence[Arguments]) -> Rewritten:
    """The model with the scales that `samples` call for. Its constants are still floats."""
    source = rewritten.model.module
    model = replace(rewritten.model, module=GraphModule(source, copy.deepcopy(source.graph)))
    _annotate(model.module, masked_tensors(model, samples), rewritten.explicit_layout)
    # These are the cores of `prepare_pt2e` and `convert_pt2e`. The first would also fold batch
    # norms into layers that other nodes read, and the second spends seconds looking for more.
    observed = prepare(model.module, {}, is_qat=False)
    model.run(samples, observed)
    for observer in observed.modules():
        # The least scale is 1e-7, which the activations of an untrained network can fall below.
        if isinstance(observer, HistogramObserver) and observer.min_val < observer.max_val:
            observer.eps.fill_(1e-20)
    _make_room_for_biases(observed)
    converted = DuplicateDQPass()(_convert_to_reference_decomposed_fx(observed)).graph_module
    return rewritten._replace(model=replace(model, module=converted))


def _annotate(module: GraphModule, masked: set[Node], explicit_layout: bool) -> None:
    quantizer = CortexMQuantizer(use_explicit_layout=explicit_layout)
    patterns, _, sharing = quantizer.quantizers
    sharing.targets = [target for target in sharing.targets if target not in _UNSCALED]
    # Both become tables. ExecuTorch's fusion of them is right only for some ranges.
    hard = (aten.hardsigmoid.default, aten.hardswish.default)
    matcher = patterns.pattern_matcher
    matcher.support_dict = {
        pattern: check for pattern, check in matcher.support_dict.items() if pattern[-1] not in hard
    } | {(target,): CortexMActivationCheck for target in hard}

    calls = [node for node in module.graph.nodes if node.op != "output"]
    floats = {node for node in calls if not masked.isdisjoint([node, *node.all_input_nodes])}
    for node in calls:
        # The quantizer marks nodes in this dictionary, which copies of a node share.
        node.meta["custom"] = dict(node.meta.get("custom", {}))
        if node in floats or not _has_int8_operands(node):
            node.meta[PatternMatcher.Q_PATTERN_MATCHED_KEY] = True
            node.meta[Q_ANNOTATION_KEY] = QuantizationAnnotation(_annotated=True)
    for part in quantizer.quantizers:
        part.annotate(module)
    for node in calls:
        _leave_softmax_range(node)

    for node in calls:
        if node not in floats and _takes_a_scalar(node) and _suits_a_table(node):
            patterns.annotate_match([node], INT8_PER_TENSOR_CONFIG)


def _leave_softmax_range(node: Node) -> None:
    """Nodes that only move data share one scale, which may be a softmax's fixed [0, 1].

    Where other values join in, as in a concatenation, that scale has to be observed instead.
    """
    shared: Any = getattr(node.meta.get(Q_ANNOTATION_KEY), "output_qspec", None)
    joins = len(node.all_input_nodes) > 1 or operator_name(node) in _ADDING_VALUES
    if joins and isinstance(getattr(shared, "edge_or_node", None), tuple):
        source, first = shared.edge_or_node
        specs = first.meta[Q_ANNOTATION_KEY].input_qspec_map
        if specs.get(source) is SOFTMAX_OUTPUT_FIXED_QSPEC:
            specs[source] = INT8_PER_TENSOR_CONFIG.get_input_act_qspec()


def _has_int8_operands(node: Node) -> bool:
    """Whether the operands are of the kinds that the operator's int8 form takes."""
    if operator_name(node) in ("aten::max_pool2d", "aten::avg_pool2d"):
        return bool(node.meta["val"].dim() == 4)
    if operator_name(node) in ("aten::pad", "aten::constant_pad_nd"):
        return bool(node.meta["val"].dim() <= 4)
    if operator_name(node) in _WEIGHTED:
        return all(weights is None or weights.op == "get_attr" for weights in node.args[1:3])
    if operator_name(node) in (*_ARITHMETIC, "aten::cat", "aten::minimum", "aten::maximum"):
        values = [source.meta["val"] for source in node.all_input_nodes]
        is_float = (getattr(value, "dtype", None) == torch.float32 for value in values)
        return all(is_float) and not _takes_a_scalar(node)
    return True


def _takes_a_scalar(node: Node) -> bool:
    return operator_name(node) in _ARITHMETIC and any(
        isinstance(operand, int | float) for operand in node.args[:2]
    )


def _suits_a_table(arithmetic: Node) -> bool:
    """Whether arithmetic with a scalar can be in int8 with no further loss.

    Its operand must be in int8 already. A scale always covers zero, so adding an offset costs
    levels: that is for results that are quantized anyway, and for a model's one-number output.
    """

    def annotation(node: Node) -> Any:
        return node.meta.get(Q_ANNOTATION_KEY, QuantizationAnnotation())

    def takes_int8(user: Node) -> bool:
        if user.op == "output":
            return bool(arithmetic.meta["val"].numel() == 1)
        return arithmetic in annotation(user).input_qspec_map

    only_scales = operator_name(arithmetic) in ("aten::mul", "aten::div")
    has_int8_operand = annotation(arithmetic.all_input_nodes[0]).output_qspec is not None
    return has_int8_operand and (only_scales or all(map(takes_int8, arithmetic.users)))


def _make_room_for_biases(observed: GraphModule) -> None:
    """Coarsens the scale of weights so small that their bias would overflow.

    A bias is stored in steps of the input's scale times the weights' scale.
    """

    def observer(node: Node) -> Any:
        return observed.get_submodule(node.target)

    for node in observed.graph.nodes:
        operands = node.all_input_nodes
        if operator_name(node) not in _WEIGHTED or len(operands) < 3:
            continue
        if all(operand.op == "call_module" for operand in operands):
            input_scale, _ = observer(operands[0]).calculate_qparams()
            weights, bias = observer(operands[1]), stored_value(operands[2].args[0]).abs()
            least = 128 * bias / (input_scale * _LARGEST_BIAS)
            per_channel = weights.max_val.dim() > 0
            weights.max_val.clamp_(min=least if per_channel else least.max())
