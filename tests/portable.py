"""Checks that ExecuTorch's own runtime gives the same outputs after `optimize --portable`.

    python tests/portable.py target/debug/rushlight FOLDER...

It needs the `executorch` wheel. A folder holds a `manifest.jsonl`. The cases that ExecuTorch passes
on the original are run on the result too, and their outputs must be equal bit for bit.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib
from tqdm import tqdm

Entry = dict[str, Any]
Outputs = dict[tuple[str, int], list[object]]


def content(value: Any) -> object:
    if not isinstance(value, torch.Tensor):
        return repr(value)
    elements = torch.empty(value.numel(), dtype=value.dtype).copy_(value.flatten())
    return tuple(value.shape), str(value.dtype), elements.view(torch.uint8).numpy().tobytes()


def run_cases(bundle: Path, entry: Entry) -> Outputs:
    """The outputs of each method's cases, up to the first that does not pass."""
    outputs: Outputs = {}
    try:
        module = portable_lib._load_bundled_program_from_buffer(bundle.read_bytes())
        methods = portable_lib._load_for_executorch_from_bundled_program(module).method_names()
    except RuntimeError:
        return outputs
    for method in sorted(methods):
        for case in itertools.count():
            try:
                values = module.verify_result_with_bundled_expected_output(
                    method, case, entry["rtol"], entry["atol"]
                )
            except RuntimeError:
                break
            outputs[method, case] = [content(value) for value in values]
    return outputs


def silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


class Wheel:
    """ExecuTorch in a process of its own, since it aborts on what it does not support."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), silence)

    def run(self, bundle: Path, entry: Entry) -> Outputs:
        try:
            return self.pool.submit(run_cases, bundle, entry).result()
        except BrokenProcessPool:
            self.pool.shutdown()
            self.start()
            return {}


def check(rushlight: Path, folder: Path, wheel: Wheel, result: Path) -> bool:
    entries = [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()]
    compared, faults = 0, 0
    for entry in tqdm(entries, desc=folder.name, leave=False, disable=None):
        original = folder / entry["file"]
        if "expect_refusal" in entry.get("tags", []) or not (before := wheel.run(original, entry)):
            continue
        compared += 1
        command: list[str | Path] = [rushlight, "optimize", original, "--portable", "-o", result]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        if status != 0 or wheel.run(result, entry) != before:
            faults += 1
            tqdm.write(f"{original}: {'it is refused' if status else 'the outputs differ'}")
    print(f"{folder}: ExecuTorch runs {compared} of {len(entries)} bundles; {faults} faults")
    return faults == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rushlight", type=Path, help="the command")
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        wheel, result = Wheel(), Path(work) / "result.bpte"
        passed = [check(arguments.rushlight, it, wheel, result) for it in arguments.folders]
        wheel.pool.shutdown()
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
