"""Lowers a quantized model to `cortex_m::` operators."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from executorch.backends.arm._passes.fold_qdq_with_annotated_qparams_pass import (
    FoldAndAnnotateQParamsPass,
)
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.ops.operators import _pad_to_logical_order
from executorch.backends.cortex_m.passes import cortex_m_pass_manager as passes
from executorch.backends.cortex_m.target_config import CortexM, CortexMTargetConfig
from executorch.backends.cortex_m.utils import skips_quantized_max_pool2d, to_physical_order
from executorch.backends.transforms.aten_to_dialect_pass import DialectNodeSpec
from executorch.backends.transforms.utils import create_constant_placeholder
from executorch.exir import EdgeProgramManager, to_edge
from executorch.exir.dialects._ops import ops
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node, map_arg

from rushlight._error import ExportError
from rushlight._export.constants import fold_constants
from rushlight._export.functional import Stateful, operator_name, tensors
from rushlight._export.rewrite import Rewritten
from rushlight._export.runtime import IntegerPorts, Quantization

aten = torch.ops.aten
_DEQUANTIZE = torch.ops.quantized_decomposed.dequantize_per_tensor.default

# Functions of one tensor that become a table of 256 entries.
_TABLES = {
    f"aten::{name}"
    for name in (
        *("sigmoid", "tanh", "silu", "gelu", "hardsigmoid", "hardswish", "sqrt", "rsqrt"),
        *("log", "log2", "log10", "log1p", "add", "sub", "rsub", "mul", "div"),
    )
}
_CLAMPS = (aten.relu.default, aten.hardtanh.default, aten.clamp.default)
# `_lower_activations` does the work of the first three, which are right only for some ranges.
# The last refuses a model in which any convolution or pooling stays in float.
_SKIPPED_PASSES = (
    passes.ActivationFusionPass,
    passes.QuantizedClampActivationPass,
    passes.DecomposeHardswishPass,
    passes.ValidateCortexMExplicitLayoutPass,
)

# Until the passes replace these operators, they take their int8 results for int32 or float.
_MISTYPED = ("aten::linear", "aten::div")
# So a table is this operator until then, which takes any dtype. With an empty table, it only
# declares that its input is int8.
_LIBRARY = torch.library.Library("rushlight_export", "DEF")
_LIBRARY.define("lookup(Tensor input, int[] table) -> Tensor", tags=[torch.Tag.pointwise])
_LIBRARY.impl("lookup", lambda source, _: torch.empty_like(source, dtype=torch.int8), "Meta")
_LOOKUP = torch.ops.rushlight_export.lookup.default
_EDGE_LOOKUP = ops.edge.rushlight_export.lookup.default


class Lowered(NamedTuple):
    edge: EdgeProgramManager
    ports: IntegerPorts


def lower(quantized: Rewritten, core: str, integer_io: bool) -> Lowered:
    """The model in `cortex_m::` operators for one member of `CortexM`."""
    if integer_io and quantized.model.written:
        raise ExportError(
            'a model that writes to a buffer or an input takes quantize="int8", not "int8io"'
        )
    module = GraphModule(quantized.model.module, copy.deepcopy(quantized.model.module.graph))
    fold_constants(module, lambda node: "::quantize_per" in operator_name(node))
    _lower_activations(module)
    traced = torch.export.export(
        Stateful(replace(quantized.model, module=module)), quantized.inputs
    )
    edge = to_edge(traced, compile_config=cortex_m_edge_compile_config())
    ports = IntegerPorts()
    if integer_io:
        signature = traced.graph_signature
        inputs = QuantizeInputs(edge, list(range(len(signature.user_inputs))))
        outputs = QuantizeOutputs(edge, list(range(len(signature.user_outputs))))
        try:
            edge = edge.transform([inputs, outputs])
        except ValueError as error:
            raise ExportError(
                f'quantize="int8io" needs int8 layers at both ends of the model: {error}'
            ) from error
        ports = IntegerPorts(
            {index: Quantization(*args[:2]) for index, args in inputs.quant_args.items()},
            {index: Quantization(*args[:2]) for index, args in outputs.dequant_args.items()},
        )
    manager = passes.CortexMPassManager
    stock = manager.explicit_layout_pass_list if quantized.explicit_layout else manager.pass_list
    chosen = [
        _ToCortexM if step is passes.AtenToCortexMPass else step
        for step in stock
        if step not in _SKIPPED_PASSES
    ]
    target = CortexMTargetConfig(cpu=CortexM[core])
    return Lowered(edge.transform(manager(passes=chosen, target_config=target)), ports)


def float_operators(edge: EdgeProgramManager) -> list[str]:
    """The operators that still compute on floats, apart from those that only move data."""
    names = {
        operator_name(node)
        for node in edge.exported_program().graph.nodes
        if any(value.is_floating_point() for value in tensors(node.meta.get("val")))
    }
    moving = ("copy", "::cat", "::clone", "_scatter", "::full", "::index_put")
    return sorted(name for name in names if name.startswith("aten::") and not name.endswith(moving))


def _lower_activations(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if not FoldAndAnnotateQParamsPass.is_foldable(node) or len(node.users) != 1:
            continue
        (quantize,) = node.users
        if "::quantize_per" not in operator_name(quantize):
            continue
        if node.target in _CLAMPS:
            _lower_clamp(node, quantize)
        elif operator_name(node) in _TABLES and len(node.all_input_nodes) == 1:
            _lower_to_table(node, quantize)
    for node in module.graph.nodes:
        if "::quantize_per" in operator_name(node) and operator_name(node.args[0]) in _MISTYPED:
            with module.graph.inserting_after(node):
                integers = module.graph.call_function(_LOOKUP)
            node.replace_all_uses_with(integers)
            integers.args = (node, [])
    module.graph.eliminate_dead_code()
    module.recompile()


def _evaluate(node: Node, quantize: Node, values: torch.Tensor) -> torch.Tensor:
    """What a function of one tensor, and the quantization of its result, make of `values`."""
    args, kwargs = map_arg((node.args, node.kwargs), lambda _: values)
    return quantize.target(node.target(*args, **kwargs), *quantize.args[1:])


def _lower_to_table(node: Node, quantize: Node) -> None:
    (dequantize,) = node.all_input_nodes
    source, *parameters = dequantize.args
    levels = _DEQUANTIZE(torch.arange(-128, 128).to(torch.int8), *parameters)
    table = _evaluate(node, quantize, levels)
    # Below its domain a function such as `log` keeps the value that it has at zero.
    undefined = node.target(*map_arg(node.args, lambda _: levels), **node.kwargs).isnan()
    table[undefined] = table[int(levels.abs().argmin())].clone()
    with node.graph.inserting_before(node):
        looked_up = node.graph.call_function(_LOOKUP, (source, table.tolist()))
    quantize.replace_all_uses_with(looked_up)


def _replace_lookup(node: Node, lowering: Any) -> DialectNodeSpec:
    source, entries = node.args
    with node.graph.inserting_before(next(iter(node.graph.nodes))):
        table = create_constant_placeholder(
            lowering.exported_program,
            node.graph,
            f"{node.name}_table",
            InputKind.PARAMETER,
            torch.tensor(entries, dtype=torch.int8),
        )
    return DialectNodeSpec(ops.edge.cortex_m.quantized_activation.default, (source, table))


def _lower_clamp(node: Node, quantize: Node) -> None:
    """Narrows the output range of the layer before the clamp, or else clamps the integers."""
    source = node.args[0]
    low, high = _evaluate(node, quantize, torch.tensor([-torch.inf, torch.inf])).tolist()
    _, scale, zero_point, *limits, dtype = quantize.args
    if source.target != _DEQUANTIZE and not skips_quantized_max_pool2d(source):
        quantize.args = (source, scale, zero_point, low, high, dtype)
        return
    with node.graph.inserting_before(node):
        if source.target == _DEQUANTIZE and source.args[1:3] == (scale, zero_point):
            integers = source.args[0]
        else:
            parameters = (scale, zero_point, *limits, dtype)
            integers = node.graph.call_function(quantize.target, (source, *parameters))
        clamped = node.graph.call_function(aten.clamp.default, (integers, low, high))
    quantize.replace_all_uses_with(clamped)


class _ToCortexM(passes.AtenToCortexMPass):
    """Lists each `pad`'s amounts in the memory order that its input ends up with.

    ExecuTorch lists them while it replaces the operators. It then traces the graph again, and
    operators such as `cortex_m::maximum` give another dim order than those that they replace.
    """

    def call(self, graph_module: GraphModule) -> Any:
        for node in graph_module.graph.find_nodes(op="call_function", target=_EDGE_LOOKUP):
            if not node.args[1]:
                node.args[0].meta["val"] = node.meta["val"]
                node.replace_all_uses_with(node.args[0])
                graph_module.graph.erase_node(node)
        return super().call(graph_module)

    def call_submodule(self, graph_module: GraphModule, inputs: Any) -> Any:
        target = ops.edge.cortex_m.pad.default
        for node in graph_module.graph.find_nodes(op="call_function", target=target):
            source, *pads, value = node.args
            logical = (_pad_to_logical_order(side, source.meta["val"]) for side in pads)
            node.args = (source, *logical, value)
        return super().call_submodule(graph_module, inputs)

    def call_operator(self, op: Any, args: Any, kwargs: Any, meta: Any) -> Any:
        if op == ops.edge.cortex_m.pad.default:
            source, *pads, value = args
            args = (source, *(to_physical_order(side, source.data) for side in pads), value)
        return super().call_operator(op, args, kwargs, meta)


# A subclass starts with no substitutions of its own.
_ToCortexM._DIALECT_SUBSTITUTIONS = passes.AtenToCortexMPass._DIALECT_SUBSTITUTIONS | {
    _EDGE_LOOKUP: _replace_lookup
}
