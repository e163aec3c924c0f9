"""The quantizer: puts quantize and dequantize nodes into a graph, whose operators stay in float."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import PerChannelMinMaxObserver
from torchao.quantization.pt2e.convert import _convert_to_reference_decomposed_fx
from torchao.quantization.pt2e.prepare import prepare
from torchao.quantization.pt2e.quantizer import (
    FixedQParamsQuantizationSpec,
    QuantizationAnnotation,
    QuantizationSpec,
    Quantizer,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from rushlight._export import recurrent
from rushlight._export.constants import channel_axis
from rushlight._export.functional import Arguments, Functional, operator_name, stored_value
from rushlight._export.ranges import Quantization, calibrate
from rushlight._export.roles import WEIGHTS, Role, Roles, assign_roles
from rushlight._export.scales import Roundings, choose_scales


def quantize(rewritten: Functional, samples: Iterable[Arguments], integer_io: bool) -> Functional:
    """The model with the scales that `samples` call for. Its constants are still floats."""
    source = rewritten.module
    model = replace(rewritten, module=GraphModule(source, copy.deepcopy(source.graph)))
    ranges = calibrate(model, samples)
    roles = assign_roles(model, ranges, integer_io)
    _Int8Quantizer(roles, choose_scales(model, ranges, roles, integer_io)).annotate(model.module)
    # These are the cores of `prepare_pt2e` and `convert_pt2e`. The first would also fold batch
    # norms into layers that other nodes read, and the second spends seconds looking for more.
    observed = prepare(model.module, {}, is_qat=False)
    _observe_weights(observed)
    return replace(model, module=_convert_to_reference_decomposed_fx(observed))


class _Int8Quantizer(Quantizer):
    """Activations get the scales that were chosen, and weights a symmetric one for each channel."""

    def __init__(self, roles: Roles, roundings: Roundings) -> None:
        super().__init__()
        self.roles, self.roundings = roles, roundings

    def annotate(self, model: GraphModule) -> GraphModule:
        for node, quantization in self.roundings.results.items():
            _annotation(node).output_qspec = _activation(quantization)
        for (operand, reader), quantization in self.roundings.operands.items():
            _annotation(reader).input_qspec_map[operand] = _activation(quantization)
        for node, quantization in self.roundings.hidden.items():
            node.kwargs = quantization._asdict()
        for node in model.graph.nodes:
            for weights in self._weights(node):
                _annotation(node).input_qspec_map[weights] = _per_channel(channel_axis(node))
        return model

    def validate(self, model: GraphModule) -> None:
        """The guard checks the result, by running it."""

    def _weights(self, node: Node) -> list[Node]:
        if self.roles.of.get(node) is not Role.LAYER:
            return []
        if recurrent.is_recurrent(node):
            return [node.args[recurrent.INPUT_WEIGHTS], node.args[recurrent.HIDDEN_WEIGHTS]]
        position = WEIGHTS.get(operator_name(node))
        return [node.args[position]] if position and node.args[position].op == "get_attr" else []


def _annotation(node: Node) -> QuantizationAnnotation:
    return node.meta.setdefault(Q_ANNOTATION_KEY, QuantizationAnnotation(_annotated=True))


def _activation(quantization: Quantization) -> FixedQParamsQuantizationSpec:
    return FixedQParamsQuantizationSpec(
        torch.int8, *quantization, quant_min=-128, quant_max=127, qscheme=torch.per_tensor_affine
    )


def _per_channel(axis: int) -> QuantizationSpec:
    # The default least scale, 1e-7, is too coarse for the weights of inputs in the millions.
    observer = PerChannelMinMaxObserver.with_args(eps=1e-12)
    return QuantizationSpec(
        torch.int8, observer, -127, 127, qscheme=torch.per_channel_symmetric, ch_axis=axis
    )


def _observe_weights(observed: GraphModule) -> None:
    for node in observed.graph.nodes:
        if node.op == "call_module" and node.args[0].op == "get_attr":
            observed.get_submodule(node.target)(stored_value(node.args[0]))
