"""Times Rushlight beside the `executorch` wheel, on one thread, on a folder of bundles.

Each runtime runs a bundle's first case through its own Python API, and must give the bundle's
outputs before it is timed. Exits with 1 if Rushlight fails or is slower than the wheel's kernels.
"""

import argparse
import json
import re
import statistics
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.bundled_program import schema, serialize
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.extension.pybindings import portable_lib
from executorch.kernels import quantized  # noqa: F401 (registers the quantized kernels)

import rushlight
from decompile import UnsupportedError, decompile, tensor
from rushlight._export.lowering import emit

Run = Callable[[], Sequence[Any]]

ROUNDS = 15
ROUND_SECONDS = 0.01


class Case:
    """The first case of one line of a manifest."""

    def __init__(self, folder: Path, entry: dict[str, Any]) -> None:
        contents = (folder / entry["file"]).read_bytes()
        bundle = serialize.deserialize_from_flatbuffer_to_bundled_program(contents)
        suite = bundle.method_test_suites[0]
        self.program, self.method = bytes(bundle.program), suite.method_name
        self.data = (folder / entry["data"]).read_bytes() if "data" in entry else None
        self.inputs = [_value(x.val) for x in suite.test_cases[0].inputs]
        self.outputs = [_value(x.val) for x in suite.test_cases[0].expected_outputs]
        self.tolerances = {"rtol": entry["rtol"], "atol": entry["atol"], "equal_nan": True}

    def checked(self, run: Run) -> Run:
        for actual, expected in zip(run(), self.outputs, strict=True):
            same_shape = np.shape(actual) == np.shape(expected)
            if not (same_shape and np.allclose(actual, expected, **self.tolerances)):
                raise RuntimeError("wrong outputs")
        return run

    def on_rushlight(self) -> Run:
        arrays = [x.numpy() if isinstance(x, torch.Tensor) else x for x in self.inputs]
        program = rushlight.Program(self.program, data=self.data)
        return self.checked(partial(program.run, *arrays, method=self.method))

    def on_executorch(self) -> Run:
        module = portable_lib._load_for_executorch_from_buffer(self.program, self.data)
        return self.checked(partial(module.run_method, self.method, self.inputs))

    def on_xnnpack(self) -> Run:
        module = portable_lib._load_for_executorch_from_buffer(self.lowered_to_xnnpack())
        return self.checked(partial(module.run_method, "forward", self.inputs))

    def lowered_to_xnnpack(self) -> bytes:
        traced = torch.export.export(decompile(self.program, self.method), tuple(self.inputs))
        config = EdgeCompileConfig(_check_ir_validity=False)
        lowered = emit(
            to_edge_transform_and_lower(
                traced, partitioner=[XnnpackPartitioner()], compile_config=config
            )
        )
        if not lowered.executorch_program.execution_plan[0].delegates:
            raise UnsupportedError("XNNPACK takes no part of it")
        return bytes(lowered.buffer)


def _value(stored: Any) -> Any:
    if isinstance(stored, schema.Tensor):
        return tensor(stored, stored.data)
    (literal,) = vars(stored).values()
    return literal


def microseconds(runs: dict[str, Run]) -> dict[str, float]:
    """The CPU time of one call in the best round. The runtimes take turns, round by round."""
    timers = {name: timeit.Timer(run, timer=time.process_time) for name, run in runs.items()}
    calls = {name: int(ROUND_SECONDS / (t.timeit(3) / 3 + 1e-6)) + 1 for name, t in timers.items()}
    rounds = [
        {name: timer.timeit(calls[name]) / calls[name] for name, timer in timers.items()}
        for _ in range(ROUNDS)
    ]
    return {name: 1e6 * min(times[name] for times in rounds) for name in runs}


def measure(name: str, case: Case, xnnpack: bool) -> dict[str, float]:
    runs = {"Rushlight": case.on_rushlight()}
    peers = {"ExecuTorch": case.on_executorch, "XNNPACK": case.on_xnnpack}
    for peer in list(peers)[: 1 + xnnpack]:
        try:
            runs[peer] = peers[peer]()
        except Exception as error:
            print(f"{name}: no figure for {peer}: {error!r:.200}", file=sys.stderr)
    return microseconds(runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds bundles and their manifest.jsonl")
    parser.add_argument("--only", default="", metavar="REGEX", help="which programs to run")
    parser.add_argument("--xnnpack", default="", metavar="REGEX", help="which to lower to XNNPACK")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    portable_lib._unsafe_reset_threadpool(1)

    speedups: dict[str, list[float]] = {"ExecuTorch": [], "XNNPACK": []}
    print("| Program | Rushlight, µs | ExecuTorch, µs | Ratio | XNNPACK, µs | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for line in (options.folder / "manifest.jsonl").read_text().splitlines():
        entry = json.loads(line)
        name = entry["file"].removesuffix(".bpte")
        if not re.search(options.only, name) or "expect_refusal" in entry.get("tags", ()):
            continue
        lower = re.search(options.xnnpack, name) is not None
        times = measure(name, Case(options.folder, entry), lower)
        cells = [name, f"{times['Rushlight']:,.1f}"]
        for peer, ratios in speedups.items():
            if peer in times:
                ratios.append(times[peer] / times["Rushlight"])
            cells += [f"{times[peer]:,.1f}", f"{ratios[-1]:.2f}"] if peer in times else ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)

    for peer, ratios in speedups.items():
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"\n{peer} over Rushlight: {mean:.2f} in the mean, {min(ratios):.2f} at least")
    return int(min(speedups["ExecuTorch"], default=1) < 1)


if __name__ == "__main__":
    sys.exit(main())
