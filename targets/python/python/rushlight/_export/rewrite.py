"""Restates a traced model in the forms that the Cortex-M quantizer recognises.

Left alone, it keeps convolutions in float when their input is not channels-last or their
padding is "same", and 1-D pooling and whole recurrent layers too. It takes only stored tensors for
weights and constants. No rewrite changes what the model computes.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from executorch.backends.cortex_m.passes.decompose_mean_pass import DecomposeMeanPass
from executorch.backends.cortex_m.passes.decompose_sdpa_pass import DecomposeSDPAPass
from executorch.backends.cortex_m.passes.matmul_to_bmm_pass import MatmulToBmmPass
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.utils._pytree import tree_leaves, tree_map_only

from rushlight._export.constants import fold_batch_norms, fold_constants
from rushlight._export.functional import Arguments, Functional

aten = torch.ops.aten

_NAMED_PADDING = {
    aten.conv1d.padding: aten.conv1d.default,
    aten.conv2d.padding: aten.conv2d.default,
}
_RECURRENT = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
# ExecuTorch's own rewrites, in their order, each with the operators that call for it.
_PASSES = {
    DecomposeSDPAPass: {aten.scaled_dot_product_attention.default},
    DecomposeMeanPass: {aten.adaptive_avg_pool2d.default, aten.mean.dim},
    MatmulToBmmPass: {aten.matmul.default},
}
# The inputs beyond which an activation is constant.
_SATURATING = {aten.hardswish.default: (-3.0, None), aten.hardsigmoid.default: (-3.0, 3.0)}
_CLAMPING_LAYERS = (aten.conv1d.default, aten.conv2d.default, aten.linear.default)
# Each with its 2-D form, and the value that each list argument takes for the added dimension.
_POOLS_1D = {
    aten.max_pool1d.default: (aten.max_pool2d.default, (1, 1, 0, 1)),
    aten.avg_pool1d.default: (aten.avg_pool2d.default, (1, 1, 0)),
    aten.adaptive_avg_pool1d.default: (aten.adaptive_avg_pool2d.default, (1,)),
}
_SPATIAL = (
    *(aten.conv1d.default, aten.conv2d.default, aten.conv_transpose2d.input),
    *(pool for pool, _ in _POOLS_1D.values()),
)


class Rewritten(NamedTuple):
    """A rewritten model, and inputs in the layout that it is traced for."""

    model: Functional
    inputs: Arguments
    explicit_layout: bool
    """Whether layout changes are instructions, rather than dim orders of the tensors."""


def rewrite(traced: ExportedProgram, inputs: Arguments) -> Rewritten:
    """Prefers channels-last inputs, which cost no instruction, where they reach every layer."""
    if recurrent := {node.target for node in traced.graph.nodes}.intersection(_RECURRENT):
        table = torch.export.default_decompositions()
        traced = traced.run_decompositions({target: table[target] for target in recurrent})
    model = Functional.of(traced)
    inputs = tree_map_only(torch.Tensor, torch.Tensor.contiguous, inputs)
    module = model.module
    _restate(module)
    for rewriter, targets in _PASSES.items():
        if any(node.target in targets for node in module.graph.nodes):
            _trace_layouts(module, model.state, inputs)
            module = rewriter().call(module).graph_module
    _restate(module)
    fold_constants(module)
    fold_batch_norms(module)
    _clamp_before_saturation(module)
    model = replace(model, module=module)

    layers = [node for node in module.graph.nodes if node.target in _SPATIAL]
    if layers:
        permuted = tree_map_only(torch.Tensor, _channels_last, inputs)
        _trace_layouts(module, model.state, permuted)
        if all(map(_is_channels_last, layers)):
            return Rewritten(model, permuted, explicit_layout=False)
    _trace_layouts(module, model.state, inputs)
    return Rewritten(model, inputs, explicit_layout=bool(layers))


def _trace_layouts(module: GraphModule, state: list[torch.Tensor], inputs: Arguments) -> None:
    """Gives each node a `meta["val"]` with the shape and strides of its value."""
    module.recompile()
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    FakeTensorProp(module, mode).propagate(*state, *tree_leaves(inputs))


def _restate(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if node.target in _NAMED_PADDING:
            _spell_out_padding(module, node)
        elif node.target in _POOLS_1D:
            _pool_in_two_dimensions(module, node)
        elif node.target in (aten.view.default, aten._unsafe_view.default):
            # `view` raises on most channels-last tensors, where `reshape` copies.
            node.target = aten.reshape.default
        elif node.target == aten.relu6.default:
            node.target, node.args = aten.hardtanh.default, (*node.args, 0.0, 6.0)
        elif node.target == aten._assert_tensor_metadata.default:
            module.graph.erase_node(node)


def _clamp_before_saturation(module: GraphModule) -> None:
    """A layer clamps for free, and then spends its 256 levels where the activation varies."""
    for node in module.graph.nodes:
        if node.target in _SATURATING:
            layer = node.args[0]
            if layer.target in _CLAMPING_LAYERS and len(layer.users) == 1:
                with module.graph.inserting_after(layer):
                    bounds = _SATURATING[node.target]
                    clamp = module.graph.call_function(aten.clamp.default, (layer, *bounds))
                clamp.meta, node.args = dict(node.meta), (clamp,)


def _spell_out_padding(module: GraphModule, node: Node) -> None:
    named = node.normalized_arguments(module, normalize_to_only_use_kwargs=True).kwargs
    kernel = named["weight"].meta["val"].shape[2:]
    dilation = list(named["dilation"])
    same = named["padding"] == "same"
    totals = [step * (size - 1) * same for step, size in zip(dilation, kernel, strict=True)]
    source, padding = named["input"], [total // 2 for total in totals]
    if any(total % 2 for total in totals):
        sides = [side for total in reversed(totals) for side in (total // 2, total - total // 2)]
        with module.graph.inserting_before(node):
            source = module.graph.call_function(aten.pad.default, (source, sides))
        padding = [0] * len(totals)
    weights = (named["weight"], named["bias"])
    node.target = _NAMED_PADDING[node.target]
    node.args = (source, *weights, named["stride"], padding, dilation, named["groups"])
    node.kwargs = {}


def _pool_in_two_dimensions(module: GraphModule, node: Node) -> None:
    target, added = _POOLS_1D[node.target]
    source, *arguments = node.args
    lists = [[first, *rest] if rest else [] for first, rest in zip(added, arguments, strict=False)]
    with module.graph.inserting_before(node):
        image = module.graph.call_function(aten.unsqueeze.default, (source, -2))
        pooled = module.graph.call_function(target, (image, *lists, *arguments[len(lists) :]))
    node.target, node.args = aten.squeeze.dim, (pooled, -2)


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    # `contiguous` would leave the strides of a one-channel image as they are.
    return tensor.clone(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def _is_channels_last(layer: Node) -> bool:
    tensors = (layer.args[0].meta["val"], layer.meta["val"])
    return all(tensor.is_contiguous(memory_format=torch.channels_last) for tensor in tensors)
