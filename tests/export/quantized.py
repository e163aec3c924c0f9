"""Turns a float model into int8 fixtures, one for each core that needs its own file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from fixture import Fixture
from reference import Reference
from rushlight._export import int8
from rushlight._export.bundle import Case
from rushlight._export.lowering import emit
from rushlight._export.quantize import quantize
from rushlight._export.rewrite import Rewritten, rewrite

CORES = ("m4", "m55")


def calibrate(
    model: torch.nn.Module,
    inputs: tuple[torch.Tensor, ...],
    samples: Sequence[tuple[torch.Tensor, ...]],
) -> Rewritten:
    """Quantizes as `rushlight.export` does, without its checks: a fixture may saturate."""
    return quantize(rewrite(torch.export.export(model, inputs), inputs), samples)


def int8_fixtures(
    name: str,
    model: Rewritten,
    cases: Sequence[tuple[torch.Tensor, ...]],
    integer_io: bool = True,
    cores: Sequence[str] = CORES,
) -> Iterator[Fixture]:
    """Lowers a calibrated model, and refuses to leave any of it in float."""
    for core in cores:
        edge, ports = int8.lower(model, core.upper(), integer_io)
        if names := int8.float_operators(edge):
            raise ValueError(f"{name} keeps {names} in float")
        reference, inputs = Reference(edge), map(ports.quantize, cases)
        suites = {"forward": [Case(case, reference(*case)) for case in inputs]}
        fixture = Fixture.of(f"{name}_{core}", emit(edge), suites, tags=[core])
        # The reference computes softmax in float, and a device in fixed point.
        yield (
            replace(fixture, atol=1.0) if "cortex_m::softmax.out" in fixture.operators else fixture
        )
