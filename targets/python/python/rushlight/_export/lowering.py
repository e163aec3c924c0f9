"""From traced graphs to a program, with the settings that keep PyTorch's meaning."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from executorch.exir import (
    EdgeCompileConfig,
    EdgeProgramManager,
    ExecutorchBackendConfig,
    ExecutorchProgramManager,
    to_edge,
)
from executorch.exir.dialects._ops import ops
from executorch.exir.passes.sym_shape_eval_pass import ConstraintBasedSymShapeEvalPass
from executorch.exir.sym_util import eval_upper_bound
from executorch.exir.tensor import dim_order_from_stride
from torch._prims_common import is_contiguous_or_false
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, free_unbacked_symbols
from torch.utils._sympy.value_ranges import ValueRanges

from rushlight._export.functional import copy_overwritten_outputs
from rushlight._export.notes import add_notes

_VIEW = ops.edge.aten.view_copy.default


def edge_dialect(
    methods: Mapping[str, ExportedProgram], constant_methods: Mapping[str, Any] | None = None
) -> EdgeProgramManager:
    """Decomposes each method into the operators that programs hold."""
    # The validity check admits only what ExecuTorch's own runtime has: no `unique` or `sort`.
    config = EdgeCompileConfig(_check_ir_validity=False)
    with _data_dependent_strides():
        return to_edge(dict(methods), constant_methods, config)


def emit(edge: EdgeProgramManager, **config: Any) -> ExecutorchProgramManager:
    """Plans memory and serializes. `config` holds fields of `ExecutorchBackendConfig`."""
    for name in edge.methods:
        _keep_initial_state(edge.exported_program(name))
        copy_overwritten_outputs(edge.exported_program(name), ops.edge.aten.clone.default)
    if any(_views_another_dim_order(edge.exported_program(name)) for name in edge.methods):
        config["remove_view_copy"] = False
    add_notes(edge, config)
    with _data_dependent_strides(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mutation on a buffer in the model is detected")
        return edge.to_executorch(ExecutorchBackendConfig(sym_shape_eval_pass=_Bounds(), **config))


class _Bounds(ConstraintBasedSymShapeEvalPass):
    """PyTorch leaves the size of `unique`'s result unbounded when its input's is dynamic."""

    def call(self, graph_module: Any) -> Any:
        for node in graph_module.graph.nodes:
            if hasattr(node.target, "_schema") and "unique" in node.target._schema.name:
                source = node.args[0].meta["val"]
                ranges = source.fake_mode.shape_env.var_to_range
                limit = ValueRanges(0, max(eval_upper_bound(source.numel()), 2))
                for symbol in free_unbacked_symbols([spec.shape for spec in node.meta["spec"]]):
                    ranges[symbol] &= limit
        return super().call(graph_module)


def _views_another_dim_order(method: ExportedProgram) -> bool:
    """ExecuTorch makes a view share its base's bytes, which is right only if both are row-major."""
    return any(
        not is_contiguous_or_false(tensor.meta["val"])
        for module in method.graph_module.modules()
        if isinstance(module, GraphModule)
        for node in module.graph.find_nodes(op="call_function", target=_VIEW)
        for tensor in (node.args[0], node)
    )


def _keep_initial_state(method: ExportedProgram) -> None:
    """ExecuTorch drops the contents of mutable buffers, and the runtime starts them at zero."""
    signature = method.graph_signature
    mutated = set(signature.buffers_to_mutate.values())
    buffers = {**method.constants, **method.state_dict}
    for node in method.graph.find_nodes(op="placeholder"):
        name = signature.inputs_to_buffers.get(node.name)
        if name in mutated and buffers[name].any():
            node.meta["et_init_buffer"] = True


@contextmanager
def _data_dependent_strides() -> Iterator[None]:
    """ExecuTorch cannot order strides that depend on data, as those of `unique(x, dim=1)` do."""
    modules = ("tensor", "passes.memory_format_ops_pass", "passes.replace_view_copy_with_view_pass")
    with ExitStack() as patches:
        for module in modules:
            name = f"executorch.exir.{module}.dim_order_from_stride"
            patches.enter_context(mock.patch(name, _dim_order))
        yield


def _dim_order(strides: Sequence[Any], sizes: Sequence[Any] | None = None) -> Any:
    try:
        return dim_order_from_stride(strides, sizes)
    except GuardOnDataDependentSymNode:
        return dim_order_from_stride([max(eval_upper_bound(stride), 1) for stride in strides])
