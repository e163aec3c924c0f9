"""Records in a program what ExecuTorch's format leaves out.

Each note is an entry of the program's named data, which ExecuTorch's runtime passes over.
`runtime/src/format/notes.rs` reads them.
"""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from executorch.exir import EdgeProgramManager
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

# PyTorch gives a dimension this least size by default, and still runs it with 0 and 1.
_DEFAULT_LEAST = 2


def add_notes(edge: EdgeProgramManager, config: Mapping[str, Any]) -> None:
    """Notes whether methods share state, and how small each dynamic input may be.

    `config` holds the fields of the `ExecutorchBackendConfig` that `edge` will be emitted with.
    """
    store = edge._named_data_store
    if len(edge.methods) > 1:
        planning = config.get("memory_planning_pass")
        shared = getattr(planning, "share_mutable_buffers", False)
        store.add_named_data("rushlight.shares_state", bytes([shared]))
    for name in sorted(edge.methods):
        if sizes := list(_least_sizes(edge.exported_program(name))):
            words = b"".join(struct.pack("<3I", *size) for size in sizes)
            store.add_named_data(f"rushlight.least_sizes.{name}", words)


def _least_sizes(method: ExportedProgram) -> Iterator[tuple[int, int, int]]:
    """The input, dimension and least size, for each that is fixed or has a minimum."""
    placeholders = method.graph.find_nodes(op="placeholder")
    specs = zip(placeholders, method.graph_signature.input_specs, strict=True)
    inputs = [node.meta.get("val") for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    has_map = any(node.target is torch.ops.higher_order.map_impl for node in method.graph.nodes)
    for index, value in enumerate(inputs):
        if not isinstance(value, torch.Tensor) or all(type(size) is int for size in value.shape):
            continue
        for dim, size in enumerate(value.shape):
            if not isinstance(size, torch.SymInt):
                yield index, dim, size
                continue
            symbols = size.node.expr.free_symbols
            # Lowering pins the number of rows of a `map`, though its loop reads that at run time.
            if not symbols and dim == 0 and has_map:
                continue
            ranges = size.node.shape_env.var_to_range
            # A minimum that was asked for counts, and the default one does not.
            lows = {symbol: ranges[symbol].lower for symbol in symbols}
            lows = {symbol: low if low > _DEFAULT_LEAST else 0 for symbol, low in lows.items()}
            if (least := int(size.node.expr.subs(lows))) > 0:
                yield index, dim, least
