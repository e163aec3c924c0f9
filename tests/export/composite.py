"""OpInfo samples as whole functions, through ExecuTorch's own exporter and its decompositions.

Beyond the oracle's rules, a case is dropped when it cannot be exported, needs an operator
that no ExecuTorch library has, or is decomposed into a graph that itself departs from the
eager function when PyTorch runs it.
"""

import logging
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from fixture import Fixture, Function, Sampling, dtype_name
from harvest import calls_of, dtypes_of, opinfos, samples
from library import names
from oracle import agree, attempt, elements, expected, specified, tensors
from rushlight._export.bundle import Case
from rushlight._export.lowering import edge_dialect, emit
from variation import dim_order, in_dim_order, varied


def fixtures(sampling: Sampling) -> Iterator[Fixture]:
    """Up to `sampling.cases` cases of each OpInfo."""
    # PyTorch logs the whole graph of each export that fails.
    logging.disable(logging.CRITICAL)
    for op in opinfos():
        dtypes = dtypes_of(op)
        if (
            not dtypes
            or op.has_nondeterministic_output
            or "empty" in op.name
            or op.name.endswith("_")
        ):
            continue
        for turn in range(sampling.cases):
            dtype = random.choice(dtypes)
            pool = [(sample.input, sample.args, sample.kwargs) for sample in samples(op, dtype)]
            pool = [x for x in pool if elements(x) <= sampling.elements]
            name = f"{op.formatted_name}.{turn}_{dtype_name(dtype)}"
            if pool and (fixture := _fixture(name, op, random.choice(pool))):
                yield fixture


def _fixture(name: str, op: Any, sample: Any) -> Fixture | None:
    if any(tensor.layout != torch.strided for tensor in tensors(sample)):
        return None
    pointwise = type(op).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo")
    sample, tags = varied(op.name, sample, pointwise)
    inputs = tuple(in_dim_order(tensor, dim_order(tensor)) for tensor in tensors(sample))

    def function(inputs: tuple[Tensor, ...]) -> Any:
        remaining = iter(inputs)
        first, args, kwargs = tree_map_only(Tensor, lambda _: next(remaining), sample)
        return op.op(first, *args, **kwargs)

    result = expected(function, inputs, pointwise)
    if result is None or not all(map(specified, calls_of(function, inputs))):
        return None
    try:
        traced = torch.export.export(Function(lambda *inputs: function(inputs)), inputs)
        edge = edge_dialect({"forward": traced})
        decomposed = edge.exported_program().module(check_guards=False)
        outputs = attempt(lambda inputs: decomposed(*inputs), inputs)
        program = emit(edge)
        suites = {"forward": [Case(inputs, result.outputs)]}
        # This raises if the program declares other dtypes or shapes than eager PyTorch gives.
        fixture = Fixture.of(name, program, suites, rtol=result.rtol, atol=result.atol, tags=tags)
    except Exception:
        return None
    faithful = agree(result.outputs, outputs, result.rtol / 2, result.atol / 2)
    return fixture if faithful and names().issuperset(fixture.operators) else None
