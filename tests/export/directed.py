"""Random calls of the operators that no OpInfo reaches."""

import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.testing import make_tensor

from harvest import DTYPES, calls_of
from library import Call, resolve

aten, quantized = torch.ops.aten, torch.ops.quantized_decomposed
FLOATS = DTYPES[:4]


# ExecuTorch declares these three with no Python definition.
@torch.library.impl("quantized_decomposed::add", "CPU")
def _add(*arguments: Any) -> Tensor:
    dtype = arguments[0].dtype
    a, b = (quantized.dequantize_per_tensor(*arguments[i : i + 5], dtype) for i in (0, 5))
    return quantized.quantize_per_tensor(a + b, *arguments[10:], dtype)


@torch.library.impl("quantized_decomposed::mixed_mm", "CPU")
def _mixed_mm(x: Tensor, weight: Tensor, scales: Tensor, *_: None) -> Tensor:
    return x @ (weight * scales.unsqueeze(1))


@torch.library.impl("quantized_decomposed::mixed_linear", "CPU")
def _mixed_linear(x: Tensor, weight: Tensor, scales: Tensor, *_: None) -> Tensor:
    return x @ (weight * scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1)).T


def directed_calls() -> Iterator[Call]:
    """One call or a few of each, different on every run."""
    for function, *arguments in (*_aten(), *_quantized(), *_rushlight()):
        yield from calls_of(function, *arguments)[:1]
    yield from _primitives()


def derived_calls(call: Call) -> Iterator[Call | None]:
    """Relatives of `call`: its overloads that take a scalar, and its gradient."""
    arguments = call.arguments
    for name, value in arguments.items():
        if isinstance(value, Tensor) and value.numel() and not value.is_complex():
            scalar = random.choice(value.flatten().tolist())
            yield resolve(call.operator.schema.name, {**arguments, name: scalar})
    differentiable = call.family in ("convolution", "max_pool2d_with_indices")
    if differentiable and next(iter(arguments.values())).is_floating_point():
        try:
            result = call.run(arguments)
        except RuntimeError:
            return
        if call.family == "convolution":
            backward = {name: value for name, value in arguments.items() if name != "bias"}
            backward |= {"bias_sizes": [result.shape[1]], "output_mask": [True] * 3}
        else:
            result, indices = result
            backward = {**arguments, "indices": indices}
        backward["grad_output"] = _tensor(result.dtype, *result.shape)
        yield resolve(f"aten::{call.family}_backward", backward)


def _tensor(dtype: torch.dtype, *shape: int) -> Tensor:
    return make_tensor(shape, dtype=dtype, device="cpu")


def _shape(rank: int, smallest: int = 1) -> list[int]:
    return [random.randint(smallest, 4) for _ in range(rank)]


