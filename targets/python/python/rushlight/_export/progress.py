"""Shows on a terminal which step a long export is at."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

_T = TypeVar("_T")


class Progress:
    """One line on standard error, which appears after two seconds and goes at the end."""

    def __init__(self, is_shown: bool) -> None:
        self._line = tqdm(
            bar_format="{desc} [{elapsed}]",
            delay=2,
            leave=False,
            miniters=0,
            mininterval=0,
            disable=None if is_shown else True,
        )

    def begin(self, step: str) -> None:
        self._line.set_description_str(f"rushlight.export: {step}", refresh=False)
        self._line.update()

    def counted(self, samples: Sequence[_T]) -> Iterator[_T]:
        for number, sample in enumerate(samples, 1):
            self.begin(f"calibrating on sample {number} of {len(samples)}")
            yield sample

    def close(self) -> None:
        self._line.close()
