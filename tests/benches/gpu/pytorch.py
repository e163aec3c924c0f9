"""Times PyTorch on the cases of `cases.rs`, under the same names and in the same way.

A row's time is to be set beside the "GPU ms" of the delegate's benchmark on the same card.
"""

import argparse
import math
import timeit
from collections.abc import Callable
from functools import partial, reduce
from typing import TypeAlias

import torch
from torch import Tensor, rand, randint
from torch.nn import functional

# As in `cases.rs`.
CALLS = 16
ROW = 1024

Results: TypeAlias = Tensor | tuple[Tensor, ...]
Run = Callable[[], object]
# Makes its operands, and gives what is timed: the whole, then any part without transfers.
Case = Callable[[str], list[Run]]


def host_to_host(make: Callable[[], Tensor], call: Callable[[Tensor], Results]) -> Case:
    """One call on an input from the host, whose outputs all come back."""

    def run(source: Tensor, device: str) -> list[Tensor]:
        results = call(source.to(device))
        return [it.cpu() for it in (results if isinstance(results, tuple) else [results])]

    def compute(source: Tensor) -> object:
        results = call(source)
        return (results[0] if isinstance(results, tuple) else results).flatten()[0].item()

    def runs(device: str) -> list[Run]:
        source = make()
        return [partial(run, source, device), partial(compute, source.to(device))]

    return runs


def resident(
    call: Callable[..., Tensor], *shapes: tuple[int, ...], dtype: torch.dtype = torch.float32
) -> Case:
    """Repeated calls on tensors that stay on the device, from which one element comes back."""

    def run(sets: list[list[Tensor]]) -> object:
        for number in range(CALLS):
            result = call(*sets[number % 2])
        return result.flatten()[0].item()

    def operands(device: str) -> list[Tensor]:
        return [(2 * rand(shape, device=device)).to(dtype) for shape in shapes]

    def runs(device: str) -> list[Run]:
        return [partial(run, [operands(device), operands(device)])]

    return runs