def _aten() -> Iterator[tuple[Any, ...]]:
    dtype, real = random.choice(DTYPES), random.choice(FLOATS)
    shape = _shape(random.randint(0, 4), smallest=random.choice((0, 1, 1)))
    x, target = _tensor(dtype, *shape), _tensor(random.choice(DTYPES), *shape)
    order = random.sample(range(x.dim()), x.dim())
    dim_order_ops = torch.ops.dim_order_ops
    for function in (aten.detach_copy, aten.lift_fresh_copy, aten._conj_physical, aten.sym_numel):
        yield function.default, x
    yield aten.copy, target, _tensor(dtype, *shape[random.randint(0, 1) :])
    yield aten.fill, target, _tensor(target.dtype)
    yield aten.fill, target, random.randint(0, 9)
    yield aten.rsub, x, random.choice((3, -1.5)), random.choice((1, 2))
    yield aten._local_scalar_dense, _tensor(dtype)
    yield (lambda: aten._to_copy(x, dtype=target.dtype),)
    yield (lambda: dim_order_ops._to_dim_order_copy(x, dtype=target.dtype, dim_order=order),)
    yield (lambda: dim_order_ops._clone_dim_order(x, dim_order=order),)
    yield aten.repeat_interleave, torch.randint(4, _shape(1))
    for function in (aten.view_as_real_copy, aten._conj_physical, aten._conj_copy, aten.angle):
        yield function, _tensor(random.choice((torch.complex64, torch.complex128)), *shape)
    yield aten.view_as_complex_copy, _tensor(random.choice(FLOATS[:2]), *shape, 2)
    for function in (aten.complex, aten.polar):
        yield function, *_tensor(random.choice(FLOATS[:2]), 2, *shape).unbind()
    yield aten.adaptive_max_pool3d, _tensor(real, 2, *_shape(3)), _shape(3)
    spectrum = _tensor(random.choice((torch.complex64, torch.complex128)), *_shape(3))
    dims, norm = random.sample(range(3), random.randint(1, 3)), random.randrange(3)
    yield aten._fft_c2c, spectrum, dims, norm, random.random() < 0.5
    length = 2 * spectrum.size(dims[-1]) - random.randint(1, 2)
    yield aten._fft_c2r, spectrum, dims, norm, max(length, 1)

    image = _tensor(real, 2, 3, *_shape(2))
    weight, bias, mean, variance = _tensor(real, 4, 3).unbind()
    affine = random.choice(((weight, bias), (None, None)))
    statistics = (mean, variance.abs(), 0.1, 1e-5)
    yield aten._native_batch_norm_legit_no_training, image, *affine, *statistics
    yield aten._native_batch_norm_legit, image, *affine, *statistics[:2], False, *statistics[2:]
    yield aten.slice_scatter, _tensor(dtype, 2, 5), _tensor(dtype, 2, 2), -1, -4, None, 2
    for function in (aten._upsample_bilinear2d_aa, aten._upsample_bicubic2d_aa):
        pixels = _tensor(random.choice((real, torch.uint8)), 1, 2, random.randint(1, 9), 7)
        yield function.default, pixels, _shape(2), random.random() < 0.5
    grid, modes = _tensor(real, 2, 3, 2, 2) / 6, (random.randrange(3), random.randrange(3))
    yield aten.grid_sampler_2d, image, grid, *modes, random.random() < 0.5
    for function in (aten.reflection_pad3d, aten.replication_pad3d):
        yield function, _tensor(dtype, 2, 3, 3, 3), [random.randint(0, 2) for _ in range(6)]
    yield aten.native_dropout, image, 0.5, False
    yield aten.sym_size.int, image, random.randrange(4)
    yield aten.var.dim, image, random.sample(range(4), 2), random.random() < 0.5, False
    for function in (aten.scatter.value, aten.scatter.src):
        source = 2.5 if function == aten.scatter.value else _tensor(real, 2, 1, 1, 1)
        yield function, image, 1, torch.randint(3, (2, 1, 1, 1)), source
    chosen = random.choice(([None, torch.tensor([2, -3])], [image > 0], [torch.tensor([[1], [0]])]))
    yield aten.index.Tensor, _tensor(dtype, *image.shape), chosen
    yield aten.index_put, image, chosen, _tensor(real), random.random() < 0.5


