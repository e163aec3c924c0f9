"""What `rushlight.export` returns."""

import os
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from rushlight._export.bundle import bundle, record
from rushlight._export.calls import Inputs, as_arguments, copy_of_model, samples_like
from rushlight._export.integers import Measured
from rushlight._export.precision import Mix
from rushlight._export.report import Report, make_report
from rushlight._export.steps import Checked, Job, quietly


class Exported:
    """What `export` returns: a program that has been checked against its model."""

    def __init__(
        self, job: Job, checked: Checked, measured: Measured | None, notes: list[str]
    ) -> None:
        self._job, self._checked, self._measured, self._notes = job, checked, measured, notes

    @property
    def program(self) -> bytes:
        """The contents of the `.pte` file."""
        return self._checked.compiled.program

    @property
    def ram(self) -> int:
        """The bytes of RAM that the program needs on its board, with its `stack`."""
        return self._checked.compiled.ram + self.stack

    @property
    def stack(self) -> int:
        """An upper bound of the bytes of stack that the compiled program needs."""
        return self._checked.compiled.stack

    @property
    def flash(self) -> int:
        """The bytes of the `.pte` file and of its `code`."""
        return len(self.program) + self.code

    @property
    def code(self) -> int:
        """An estimate of the bytes of code that firmware links for the compiled program."""
        return self._checked.compiled.code

    @property
    def cycles(self) -> int:
        """An estimate of one inference on its board: close for int8 layers, rough for the rest."""
        return self._checked.compiled.cycles

    @property
    def precision(self) -> Mix:
        """The precision of each module that computes, in a form that `export` takes again."""
        return dict(self._measured.mix) if self._measured else {"": "float"}

    @cached_property
    def report(self) -> Report:
        """How accurate a quantized program is, and which modules are to blame."""
        if self._measured is None:
            raise ValueError("only a quantized program has a report")
        with quietly():
            return make_report(self._checked, *self._measured, self._notes)

    def bundle(self, cases: Iterable[Inputs] | None = None) -> bytes:
        """The contents of a `.bpte` file: the program, inputs, and the outputs to expect.

        `cases` are inputs of the original model, by default the example. They run in order,
        so a model's state carries over from each to the next. A float program's outputs are
        PyTorch's. An int8 program's are its own on this computer, which must agree with the
        quantized model's in PyTorch.
        """
        job, plain = self._job, self._checked.plain
        calls = [job.example] if cases is None else list(map(as_arguments, cases))
        with quietly():
            if job.recipe is None:
                model = copy_of_model(job.model)
                recorded = [record(plain, "forward", model, call) for call in calls]
            else:
                recorded, _ = self._checked.run(samples_like(job.example, calls, "case"))
        return bundle(plain, {"forward": recorded}, self.program)

    def save(self, path: str | os.PathLike[str], cases: Iterable[Inputs] | None = None) -> None:
        """Writes the program to a `.pte` path, or `bundle(cases)` to a `.bpte` path."""
        path = Path(path)
        if path.suffix not in (".pte", ".bpte"):
            raise ValueError(f"{path} must end in .pte (a program) or .bpte (a bundle)")
        if path.suffix == ".pte" and cases is not None:
            raise ValueError(f"{path} must end in .bpte to hold cases")
        contents = self.program if path.suffix == ".pte" else self.bundle(cases)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(contents)
            draft.replace(path)
