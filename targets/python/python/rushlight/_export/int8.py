"""Post-training quantization to `cortex_m::` operators, and their evaluation in Python."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.ops import operators
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from executorch.backends.cortex_m.target_config import CortexM, CortexMTargetConfig
from executorch.exir import EdgeProgramManager, to_edge
from executorch.exir.dialects._ops import ops
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torch.utils._pytree import tree_leaves, tree_map_only
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from rushlight._export.rewrite import Quantizable, quantizable
from rushlight._export.state import Stateful, Stateless


def calibrate(
    model: torch.nn.Module, inputs: tuple[Any, ...], samples: Iterable[tuple[Any, ...]]
) -> Quantizable:
    """Chooses each tensor's scale and zero point from the ranges that `samples` reach."""
    stateless = Stateless(model, inputs)
    if not stateless.names:
        return _calibrate(model, inputs, samples)
    inner = _calibrate(stateless, (stateless.initial_state(), *inputs), stateless.threaded(samples))
    return inner._replace(module=Stateful(inner.module, inner.inputs[0]), inputs=inner.inputs[1:])


def _calibrate(
    model: torch.nn.Module, inputs: tuple[Any, ...], samples: Iterable[tuple[Any, ...]]
) -> Quantizable:
    module, inputs, explicit_layout = quantizable(model, inputs)
    observed = prepare_pt2e(module, CortexMQuantizer(use_explicit_layout=explicit_layout))
    count = 0
    for sample in samples:
        observed(*sample)
        count += 1
    if count == 0:
        raise ValueError("calibration holds no samples")
    return Quantizable(convert_pt2e(observed), inputs, explicit_layout)


def lower(
    model: Quantizable, core: str, integer_io: bool
) -> tuple[EdgeProgramManager, "Reference"]:
    """The model in `cortex_m::` operators for one member of `CortexM`, and its reference."""
    if integer_io and isinstance(model.module, Stateful):
        raise ValueError('a model with state takes quantize="int8", not "int8io"')
    traced = torch.export.export(model.module, model.inputs)
    edge = to_edge(traced, compile_config=cortex_m_edge_compile_config())
    input_quantization = {}
    if integer_io:
        signature = traced.graph_signature
        inputs = QuantizeInputs(edge, list(range(len(signature.user_inputs))))
        outputs = QuantizeOutputs(edge, list(range(len(signature.user_outputs))))
        try:
            edge = edge.transform([inputs, outputs])
        except ValueError as error:
            raise ValueError(
                f'quantize="int8io" needs int8 layers at both ends of the model: {error}'
            ) from error
        input_quantization = inputs.quant_args
    target = CortexMTargetConfig(cpu=CortexM[core])
    edge = edge.transform(
        CortexMPassManager(target_config=target, use_explicit_layout=model.explicit_layout)
    )
    return edge, Reference(edge.exported_program().module(check_guards=False), input_quantization)


def float_operators(edge: EdgeProgramManager) -> list[str]:
    """The operators that still compute on floats, apart from those that only move data."""
    names = {
        node.target._schema.name
        for node in edge.exported_program().graph.nodes
        if hasattr(node.target, "_schema")
        and any(
            isinstance(value, torch.Tensor) and value.is_floating_point()
            for value in tree_leaves(node.meta.get("val"))
        )
    }
    moving = ("copy", "::cat", "_scatter", "::full", "::index_put")
    return sorted(name for name in names if name.startswith("aten::") and not name.endswith(moving))


@dataclass
class Reference:
    """Evaluates a lowered model with the operators' Python definitions."""

    module: torch.fx.GraphModule
    input_quantization: dict[int, tuple[Any, ...]]

    def quantize_inputs(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """Converts the model's float inputs to those that the program takes."""
        quantize = torch.ops.quantized_decomposed.quantize_per_tensor.default
        parameters = self.input_quantization
        return tuple(
            quantize(value, *parameters[index]) if index in parameters else value
            for index, value in enumerate(tree_leaves(inputs))
        )

    def __call__(self, *inputs: Any) -> Any:
        return _Device(self.module).run(*inputs, enable_io_processing=False)


class _Device(torch.fx.Interpreter):
    """Mends ExecuTorch's references, which misround ties in pooling and cannot dilate."""

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if target == ops.edge.cortex_m.quantized_avg_pool2d.default:
            return _average_pool(*args[:5])
        if target == ops.edge.cortex_m.quantized_avg_pool2d_nhwc.default:
            pooled = _average_pool(args[0].permute(0, 3, 1, 2), *args[1:5])
            return pooled.permute(0, 2, 3, 1).contiguous()
        name = target._schema.name if hasattr(target, "_schema") else ""
        if name.startswith("cortex_m::") and "conv2d" in name:
            with _ConvolveInDouble():
                return getattr(operators, f"{name.removeprefix('cortex_m::')}_impl")(*args)
        return super().call_function(target, args, kwargs)


class _ConvolveInDouble(torch.overrides.TorchFunctionMode):
    """PyTorch has no dilated int32 convolution, and doubles hold every such sum exactly."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d:
            doubles = tree_map_only(torch.Tensor, torch.Tensor.double, args)
            return func(*doubles, **kwargs).to(torch.int32)
        return func(*args, **(kwargs or {}))


def _average_pool(image: torch.Tensor, *window: Any) -> torch.Tensor:
    mean = torch.nn.functional.avg_pool2d(image.double(), *window, count_include_pad=False)
    return (mean + mean.sign() / 2).trunc().to(torch.int8)