def _quantized() -> Iterator[tuple[Any, ...]]:
    dtype = random.choice((torch.int8, torch.uint8, torch.int16, torch.uint16))
    limits = (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    shape = _shape(random.randint(2, 4))
    x, q, axis = _tensor(torch.float32, *shape), _tensor(dtype, *shape), random.randrange(2)

    def parameters(*shape: int) -> tuple[Tensor, Tensor]:
        return torch.rand(shape).double() / 4 + 0.01, torch.randint(0, 20, shape)

    def scalars() -> list[Any]:
        return [parameter.item() for parameter in parameters()]

    for verb, source in (("quantize", x), ("dequantize", q)):
        per_tensor, per_channel, per_token = (
            getattr(quantized, f"{verb}_per_{unit}") for unit in ("tensor", "channel", "token")
        )
        yield per_tensor.default, source, *scalars(), *limits, dtype
        yield per_tensor.tensor, source, *parameters(1), *limits, dtype
        yield per_channel, source, *parameters(shape[axis]), axis, *limits, dtype
        result = [torch.float32] if verb == "dequantize" else []
        yield per_token, source, *parameters(*shape[:-1], 1), *limits, dtype, *result
    yield quantized.choose_qparams.tensor, x, -128, 127, torch.finfo().eps, torch.int8
    yield quantized.choose_qparams_per_token_asymmetric, x, torch.int8

    left, right = ((_tensor(torch.uint8, *shape), *scalars(), 0, 255) for _ in range(2))
    yield quantized.add, *left, *right, *scalars(), 0, 255
    rows, weight = _tensor(torch.float32, shape[0], 6), _tensor(torch.int8, 6, 6)
    yield quantized.mixed_mm, rows, weight, torch.rand(6) / 99, None
    yield quantized.mixed_linear, rows, weight, torch.rand(6, random.randint(1, 3)) / 99, None

    indices, scales = torch.randint(5, _shape(random.randint(1, 2))), torch.rand(5, 2) + 0.1
    zero_points = random.choice((None, torch.randint(-1, 2, (5, 2)).float()))
    for name, bits in (("byte", 8), ("4bit", 4), ("2bit", 2)):
        table = _tensor(torch.int8, 5, 4) if bits == 8 else torch.randint(256, (5, 4)).byte()
        arguments = (table, scales, zero_points, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, indices)
        embedding = getattr(quantized, f"embedding_{name}")
        yield embedding.default, *arguments
        yield lambda f, a: f(*a, dtype=torch.float32), embedding.dtype, arguments


def _rushlight() -> Iterator[tuple[Any, ...]]:
    ours, index = torch.ops.rushlight, random.choice((torch.int32, torch.int64))
    x = _tensor(random.choice(DTYPES[:10]), *_shape(random.randint(1, 4)))
    axes = random.sample(range(-x.dim(), 0), random.randint(1, x.dim()))
    steps = [random.choice((-2, -1, 1, 1, 3)) for _ in axes]
    starts = [random.choice((0, 1, -9) if step > 0 else (-1, 2, 9)) for step in steps]
    ends = [random.choice((2, 4, -1, 2**63 - 1) if step > 0 else (0, -9)) for step in steps]
    bounds = (starts, ends, axes, steps)
    yield ours.slice, x, *bounds
    yield ours.slice_grad, ours.slice(x, *bounds), list(x.shape), *bounds

    def distinct(limit: int) -> Tensor:
        return torch.randperm(limit, dtype=index)[: random.randint(0, limit)]

    lhs, rhs = (torch.stack((cells // 4, cells % 4)) for cells in (distinct(12), distinct(12)))
    yield ours.coo_intersection, lhs, rhs, 3, 4
    leading = random.choice((None, distinct(6)))
    yield ours.compact_indices, torch.randint(12, (random.randint(0, 9),), dtype=index), leading
    yield ours.invert_permutation, torch.randperm(random.randint(0, 9), dtype=index)


def _primitives() -> Iterator[Call]:
    def number() -> int | float:
        return random.choice((random.randint(-9, 9), random.randint(-20, 20) / 4))

    binary = ("add", "sub", "mul", "truediv", "floordiv", "sym_max", "sym_min")
    table: dict[str, dict[str, Any]] = {
        **{
            name: {"a": number(), "b": number()} for name in (*binary, "eq", "lt", "le", "gt", "ge")
        },
        **{name: {"a": number()} for name in ("neg", "sym_float")},
        **{name: {"a": float(number())} for name in ("ceil", "round", "trunc", "sym_int")},
        "sym_not": {"a": random.random() < 0.5},
        "sym_ite": {"b": random.random() < 0.5, "t": random.randint(-9, 9), "f": 10},
    }
    calls = (resolve(f"executorch_prim::{name}", arguments) for name, arguments in table.items())
    return filter(None, calls)
