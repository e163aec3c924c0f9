"""A network of each family, written by others, runs wholly in integers, accurately, on every core.

pytest runs those that need only torch and torchvision. For all of them, with their figures:

    pip install timm monai pytorch-tcn
    python test_network_families.py [NAME...]
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import rushlight

pytest.importorskip("executorch", reason="needs rushlight[export]")
pytest.importorskip("torchvision")

import torch
from comparison import eager, needs_command, outputs_of, snr
from network_families import FAMILIES
from simulation import Simulated


class Figures(NamedTuple):
    float_operators: list[str]
    snr: float
    simulated_snr: float
    flash: int
    ram: int
    cycles: int
    glue: float
    """The share of the cycles on M4 that goes to calls and layers without multiply-accumulates."""


def command(*arguments: Any) -> Any:
    return json.loads(subprocess.check_output(["rushlight", *arguments, "--json"]))


def measure(name: str, folder: Path, boards: tuple[str, ...]) -> Figures:
    """Raises unless each of `boards` gives the host's bits. Without `m4`, no cycles are counted."""
    torch.manual_seed(0)
    family = FAMILIES[name]
    model, samples = family.settled(), family.inputs(128)
    exported = rushlight.export(
        model, samples[:1], quantize="int8io", calibration=samples, min_snr=-math.inf, quiet=True
    )
    unseen = [(x,) for x in family.inputs(16).split(1)]
    expected, simulated = eager(model, unseen), eager(Simulated(model, samples), unseen)
    ratios = [
        min(map(snr, outputs, expected)) for outputs in (outputs_of(exported, unseen), simulated)
    ]

    bundle = folder / f"{name}.bpte"
    exported.save(bundle, cases=unseen[:2])
    for board in boards:
        exact = ["rushlight", "verify", str(bundle), "--board", board, "--atol=0", "--rtol=0"]
        subprocess.run(exact, check=True, stdout=subprocess.DEVNULL)
    steps = command("profile", bundle, "--board", "m4")["steps"] if "m4" in boards else []
    cycles = sum(step["cycles"] for step in steps)
    glue = sum(step["cycles"] for step in steps if not step["macs"]) / max(cycles, 1)
    floats = command("inspect", bundle)["methods"][0]["float_operators"]
    file, arena = len(exported.program), exported.ram - exported.stack
    return Figures(floats, ratios[0], ratios[1], file, arena, cycles, glue)


def faults(name: str, figures: Figures) -> list[str]:
    demands = {
        f"{figures.float_operators} stay in float": not figures.float_operators,
        "more than 3 dB under the simulation": figures.snr >= figures.simulated_snr - 3,
        "too many cycles beside the products": figures.glue < FAMILIES[name].most_glue,
        "the file is too large": figures.flash < FAMILIES[name].most_flash,
    }
    return [fault for fault, is_met in demands.items() if not is_met]


@needs_command
@pytest.mark.parametrize("name", ["densenet", "lstm", "transformer"])
def test_a_network_is_accurate_and_wholly_in_integers(name: str, tmp_path: Path) -> None:
    figures = measure(name, tmp_path, boards=())
    assert faults(name, figures) == [], figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FAMILIES))
    parser.add_argument("--boards", nargs="*", default=["m4", "m55"])
    parser.add_argument("--keep", type=Path, help="a folder for the bundles")
    options = parser.parse_args()
    torch.set_num_threads(1)
    failed = False
    print("| Network | SNR | Simulated | Flash | RAM | Cycles | Beside products |")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.names or FAMILIES:
            it = measure(name, options.keep or Path(temporary), tuple(options.boards))
            print(
                f"| {name} | {it.snr:.1f} | {it.simulated_snr:.1f} | {it.flash:,} | {it.ram:,} | "
                f"{it.cycles:,} | {it.glue:.0%} |",
                *faults(name, it),
                flush=True,
            )
            failed |= bool(faults(name, it))
    sys.exit(failed)
