"""Programs of one instruction for every operator, over its dtypes, dim orders and edge cases."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, cycle, islice

from torch import Tensor
from torch.utils._pytree import tree_map_only

from assemble import Slot, assemble
from directed import derived_calls, directed_calls
from fixture import Fixture, Sampling, dtype_name
from harvest import opinfo_calls
from library import Call
from oracle import elements, expected, specified, tensors
from rushlight._export.bundle import Case
from variation import dim_order, in_dim_order, varied

_DATA_DEPENDENT = ("unique", "nonzero", "masked_select", "intersection", "compact", "interleave")
_ATTEMPTS_PER_CASE = 20


def fixtures(sampling: Sampling) -> Iterator[Fixture]:
    """`sampling.cases` cases of each operator, which take its dtypes in turn."""
    pools: dict[str, dict[str, list[Call]]] = defaultdict(lambda: defaultdict(list))
    directed = chain.from_iterable(directed_calls() for _ in range(20 + 2 * sampling.cases))
    for source in chain(opinfo_calls(samples_per_dtype=4 + sampling.cases // 2), directed):
        if source.pointwise and elements(source.arguments) > sampling.elements:
            source = Call(source.operator, tree_map_only(Tensor, _corner, source.arguments))
        if elements(source.arguments) <= sampling.elements:
            for call in filter(None, (source, *derived_calls(source))):
                pools[call.operator.name][_dtype(call)].append(call)
    for name, by_dtype in sorted(pools.items()):
        dtypes = sorted(by_dtype)
        random.shuffle(dtypes)
        dtypes.sort(key=lambda dtype: dtype != "f32")
        turns = islice(cycle(dtypes), sampling.cases * _ATTEMPTS_PER_CASE)
        stem = name.removeprefix("aten::").replace("::", ".")
        cases = (
            _fixture(f"{stem}.{turn}_{dtype}", random.choice(by_dtype[dtype]), sampling)
            for turn, dtype in enumerate(turns)
        )
        yield from islice(filter(None, cases), sampling.cases)


def _corner(tensor: Tensor) -> Tensor:
    """A small part. Operands that broadcast together still do."""
    return tensor[(slice(3),) * tensor.dim()]


def _dtype(call: Call) -> str:
    operands = tensors(call.arguments)
    dtype = operands[0].dtype if operands else call.arguments.get("dtype")
    return dtype_name(dtype) if dtype else "scalar"


def _fixture(name: str, call: Call, sampling: Sampling) -> Fixture | None:
    pointwise = call.pointwise
    arguments, tags = varied(call.operator.name, dict(call.arguments), pointwise)
    # The strides that `as_strided` takes refer to contiguous memory.
    order_of = _contiguous if call.family == "as_strided_copy" else dim_order
    arguments = tree_map_only(Tensor, lambda x: in_dim_order(x, order_of(x)), arguments)
    call = Call(call.operator, arguments)
    result = expected(call.run, arguments, pointwise)
    if result is None or not specified(call):
        return None
    if elements(result.outputs) > 2 * sampling.elements:
        return None

    dynamic = random.random() < 0.2
    grows = dynamic or any(part in call.family for part in _DATA_DEPENDENT)

    def input_slot(x: Tensor) -> Slot:
        return Slot(x.dim_order(), _bound(x) if dynamic and pointwise else None)

    def output_slot(x: Tensor) -> Slot:
        return Slot(call.arguments.get("dim_order") or dim_order(x), _bound(x) if grows else None)

    program = assemble(call, result.outputs, input_slot, output_slot)
    suites = {"forward": [Case(program.inputs, result.outputs)]}
    tags += ["dynamic_shape"] * dynamic
    return Fixture.of(name, program, suites, rtol=result.rtol, atol=result.atol, tags=tags)


def _contiguous(tensor: Tensor) -> list[int]:
    return list(range(tensor.dim()))


def _bound(tensor: Tensor) -> list[int]:
    return [size + 1 for size in tensor.shape]
