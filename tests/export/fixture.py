"""A fixture, and the folder of them that `rushlight verify` runs."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from executorch.exir import ExecutorchProgramManager
from tqdm import tqdm

from rushlight._export.bundle import Case, bundle


@dataclass(frozen=True)
class Fixture:
    """A bundle and its line of the manifest."""

    name: str
    contents: bytes
    operators: Sequence[str]
    rtol: float = 0.0
    atol: float = 0.0
    tags: Sequence[str] = ()
    data: bytes | None = None
    """The contents of a `.ptd` file, where the weights lie outside the program."""

    @classmethod
    def of(
        cls,
        name: str,
        program: ExecutorchProgramManager,
        suites: Mapping[str, Sequence[Case]],
        **manifest: Any,
    ) -> "Fixture":
        return cls(name, bundle(program, suites), operators(program), **manifest)


@dataclass(frozen=True)
class Sampling:
    """How much of a randomly drawn set to export."""

    cases: int
    """For each operator or OpInfo."""
    elements: int
    """The most that the inputs of one case may hold."""


class Function(torch.nn.Module):
    """A plain function as a module, which is all that `torch.export` accepts."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def dtype_name(dtype: torch.dtype) -> str:
    """As Rust spells it: `f32`, `u8`."""
    name = str(dtype).removeprefix("torch.")
    for long, short in (("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c")):
        name = name.replace(long, short)
    return name


def operators(program: ExecutorchProgramManager) -> list[str]:
    """The names of all the operators that the program calls."""
    return sorted(
        {
            f"{operator.name}.{operator.overload}".rstrip(".")
            for plan in program.executorch_program.execution_plan
            for operator in plan.operators
        }
    )


def write_set(folder: Path, fixtures: Iterable[Fixture]) -> None:
    """Replaces the set in `folder`, once every fixture is exported."""
    if folder.exists() and any(folder.iterdir()) and not (folder / "manifest.jsonl").exists():
        raise SystemExit(f"{folder} holds other files than a set of fixtures")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        draft = Path(temporary, folder.name)
        draft.mkdir()
        with (draft / "manifest.jsonl").open("w") as manifest:
            for fixture in tqdm(fixtures, folder.name, unit=" files", disable=None):
                print(json.dumps(_write(draft, fixture)), file=manifest)
        if folder.exists():
            shutil.rmtree(folder)
        draft.rename(folder)


def _write(folder: Path, fixture: Fixture) -> dict[str, Any]:
    line: dict[str, Any] = {"file": f"{fixture.name}.bpte"}
    (folder / line["file"]).write_bytes(fixture.contents)
    if fixture.data is not None:
        line["data"] = f"{fixture.name}.ptd"
        (folder / line["data"]).write_bytes(fixture.data)
    line |= {"rtol": fixture.rtol, "atol": fixture.atol}
    return line | {"operators": fixture.operators, "tags": fixture.tags}
