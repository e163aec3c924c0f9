"""Evaluates an int8 program with ExecuTorch's Python definitions of its operators."""

from typing import Any

import torch
from executorch.backends.cortex_m.ops import operators
from executorch.exir import EdgeProgramManager
from executorch.exir.dialects._ops import ops
from torch.utils._pytree import tree_map_only


class Reference:
    """A lowered model, as a function of the program's inputs."""

    def __init__(self, edge: EdgeProgramManager) -> None:
        self.module = edge.exported_program().module(check_guards=False)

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
