"""Draws programs that reach every kernel, and measures them on an emulated board."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import families as f
import single_calls
from models import control
from samples import Sample
from writer import Model


class Scale(NamedTuple):
    share: float
    """Of each family's programs. Cores with few kernels need fewer."""
    work: int
    """About the most multiplications of an integer layer."""
    float_work: int


SCALES = {
    "m4": Scale(1.0, 200_000, 50_000),
    "m55": Scale(1.0, 300_000, 50_000),
    "m0plus": Scale(0.4, 30_000, 4_000),
    "m3": Scale(0.4, 30_000, 4_000),
    "rv32": Scale(0.4, 30_000, 4_000),
    "rv32v": Scale(0.4, 30_000, 4_000),
    "xtensa": Scale(0.4, 30_000, 4_000),
}


class Family(NamedTuple):
    add: Callable[[f.Draft], None]
    dtype: str
    programs: int
    layers: int = 6
    """In each program that is compiled."""
    stock: int = 0
    """Further programs of one layer, which the interpreter runs as they are."""
    bits: int = 8
    goals: tuple[str, ...] = ("", "--for=speed", "--for=ram")
    """They take turns, and differ in their forms of weights, their bands and their scratch."""


FAMILIES = [
    Family(f.pointwise, "int8", 30, stock=30),
    Family(f.convolution, "int8", 90, stock=60),
    Family(f.deep, "int8", 25, goals=("--for=speed",)),
    Family(f.depthwise, "int8", 120, stock=60),
    Family(f.streamed, "int8", 12),
    Family(f.irregular, "int8", 12, goals=("--for=speed",)),
    Family(f.dense, "int8", 30, stock=30),
    Family(f.biased, "int8", 12),
    Family(f.perceptron, "int8", 30, 1, stock=10),
    Family(f.banded, "int8", 45, 1),
    Family(f.transposed, "int8", 12, stock=25),
    Family(f.pool, "int8", 12, stock=12),
    Family(f.global_pool, "int8", 10, stock=8),
    Family(f.binary, "int8", 30, stock=15),
    Family(f.extreme, "int8", 5, stock=6),
    Family(f.by_channel, "int8", 8, 2, goals=("--for=speed",)),
    Family(f.activation, "int8", 3, stock=5),
    Family(f.softmax, "int8", 8, stock=5),
    Family(f.concatenation, "int8", 10, stock=8),
    Family(f.movement, "int8", 24, stock=24),
    Family(f.state, "int8", 9, stock=6),
    Family(f.conversion, "int8", 8, stock=16),
    Family(f.reduction, "int8", 8),
    Family(f.matrices, "int8", 4),
    Family(f.lstm, "int8", 6, stock=10),
    Family(f.svdf, "int8", 8, stock=16),
    Family(f.rare_integer, "int8", 12, stock=24),
    Family(f.convolution, "int8", 10, bits=4),
    Family(f.dense, "int8", 4, bits=4),
    Family(f.convolution, "int16", 10, stock=6),
    Family(f.pointwise, "int16", 5),
    Family(f.depthwise, "int16", 8),
    Family(f.dense, "int16", 4),
    Family(f.pool, "int16", 4),
    Family(f.global_pool, "int16", 4),
    Family(f.binary, "int16", 6),
    Family(f.activation, "int16", 3),
    Family(f.softmax, "int16", 3),
    Family(f.movement, "int16", 4),
    Family(f.conversion, "int16", 8, stock=4),
    Family(f.matrices, "int16", 3),
    Family(f.lstm, "int16", 4, stock=8),
    Family(f.convolution, "float32", 16),
    Family(f.pointwise, "float32", 6),
    Family(f.depthwise, "float32", 8),
    Family(f.dense, "float32", 12),
    Family(f.perceptron, "float32", 6, 1, stock=12),
    Family(f.banded, "float32", 12, 1),
    Family(f.transposed, "float32", 3),
    Family(f.pool, "float32", 10, stock=20),
    Family(f.binary, "float32", 12),
    Family(f.extreme, "float32", 4, stock=6),
    Family(f.activation, "float32", 8, stock=12),
    Family(f.float_function, "float32", 12, stock=16),
    Family(f.softmax, "float32", 4, stock=8),
    Family(f.concatenation, "float32", 5),
    Family(f.movement, "float32", 16, stock=32),
    Family(f.state, "float32", 3, stock=6),
    Family(f.reduction, "float32", 10),
    Family(f.matrices, "float32", 5),
    Family(f.lstm, "float32", 4, stock=15),
    Family(f.fill, "float32", 0, stock=6),
    Family(control, "float32", 0, stock=1),
]