def convolution(channels: int, side: int, groups: int) -> Case:
    call = partial(functional.conv2d, padding=1, groups=groups)
    return resident(call, (1, channels, side, side), (channels, channels // groups, 3, 3))


def small_calls(device: str) -> list[Run]:
    """Shows what the host spends on a call."""
    step = rand(16, device=device)
    return [lambda: reduce(torch.add, [step] * 1000, step).cpu()]


def bandwidth(device: str) -> float:
    """The bytes that a copy of 1 GiB on the device reads and writes in a second."""
    [run] = resident(torch.clone, (2**28,))(device)
    return CALLS * 2 * 2**30 / fastest(run, 3)


def fastest(run: Run, runs: int) -> float:
    """Seconds, but for a first execution that loads kernels. Each waits for its result."""
    run()
    return min(timeit.repeat(run, number=1, repeat=runs))


def cases(size: int) -> dict[str, Case]:
    """The cases for about so many elements."""
    rows, root, side = size // ROW, math.isqrt(size), math.isqrt(size // 8)
    matrix, row = (rows, ROW), (ROW,)
    any_int32 = partial(randint, -(2**31), 2**31, (size,), dtype=torch.int32)
    few_values = partial(randint, -500, 500, (size,))
    grouped = partial(torch.unique, return_inverse=True, return_counts=True)
    # The delegate's sort is always stable.
    sort = partial(torch.sort, stable=True)

    def floats(length: int) -> Callable[[], Tensor]:
        return partial(rand, max(size // length, 1), length)

    return {
        "unique, any int32": host_to_host(any_int32, torch.unique),
        "unique, 1,000 int32 values": host_to_host(lambda: few_values().int(), torch.unique),
        "unique with inverse and counts, any int32": host_to_host(any_int32, grouped),
        "unique with inverse and counts, 1,000 int64 values": host_to_host(few_values, grouped),
        "sort, any int32": host_to_host(any_int32, sort),
        "sort rows of 100 floats": host_to_host(floats(100), sort),
        "sort rows of 5,000 floats": host_to_host(floats(5000), sort),
        "greatest 5 of each 1,000 floats": host_to_host(floats(1000), lambda x: x.topk(5)),
        "greatest 50 of each 50,000 floats": host_to_host(floats(50_000), lambda x: x.topk(50)),
        "compare bytes": host_to_host(lambda: any_int32().byte(), lambda x: x > 127),
        "exponential": host_to_host(partial(rand, size), torch.exp),
        "sum of all": resident(torch.sum, matrix),
        "sum of each row": resident(lambda x: x.sum(1), matrix),
        "sum of each column": resident(lambda x: x.sum(0), matrix),
        "sum of each 16": resident(lambda x: x.sum(1), (rows * ROW // 16, 16)),
        "sum of each channel": resident(lambda x: x.sum((0, 2)), (rows, 4, ROW // 4)),
        "sum of each row of int32": resident(lambda x: x.sum(1), matrix, dtype=torch.int32),
        "greatest of each row": resident(lambda x: x.amax(1), matrix),
        "variance of each row": resident(lambda x: x.var(1), matrix),
        "softmax of each row": resident(lambda x: x.softmax(1), matrix),
        "running sum of all": resident(lambda x: x.cumsum(0), (rows * ROW,)),
        "running sum of each row": resident(lambda x: x.cumsum(1), matrix),
        "running sum of each column": resident(lambda x: x.cumsum(0), matrix),
        "layer norm of each row": resident(
            lambda x, *affine: functional.layer_norm(x, row, *affine), matrix, row, row
        ),
        "batch norm": resident(functional.batch_norm, (1, *matrix), *[(rows,)] * 4),
        "transpose": resident(lambda x: x.t().contiguous(), matrix),
        "add a row to each": resident(torch.add, matrix, row),
        "add a row to each of int32": resident(torch.add, matrix, row, dtype=torch.int32),
        "multiply two channels": resident(torch.mul, (2, rows * ROW // 2), (2, 1)),
        "multiply by a column": resident(torch.mul, matrix, (rows, 1)),
        "repeat a row": resident(lambda x: x.repeat(rows, 1), (1, ROW)),
        "linear layer of one row": resident(functional.linear, (1, ROW), matrix),
        "product of a row and a matrix": resident(torch.mm, (1, root), (root, root)),
        "deep product of 16 by 16": resident(torch.mm, (16, rows), (rows, 16)),
        "matrix product": resident(torch.mm, (side, side), (side, side)),
        "3x3 convolution of 32 channels": convolution(32, math.isqrt(size // 640) + 1, 1),
        "3x3 convolution of 256 channels": convolution(256, math.isqrt(size // 5120) + 1, 1),
        "3x3 depthwise convolution": convolution(32, math.isqrt(size // 160) + 1, 32),
        "1,000 additions of 16 floats": small_calls,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cpu, or mps on a Mac")
    parser.add_argument("--elements", type=int, default=10_000_000)
    parser.add_argument("--only", action="append", help="time the cases with this in their names")
    parser.add_argument("--runs", type=int, default=20, help="executions to take the fastest of")
    options = parser.parse_args()
    # The delegate multiplies in float32, where cuDNN would take fewer digits.
    torch.backends.cudnn.allow_tf32 = False

    print(f"PyTorch {torch.__version__} on {options.device}; {options.elements} elements")
    if not options.only:
        print(f"A copy moves {bandwidth(options.device) / 1e9:.0f} GB/s")
    print("\n| Case | ms | without transfers |\n|---|--:|--:|")
    for name, case in cases(options.elements).items():
        if any(part in name for part in options.only or [""]):
            times = [f"{fastest(run, options.runs) * 1e3:.3f}" for run in case(options.device)]
            print(f"| {name} | {times[0]} | {times[-1]} |")


if __name__ == "__main__":
    main()
