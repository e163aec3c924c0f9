"""Restates a traced model in the forms that the Cortex-M quantizer recognises.

Left alone, it keeps convolutions in float when their input is not channels-last or their
padding is "same", and 1-D pooling and whole recurrent layers too. It hands the floats of
`torch.zeros` and its kin to int8 operators unconverted. No rewrite changes what the model computes.
"""

from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_map_only

from rushlight._export.state import Stateless

aten = torch.ops.aten

_NAMED_PADDING = {
    aten.conv1d.padding: aten.conv1d.default,
    aten.conv2d.padding: aten.conv2d.default,
}
_RECURRENT = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
_WRITES = (aten.copy_.default, aten.fill_.Scalar, aten.fill_.Tensor, aten.index_put_.default)
_FILLS = {
    getattr(aten, form.format(name)).default
    for name in ("zeros", "ones", "full")
    for form in ("{}", "{}_like", "new_{}")
}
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


class Quantizable(NamedTuple):
    """A rewritten model, and inputs in the layout that it is traced for."""

    module: torch.nn.Module
    inputs: tuple[Any, ...]
    explicit_layout: bool
    """Whether layout changes are instructions, rather than dim orders of the tensors."""


def quantizable(model: torch.nn.Module, inputs: tuple[Any, ...]) -> Quantizable:
    """Prefers channels-last inputs, which cost no instruction, where they reach every layer."""
    inputs = tree_map_only(torch.Tensor, torch.Tensor.contiguous, inputs)
    module = _traced(model, inputs)
    _rewrite(module)
    if not _spatial_layers(module):
        return Quantizable(module, inputs, explicit_layout=False)
    permuted = tree_map_only(torch.Tensor, _channels_last, inputs)
    retraced = _traced(module, permuted)
    if all(_is_channels_last(node) for node in _spatial_layers(retraced)):
        return Quantizable(retraced, permuted, explicit_layout=False)
    return Quantizable(_traced(module, inputs), inputs, explicit_layout=True)


def _traced(model: torch.nn.Module, inputs: tuple[Any, ...]) -> GraphModule:
    program = torch.export.export(model, inputs)
    targets = {node.target for node in program.graph.nodes}
    recurrent = targets.intersection(_RECURRENT)
    # Decomposing also removes writes: through views, which quantization would cut off, and to
    # filled tensors, which become constants.
    if recurrent or isinstance(model, Stateless) or targets & {*_WRITES, *_FILLS}:
        table = torch.export.default_decompositions()
        program = program.run_decompositions({target: table[target] for target in recurrent})
    return program.module(check_guards=False)


def _rewrite(module: GraphModule) -> None:
    _store_fills(module)
    for node in list(module.graph.nodes):
        if node.target in _NAMED_PADDING:
            _spell_out_padding(module, node)
        elif node.target in _POOLS_1D:
            _pool_in_two_dimensions(module, node)
        elif node.target == aten.view.default:
            # `view` raises on most channels-last tensors, where `reshape` copies.
            node.target = aten.reshape.default
    module.recompile()


def _store_fills(module: GraphModule) -> None:
    """Turns each filled float tensor, with what is computed from such alone, into a constant."""
    known: dict[Node, torch.Tensor] = {}
    for node in module.graph.nodes:
        value, sources = node.meta.get("val"), node.all_input_nodes
        if not isinstance(value, torch.Tensor) or not value.is_floating_point():
            continue
        if node.target in _FILLS:
            # A fill takes no more than a shape and a dtype from a tensor.
            args, kwargs = map_arg((node.args, node.kwargs), _blank)
        elif sources and all(source in known for source in sources) and not _is_random(node):
            args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
        else:
            continue
        known[node] = node.target(*args, **kwargs)
    for node, value in reversed(known.items()):
        if node.users:
            module.register_buffer(f"filled_{node.name}", value.contiguous())
            with module.graph.inserting_before(node):
                stored = module.graph.get_attr(f"filled_{node.name}")
            node.replace_all_uses_with(stored, propagate_meta=True)
        module.graph.erase_node(node)


def _blank(node: Node) -> torch.Tensor:
    return torch.empty(node.meta["val"].shape, dtype=node.meta["val"].dtype)


def _is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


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


def _spatial_layers(module: GraphModule) -> list[Node]:
    return [node for node in module.graph.nodes if node.target in _SPATIAL]


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    # `contiguous` would leave the strides of a one-channel image as they are.
    return tensor.clone(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def _is_channels_last(layer: Node) -> bool:
    tensors = (layer.args[0].meta["val"], layer.meta["val"])
    return all(tensor.is_contiguous(memory_format=torch.channels_last) for tensor in tensors)
