"""One tiny program for each feature of the file format."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from torch import Tensor, nn, randn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim, ExportedProgram

from fixture import Fixture, Function
from rushlight._export.bundle import Case, record
from rushlight._export.lowering import edge_dialect, emit

Calls = Sequence[tuple[Any, ...]]


def fixtures() -> Iterator[Fixture]:
    yield from control_flow()
    yield from shapes_and_scalars()
    yield from state()
    yield from memory()
    yield delegated()


def feature(
    name: str,
    model: Callable[..., Any],
    calls: Calls | Mapping[str, Calls],
    dynamic_shapes: Any = None,
    constants: Mapping[str, Any] | None = None,
    **config: Any,
) -> Fixture:
    """Exports each method of `model` for its first call, and records all calls in order."""
    if not isinstance(model, nn.Module):
        model, dynamic_shapes = Function(model), dynamic_shapes and (dynamic_shapes,)
    methods = calls if isinstance(calls, Mapping) else {"forward": calls}
    traced = {
        method: _trace(model, method, inputs[0], dynamic_shapes)
        for method, inputs in methods.items()
    }
    program = emit(edge_dialect(traced, constants), **config)
    suites = {
        method: [record(program, method, getattr(model, method), x) for x in inputs]
        for method, inputs in methods.items()
    }
    suites |= {method: [Case((), value)] for method, value in (constants or {}).items()}
    data = next((bytes(file) for file in program._tensor_data.values()), None)
    return Fixture.of(name, program, suites, rtol=1e-5, atol=1e-5, data=data)


def _trace(model: nn.Module, method: str, inputs: tuple[Any, ...], shapes: Any) -> ExportedProgram:
    model = copy.deepcopy(model)
    model.forward = getattr(model, method)
    return torch.export.export(model, inputs, dynamic_shapes=shapes)


def _random(*shape: int) -> Calls:
    return [(randn(shape),) for _ in range(3)]


def control_flow() -> Iterator[Fixture]:
    def branch(x: Tensor) -> Tensor:
        return torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x - 1, (x,))

    def nested(x: Tensor) -> Tensor:
        return torch.cond(x[0, 0] > 0, lambda x: branch(x) + 1, lambda x: -x, (x,))

    def recurrence(start: Tensor, steps: Tensor) -> Any:
        return scan(lambda carry, x: (carry * 0.5 + x, carry + x), start, steps)

    signs = [(torch.tensor([[a, b, 0.5], [b, b, -0.25]]),) for a in (1, -1) for b in (2, -2)]
    rows = [(randn(n, 4), randn(4)) for n in (5, 2, 3)]
    yield feature("cond", branch, signs)
    yield feature("cond_nested", nested, signs)
    yield feature("cond_result_viewed", lambda x: branch(x).view(3, 2) + 1, signs)
    yield feature("cond_in_map", lambda x: map_rows(branch, x), signs)
    yield feature("map", lambda x: map_rows(lambda row: row * row + 1, x), _random(3, 4))
    yield feature(
        "map_dynamic_rows",
        lambda x, y: map_rows(lambda row, y: row + y, x, y),
        rows,
        ({0: Dim("rows", max=5)}, None),
    )
    yield feature("scan", recurrence, [(randn(3), randn(4, 3)) for _ in range(3)])


def shapes_and_scalars() -> Iterator[Fixture]:
    def prefix(x: Tensor, length: Tensor) -> tuple[Tensor, int]:
        count = length.item()
        torch._check(count >= 0)
        torch._check(count <= 6)
        return x[:count] * 2, count + 1

    def scalars(x: Tensor, count: int) -> tuple[Any, ...]:
        return x * count, count % 3, count > 3, 0.5

    grids = [(randn(shape),) for shape in ((4, 6), (2, 3), (3, 6), (1, 1))]
    yield feature(
        "dynamic_batch",
        nn.Sequential(nn.Linear(4, 3), nn.ReLU()),
        [(randn(n, 4),) for n in (5, 1, 8, 2)],
        ({0: Dim("batch", max=8)},),
    )
    yield feature(
        "dynamic_view",
        lambda x: (x.view(-1) + 1, x.sum(1), x.shape[0] * x.shape[1]),
        grids,
        ({0: Dim("rows", max=4), 1: Dim("columns", max=6)},),
    )
    yield feature(
        "data_dependent_scalar", prefix, [(randn(6), torch.tensor(n)) for n in (4, 0, 6, 1)]
    )
    yield feature(
        "data_dependent_size",
        lambda x: ((x > 0).nonzero(), x[x > 0] + 1),
        [*_random(2, 3), (-torch.ones(2, 3),), (torch.ones(2, 3),)],
    )
    yield feature("scalar_io", scalars, [(randn(3), n) for n in (5, 2)], (None, Dim.DYNAMIC))
    yield feature("input_returned", lambda x: (x, x + 1), _random(3))
    yield feature("input_written", lambda x: x.add_(1) * 2, _random(3))
    yield feature("empty_filled", lambda x: torch.empty(2, 3).copy_(x), _random(3))
    yield feature("no_inputs", lambda: torch.arange(4) * 3, [(), ()])
    constants = {"rate": 16000, "gain": 0.25, "causal": True, "window": torch.hann_window(4)}
    yield feature("constant_methods", lambda x: x + 1, _random(3), constants=constants)
    yield feature("two_methods", Codec(), {"encode": _random(1, 6), "decode": _random(1, 2)})


class Codec(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.Linear(6, 2), nn.Linear(2, 6)

    def encode(self, x: Tensor) -> Tensor:
        return self.encoder(x).relu()

    def decode(self, code: Tensor) -> Tensor:
        return self.decoder(code)


class Totals(nn.Module):
    """Running totals, with methods that touch one buffer or the other."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.register_buffer("total", start.clone())
        self.register_buffer("peak", start.clone())

    def forward(self, x: Tensor) -> Tensor:
        return self.total.add_(x) * 2

    def drain(self, x: Tensor) -> Tensor:
        return self.total.sub_(x) + 1

    def track(self, x: Tensor) -> Tensor:
        return self.peak.copy_(self.peak.maximum(x)) - x


