"""Turns a float model into fixtures of stock `cortex_m::` operators, with ExecuTorch's own recipe.

That recipe needs `tosa-tools`, which the `export` extra does not bring.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from executorch.backends.cortex_m.target_config import CortexM, CortexMTargetConfig
from executorch.exir import EdgeProgramManager, to_edge
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from fixture import Fixture
from reference import Reference
from rushlight._export.bundle import Case
from rushlight._export.functional import operator_name, tensors
from rushlight._export.lowering import emit
from rushlight._export.ranges import Quantization
from rushlight._export.runtime import IntegerPorts

CORES = ("m4", "m55")


class Calibrated(NamedTuple):
    module: torch.nn.Module
    inputs: tuple[torch.Tensor, ...]
    explicit_layout: bool
    """Whether layout changes are instructions, rather than dim orders of the tensors."""


def calibrate(
    model: torch.nn.Module,
    inputs: tuple[torch.Tensor, ...],
    samples: Sequence[tuple[torch.Tensor, ...]],
) -> Calibrated:
    """Layers on images get a channels-last input, or else an explicit layout."""
    is_spatial = any(hasattr(layer, "kernel_size") for layer in model.modules())
    explicit_layout = is_spatial and inputs[0].dim() != 4
    if is_spatial and not explicit_layout:
        inputs = tuple(x.clone(memory_format=torch.channels_last) for x in inputs)
    quantizer = CortexMQuantizer(use_explicit_layout=explicit_layout)
    observed = prepare_pt2e(
        torch.export.export(model, inputs).module(check_guards=False), quantizer
    )
    for sample in samples:
        observed(*sample)
    return Calibrated(convert_pt2e(observed), inputs, explicit_layout)


def _lower(
    model: Calibrated, core: str, integer_io: bool
) -> tuple[EdgeProgramManager, IntegerPorts]:
    traced = torch.export.export(model.module, model.inputs)
    edge, ports = to_edge(traced, compile_config=cortex_m_edge_compile_config()), IntegerPorts()
    if integer_io:
        inputs = QuantizeInputs(edge, list(range(len(model.inputs))))
        edge = edge.transform([inputs, QuantizeOutputs(edge, [0])])
        ports = IntegerPorts(
            {at: Quantization(*args[:2]) for at, args in inputs.quant_args.items()}
        )
    target = CortexMTargetConfig(cpu=CortexM[core.upper()])
    passes = CortexMPassManager(target_config=target, use_explicit_layout=model.explicit_layout)
    return edge.transform(passes), ports


def _float_operators(edge: EdgeProgramManager) -> list[str]:
    return [
        operator_name(node)
        for node in edge.exported_program().graph.nodes
        if operator_name(node).startswith("aten::")
        and any(value.is_floating_point() for value in tensors(node.meta.get("val")))
    ]


def int8_fixtures(
    name: str,
    model: Calibrated,
    cases: Sequence[tuple[torch.Tensor, ...]],
    integer_io: bool = True,
    cores: Sequence[str] = CORES,
) -> Iterator[Fixture]:
    """Lowers a calibrated model, and refuses to leave any of it in float."""
    for core in cores:
        edge, ports = _lower(model, core, integer_io)
        if names := _float_operators(edge):
            raise ValueError(f"{name} keeps {names} in float")
        reference, inputs = Reference(edge), map(ports.quantize, cases)
        suites = {"forward": [Case(case, reference(*case)) for case in inputs]}
        fixture = Fixture.of(f"{name}_{core}", emit(edge), suites, tags=[core])
        # The reference computes softmax in float, and a device in fixed point.
        yield (
            replace(fixture, atol=1.0) if "cortex_m::softmax.out" in fixture.operators else fixture
        )
