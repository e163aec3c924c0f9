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
# Makes its operands, and gives what is timed on a device.
Case = Callable[[str], Run]


def host_to_host(make: Callable[[], Tensor], call: Callable[[Tensor], Results]) -> Case:
    """One call on an input from the host, whose outputs all come back."""

    def run(source: Tensor, device: str) -> list[Tensor]:
        results = call(source.to(device))
        return [it.cpu() for it in (results if isinstance(results, tuple) else [results])]

    return lambda device: partial(run, make(), device)


def resident(call: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Case:
    """Repeated calls on floats that stay on the device, from which one element comes back."""

    def run(operands: list[Tensor]) -> object:
        for _ in range(CALLS):
            result = call(*operands)
        return result.flatten()[0].item()

    return lambda device: partial(run, [rand(shape, device=device) for shape in shapes])


def convolution(side: int, groups: int) -> Case:
    call = partial(functional.conv2d, padding=1, groups=groups)
    return resident(call, (1, 32, side, side), (32, 32 // groups, 3, 3))


def small_calls(device: str) -> Run:
    """Shows what the host spends on a call."""
    step = rand(16, device=device)
    return lambda: reduce(torch.add, [step] * 1000, step).cpu()


def cases(size: int) -> dict[str, Case]:
    """The cases for about so many elements."""
    rows, side = size // ROW, math.isqrt(size // 40)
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
        "sum of all": resident(torch.sum, matrix),
        "sum of each row": resident(lambda x: x.sum(1), matrix),
        "sum of each column": resident(lambda x: x.sum(0), matrix),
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
        "repeat a row": resident(lambda x: x.repeat(rows, 1), (1, ROW)),
        "linear layer of one row": resident(functional.linear, (1, ROW), matrix),
        "matrix product": resident(torch.mm, (side, side), (side, side)),
        "3x3 convolution": convolution(math.isqrt(size // 2560) + 1, 1),
        "3x3 depthwise convolution": convolution(math.isqrt(size // 160) + 1, 32),
        "1,000 additions of 16 floats": small_calls,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, or mps on a Mac")
    parser.add_argument("--elements", type=int, default=10_000_000)
    parser.add_argument("--only", default="", help="time only the cases with this in their names")
    parser.add_argument("--runs", type=int, default=5, help="executions to take the fastest of")
    options = parser.parse_args()
    # The delegate multiplies in float32, where cuDNN would take fewer digits.
    torch.backends.cudnn.allow_tf32 = False

    print(f"PyTorch {torch.__version__} on {options.device}; {options.elements} elements\n")
    print("| Case | ms |\n|---|--:|")
    for name, case in cases(options.elements).items():
        if options.only in name:
            run = case(options.device)
            # The first execution loads kernels and allocates. Each ends by waiting for its result.
            run()
            seconds = min(timeit.repeat(run, number=1, repeat=options.runs))
            print(f"| {name} | {seconds * 1e3:.2f} |")


if __name__ == "__main__":
    main()