class Cache(nn.Module):
    """Writes one row at a time, as a transformer's key-value cache does."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(4, 3))

    def forward(self, position: Tensor, row: Tensor) -> Tensor:
        self.rows[position] = row
        return self.rows.sum(0)


def state() -> Iterator[Fixture]:
    zeros = torch.zeros(4)
    writes = [(torch.tensor([n]), randn(1, 3)) for n in (0, 3, 0)]
    yield feature("state_zeroed", Totals(zeros), _random(4))
    yield feature("state_initialized", Totals(torch.arange(4.0)), _random(4))
    yield feature("state_in_place", Cache(), writes, run_reinplace_pass=True)
    yield feature("state_per_method", Totals(zeros), {"forward": _random(4), "track": _random(4)})
    yield feature(
        "state_shared",
        Totals(zeros),
        {"forward": _random(4), "drain": _random(4)},
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True),
        emit_mutable_buffer_names=True,
    )


class TwoBanks(MemoryPlanningPass):
    """Puts the results of ReLU in a second bank."""

    def run(self, graph_module: Any, graph_signature: Any = None) -> Any:
        for node in graph_module.graph.nodes:
            if node.target == torch.ops.aten.relu.out:
                node.meta["spec"].mem_id = 2
        return super().run(graph_module, graph_signature)


def memory() -> Iterator[Fixture]:
    def network() -> nn.Module:
        return nn.Sequential(nn.Flatten(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 2))

    plans = {
        "two_banks": TwoBanks(),
        "unplanned_inputs": MemoryPlanningPass(alloc_graph_input=False),
        "unplanned_io": MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False),
    }
    for name, plan in plans.items():
        yield feature(name, network(), _random(1, 2, 3), memory_planning_pass=plan)
    yield feature("external_weights", network(), _random(1, 2, 3), external_constants=True)
    yield feature(
        "channels_last",
        nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        [(randn(1, 3, 4, 6).to(memory_format=torch.channels_last),)],
    )


def delegated() -> Fixture:
    model, inputs = nn.Linear(4, 2), (randn(1, 4),)
    traced = torch.export.export(model, inputs)
    program = emit(to_edge_transform_and_lower(traced, partitioner=[XnnpackPartitioner()]))
    suites = {"forward": [Case(inputs, model(*inputs))]}
    return Fixture.of("xnnpack", program, suites, tags=["expect_refusal", "backend:XnnpackBackend"])
