"""From traced graphs to a program, with the settings that keep PyTorch's meaning."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from executorch.exir import (
    EdgeCompileConfig,
    EdgeProgramManager,
    ExecutorchBackendConfig,
    ExecutorchProgramManager,
    to_edge,
)
from torch.export import ExportedProgram


def edge_dialect(
    methods: Mapping[str, ExportedProgram],
    constant_methods: Mapping[str, Any] | None = None,
    preserve: Sequence[Any] = (),
) -> EdgeProgramManager:
    """Decomposes each method, except for the operators in `preserve`."""
    # The validity check admits only what ExecuTorch's own runtime has: no `unique` or `sort`.
    config = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=list(preserve))
    return to_edge(dict(methods), constant_methods, config)


def emit(edge: EdgeProgramManager, **config: Any) -> ExecutorchProgramManager:
    """Plans memory and serializes. `config` holds fields of `ExecutorchBackendConfig`."""
    for name in edge.methods:
        _keep_initial_state(edge.exported_program(name))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Mutation on a buffer in the model is detected")
        return edge.to_executorch(ExecutorchBackendConfig(**config))


def _keep_initial_state(method: ExportedProgram) -> None:
    """ExecuTorch drops the contents of mutable buffers, and the runtime starts them at zero."""
    signature = method.graph_signature
    mutated = set(signature.buffers_to_mutate.values())
    buffers = {**method.constants, **method.state_dict}
    for node in method.graph.find_nodes(op="placeholder"):
        name = signature.inputs_to_buffers.get(node.name)
        if name in mutated and buffers[name].any():
            node.meta["et_init_buffer"] = True
