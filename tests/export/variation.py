"""Random changes to operands, which bring out what OpInfo's tame samples leave unseen."""

import math
import random
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from harvest import DTYPES

_SPECIAL_FLOATS = (math.nan, math.inf, -math.inf, -0.0, 0.0)
# Whether an infinity becomes NaN in these depends on the algorithm: on whether padding is
# multiplied or skipped, say.
_FINITE_ONLY = (
    *("conv", "upsample", "interpolate", "grid_sample", "fft", "norm", "var", "std", "dist"),
    *("quant", "qparams"),
)


def dim_order(tensor: Tensor) -> list[int]:
    """Contiguous, channels-last or any other order, each about as often."""
    dims = list(range(tensor.dim()))
    channels_last = dims[:1] + dims[2:] + dims[1:2]
    return random.choice((dims, channels_last, random.sample(dims, len(dims))))


def in_dim_order(tensor: Tensor, order: list[int]) -> Tensor:
    """A copy of `tensor` whose memory is in `order`."""
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


def varied(name: str, arguments: Any, pointwise: bool) -> tuple[Any, list[str]]:
    """A copy of the arguments of the function `name`, and tags for what was changed."""
    changes = []
    if not any(part in name for part in _FINITE_ONLY):
        changes += [_nonfinite, _ties]
    if pointwise:
        changes += [_extreme_integers, _mixed_dtypes]
    chosen = [change for change in changes if random.random() < 0.25]
    for change in (*chosen, lambda x: x.detach().clone(memory_format=torch.contiguous_format)):
        arguments = tree_map_only(Tensor, change, arguments)
    return arguments, [change.__name__.lstrip("_") for change in chosen]


def _sprinkled(tensor: Tensor, values: tuple[Any, ...]) -> Tensor:
    items = [
        random.choice(values) if random.random() < 0.15 else item
        for item in tensor.flatten().tolist()
    ]
    return torch.tensor(items, dtype=tensor.dtype).view(tensor.shape)


def _nonfinite(tensor: Tensor) -> Tensor:
    return _sprinkled(tensor, _SPECIAL_FLOATS) if tensor.is_floating_point() else tensor


def _ties(tensor: Tensor) -> Tensor:
    """Halves: equal elements for reductions, and ties for rounding."""
    return (tensor / 2).round() / 2 if tensor.is_floating_point() else tensor


def _extreme_integers(tensor: Tensor) -> Tensor:
    if tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool:
        return tensor
    limits = torch.iinfo(tensor.dtype)
    # The lowest value is left out: dividing it by -1 stops the process.
    return _sprinkled(tensor, (limits.min + 1, limits.max, limits.max - 1))


def _mixed_dtypes(tensor: Tensor) -> Tensor:
    keep = tensor.dtype == torch.bool or tensor.is_complex() or random.random() < 0.5
    return tensor if keep else tensor.to(random.choice(DTYPES[:10]))