@dataclass
class Sweep:
    command: Path
    board: str

    def run(self) -> list[Sample]:
        with tempfile.TemporaryDirectory() as folder:
            compiled, interpreted = self.write(Path(folder))
            return [*self.measure(compiled, "--compiled"), *self.measure(interpreted, "--as-is")]

    def draft(self, name: str, dtype: str) -> f.Draft:
        """Each program has a seed of its own, so a change to one family leaves the others alone."""
        scale = SCALES[self.board]
        work = scale.float_work if dtype == "float32" else scale.work
        return f.Draft(Model(crc32(name.encode())), dtype, work // (3 if dtype == "int16" else 1))

    def numbers(self, count: int) -> range:
        return range(max(round(count * SCALES[self.board].share), min(count, 8)))

    def write(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """The programs to compile, and those for the interpreter."""
        compiled, interpreted = list[Path](), list[Path]()

        def model(family: Family, name: str, layers: int) -> Path:
            name = f"{family.add.__name__}_{family.dtype}_{family.bits}_{name}.tflite"
            draft = self.draft(name, family.dtype)
            draft.bits = family.bits
            for _ in range(layers):
                family.add(draft)
            (folder / name).write_bytes(draft.model.to_bytes())
            return folder / name

        for family in FAMILIES:
            for number in self.numbers(family.programs):
                source = model(family, str(number), family.layers)
                goal = family.goals[number % len(family.goals)]
                # Kernels by lot reach every row of the table, also where it would not be chosen.
                lot = [f"--draw-kernels={number}"] if number % 4 else []
                compiled.append(self.optimize(source, self.board, [*goal.split(), *lot]))
                # These show what the interpreter adds to a chain.
                if family.dtype == "int8" and family.add in (f.perceptron, f.softmax, f.binary):
                    interpreted.append(compiled[-1])
            for number in self.numbers(family.stock):
                interpreted.append(model(family, f"stock{number}", 1))
                # These have weights that are laid out for another core.
                if family.add is f.convolution and family.dtype == "int8" and number < 20:
                    other = "m55" if self.board == "m4" else "m4"
                    interpreted.append(self.optimize(interpreted[-1], other, []))
        for draw, count in single_calls.FAMILIES:
            for number in range(count):
                compiled.append(folder / f"{draw.__name__}_{number}.pte")
                call = draw(self.draft(compiled[-1].name, "float32"))
                compiled[-1].write_bytes(single_calls.program(call))
                # Compiled, these become layers.
                if draw in (single_calls.integer_rows, single_calls.integer_image):
                    interpreted.append(compiled[-1])
        return compiled, interpreted

    def optimize(self, source: Path, board: str, goal: list[str]) -> Path:
        result = source.with_suffix(".pte")
        words = ["optimize", str(source), "--board", board, "--keep-dead-channels", *goal]
        subprocess.run([self.command, *words, "-o", result], check=True, stdout=subprocess.DEVNULL)
        return result

    def measure(self, programs: list[Path], flag: str) -> Iterator[Sample]:
        words = ["measure", "--board", self.board, "--json", "--sample", "--timeout", "600", flag]
        command = [str(it) for it in [self.command, *words, *programs]]
        run = subprocess.run(command, check=False, stdout=subprocess.PIPE)
        if run.returncode:
            raise SystemExit(f"rushlight measure {flag} failed on {self.board}")
        for line in run.stdout.splitlines():
            yield from map(Sample.of, json.loads(line).get("samples", []))
