"""Takes a model through the steps of an export, and checks each against the one before.

    model -> rewritten -> quantized -> plain graph -> program      (int8)
    model -> plain graph -> program                                (float)

The compiler makes the program from the plain graph.

The oracle is the user's model in eager PyTorch, and the program runs on the real runtime.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from executorch.exir import ExecutorchProgramManager
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from rushlight import _native
from rushlight._error import Error, ExportError
from rushlight._export.bundle import Case
from rushlight._export.calls import copied, copy_of_model, trial_calls
from rushlight._export.compare import Unrounded, difference, least_snr
from rushlight._export.functional import Arguments, Functional, Result
from rushlight._export.labels import labels
from rushlight._export.locate import first_failing_node, first_noisy_node, place
from rushlight._export.lowering import edge_dialect, emit
from rushlight._export.progress import Progress
from rushlight._export.rewrite import rewrite
from rushlight._export.runtime import IntegerPorts, run_program
from rushlight._program import Program


class _StepError(ExportError):
    """One step raised, or changed the results. `step` says which, and how."""

    def __init__(self, step: str, detail: str = "") -> None:
        super().__init__(f"{step}: {detail}" if detail else step)
        self.step = step


@dataclass(frozen=True)
class Target:
    """What the compiler is asked for."""

    isa: str
    portable: bool
    ram: int | None = None
    flash: int | None = None


@dataclass(frozen=True)
class Job:
    """A model in evaluation mode, which is never called itself, and how to export it."""

    model: torch.nn.Module
    example: Arguments
    dynamic_shapes: Any
    calibration: list[Arguments] | None
    """None for a float program."""
    integer_io: bool
    min_snr: float
    target: Target
    progress: Progress


@dataclass(frozen=True)
class Checked:
    """A program, and the last form of the model before it."""

    plain: ExecutorchProgramManager
    compiled: _native.Compiled
    results: Callable[[Sequence[Arguments]], list[Result]]
    graph: Callable[[], Functional]
    ports: IntegerPorts = field(default_factory=IntegerPorts)

    def run(self, calls: Sequence[Arguments]) -> tuple[list[Case], list[Result]]:
        """Runs the program, and raises unless it gives the results of that last form."""
        expected = self.results(calls)
        try:
            cases, actual = run_program(self.compiled.program, self.plain, self.ports, calls)
        except Error as error:
            raise _StepError("the program cannot run", str(error)) from error
        _compare("the program is wrong", actual, expected, self.graph, calls)
        return cases, actual


def checked_export(job: Job) -> Checked:
    """Raises `ExportError`, with the place in the model, rather than return a wrong program."""
    job.progress.begin("tracing")
    traced = _trace(job)
    try:
        return _convert(job, traced)
    except _StepError as error:
        raise ExportError(f"{error}{_whereabouts(job, error.step)}") from error.__cause__


def _trace(job: Job) -> ExportedProgram:
    model, example = copy_of_model(job.model), copied(job.example)
    return torch.export.export(model, example, dynamic_shapes=job.dynamic_shapes)


def _convert(job: Job, traced: ExportedProgram) -> Checked:
    calls = trial_calls(job.model, job.example, job.calibration)
    if job.calibration is not None:
        return _convert_to_int8(job, traced, job.calibration, calls)
    with _step(job, "lowering"):
        plain = emit(edge_dialect({"forward": traced}))
    checked = Checked(
        plain,
        _compile(job, plain),
        lambda calls: _eager(job.model, calls),
        lambda: Functional.of(_trace(job)),
    )
    job.progress.begin("checking")
    checked.run(calls)
    return checked


def _compile(job: Job, plain: ExecutorchProgramManager) -> _native.Compiled:
    file, target = bytes(plain.buffer), job.target
    if _native.needs_repair(file):
        raise _StepError("the program cannot run", "a device refuses the order of a view")
    try:
        Program(file)
    except Error as error:
        raise _StepError("the program cannot run", str(error)) from error
    is_quantized = job.calibration is not None
    options = {"integer": is_quantized and not target.portable, **asdict(target)}
    with _step(job, "compiling"):
        return _native.compile(file, labels(plain, is_quantized), options)


def _convert_to_int8(
    job: Job, traced: ExportedProgram, samples: list[Arguments], calls: list[Arguments]
) -> Checked:
    # Importing torchao takes seconds, which a float model is spared.
    from rushlight._export.ports import plain_graph
    from rushlight._export.quantize import quantize

    original = _eager(job.model, calls)
    with _step(job, "rewriting for int8"):
        rewritten = rewrite(traced, job.example, unroll=job.target.portable)
        exact = rewritten.run(calls)
    _compare("rewriting for int8 changes the result", exact, original, lambda: rewritten, calls)

    with _step(job, "quantizing"):
        quantized = quantize(rewritten, job.progress.counted(samples), job.integer_io)
        unrounded = quantized.run(calls, Unrounded(quantized.module).run)
    _compare("quantizing does more than round", unrounded, exact, lambda: rewritten, calls)

    with _step(job, "lowering"):
        edge, ports = plain_graph(quantized, job.example, job.integer_io, job.target.portable)
        plain = emit(edge)
    checked = Checked(plain, _compile(job, plain), quantized.run, lambda: quantized, ports)
    job.progress.begin("checking")
    _, results = checked.run(calls)

    ratio, output = least_snr(results, original)
    if ratio < job.min_snr:
        node = first_noisy_node(rewritten, quantized, calls, job.min_snr)
        accepted = math.floor(ratio) if math.isfinite(ratio) else "-math.inf"
        raise ExportError(
            f"in int8, {output} no longer resembles the model's: its signal-to-noise ratio is "
            f"{ratio:.1f} dB, and min_snr is {job.min_snr:g}."
            + (f"\nThe accuracy is lost at {place(node)}" if node else "")
            + "\nCheck that the calibration inputs are typical, or accept this with "
            f"min_snr={accepted}."
        )
    return checked


def _eager(model: torch.nn.Module, calls: Sequence[Arguments]) -> list[Result]:
    model, results = copy_of_model(model), []
    for call in map(copied, calls):
        # An output may be a buffer that a later call changes.
        outputs = copied(tuple(tree_leaves(model(*call))))
        results.append(Result(list(outputs), tree_leaves(call)))
    return results


def _compare(
    step: str,
    actual: Sequence[Result],
    expected: Sequence[Result],
    graph: Callable[[], Functional],
    calls: Sequence[Arguments],
) -> None:
    if found := difference(actual, expected, graph, calls):
        raise _StepError(step, found)


@contextmanager
def _step(job: Job, name: str) -> Iterator[None]:
    job.progress.begin(name)
    try:
        yield
    except (ExportError, MemoryError):
        raise
    except Exception as error:
        # ExecuTorch wraps the exceptions of its passes.
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        summary = str(cause).strip().partition("\n")[0]
        raise _StepError(f"{name} fails", f"{type(cause).__name__}: {summary}") from error


def _whereabouts(job: Job, step: str) -> str:
    """A line that says where in the model `step` first goes wrong."""
    calls = trial_calls(job.model, job.example, job.calibration)
    graph = Functional.of(_trace(job))
    if difference(graph.run(calls), _eager(job.model, calls), lambda: graph, calls):
        return (
            "\nThe graph that torch.export traces already differs from the model"
            f"{_changed_attribute(job.model, calls)}. Keep all state in registered buffers."
        )

    def flat(call: Arguments) -> Arguments:
        return tuple(tree_leaves(call))

    def fails(start: GraphModule) -> bool:
        part = replace(job, model=start, example=flat(job.example), dynamic_shapes=None)
        samples = job.calibration and list(map(flat, job.calibration))
        part = replace(part, calibration=samples, integer_io=False, min_snr=-math.inf)
        part = replace(part, target=replace(job.target, ram=None, flash=None))
        try:
            _convert(part, _trace(part))
        except Exception as error:
            return isinstance(error, _StepError) and error.step == step
        return False

    node = first_failing_node(_trace(job), fails)
    return f"\nIt first goes wrong at {place(node)}" if node else ""


def _changed_attribute(model: torch.nn.Module, calls: Sequence[Arguments]) -> str:
    """Names a plain attribute that calls change, which a traced graph takes for a constant."""
    called = copy_of_model(model)
    for call in calls:
        called(*copied(call))
    for (path, before), after in zip(model.named_modules(), called.modules(), strict=False):
        for name, value in vars(after).items():
            is_internal = name in vars(torch.nn.Module()) or name.startswith("_flat_weight")
            if not is_internal and repr(value) != repr(vars(before).get(name)):
                return f": forward changes {path or 'self'}.{name} ({type(before).__name__})"
    return ""
