"""Turns a float model into int8 fixtures, one for each core that needs its own file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from fixture import Fixture
from rushlight._export import int8
from rushlight._export.bundle import Case
from rushlight._export.lowering import emit
from rushlight._export.rewrite import Quantizable

CORES = ("m4", "m55")


def int8_fixtures(
    name: str,
    model: Quantizable,
    cases: Sequence[tuple[torch.Tensor, ...]],
    integer_io: bool = True,
    cores: Sequence[str] = CORES,
) -> Iterator[Fixture]:
    """Lowers a calibrated model, and refuses to leave any of it in float."""
    for core in cores:
        edge, reference = int8.lower(model, core.upper(), integer_io)
        if names := int8.float_operators(edge):
            raise ValueError(f"{name} keeps {names} in float")
        inputs = map(reference.quantize_inputs, cases)
        suites = {"forward": [Case(case, reference(*case)) for case in inputs]}
        fixture = Fixture.of(f"{name}_{core}", emit(edge), suites, tags=[core])
        # The reference computes softmax in float, and a device in fixed point.
        yield (
            replace(fixture, atol=1.0) if "cortex_m::softmax.out" in fixture.operators else fixture
        )
