"""Fits the cycles of each term to the samples, and writes the optimizer's table and its errors."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from samples import Sample, load

# In the order of the columns that `cost/table.rs` expects.
BOARDS = ["m4", "m55", "m0plus", "m3", "rv32", "rv32v", "xtensa"]
TABLE = Path(__file__).parents[2] / "targets/compiler/src/cost/costs.csv"
ERRORS = Path(__file__).with_name("errors.csv")

# Terms that always come together share their cycles. A plain fit would give all to either one.
RIDGE = 1e-3
# A sample with this relative error counts half.
OUTLIER = 0.15

Costs = dict[str, float]


def fit(samples: list[Sample]) -> Costs:
    """The costs, none negative, with the least sum of squared relative errors.

    Later rounds weigh down the samples that the terms do not explain, lest those spoil the rest.
    """
    names = list(dict.fromkeys(name for sample in samples for name in sample.counts))
    shares = np.array([[it.counts.get(name, 0) / it.cycles for name in names] for it in samples])
    norms, weights = np.linalg.norm(shares, axis=0), np.ones(len(samples))
    for _ in range(3):
        rows = np.vstack([weights[:, None] * shares / norms, RIDGE * np.eye(len(names))])
        targets = np.append(weights, np.zeros(len(names)))
        solution = nnls(rows, targets, maxiter=50 * len(names))[0] / norms
        weights = 1 / np.hypot(1, (shares @ solution - 1) / OUTLIER)
    return {name: float(f"{cost:.4g}") for name, cost in zip(names, solution, strict=True)}


def errors(samples: list[Sample], costs: Costs) -> dict[str, list[float]]:
    """Each sample's error in percent: under `all`, and under the kernel that takes most of it."""
    found = defaultdict[str, list[float]](list)
    for sample in samples:
        parts = defaultdict[str, float](float)
        for name, count in sample.counts.items():
            parts[name.split(",")[0]] += count * costs[name]
        for kernel in ["all", max(parts, key=parts.__getitem__)]:
            found[kernel].append(100 * abs(sum(parts.values()) / sample.cycles - 1))
    return found


def write() -> None:
    columns, report = [], ["board,kernel,samples,median error %,90th percentile %,worst %"]
    for board in BOARDS:
        samples = load(board)
        columns.append(fit(samples))
        for kernel, found in sorted(errors(samples, columns[-1]).items()):
            cells = [f"{error:.1f}" for error in np.percentile(found, [50, 90, 100])]
            report.append(",".join([board, kernel, str(len(found)), *cells]))
    names = dict.fromkeys(name for costs in columns for name in costs)
    table = [",".join(["kernel", "term", *BOARDS])]
    for name in sorted(names, key=lambda name: name.split(",")[0]):
        table.append(",".join([name, *(f"{it[name]:g}" if name in it else "" for it in columns)]))
    for path, lines in [(TABLE, table), (ERRORS, report)]:
        path.write_text("\n".join(lines) + "\n")
    print(*(line for line in report if line.split(",")[1] in ("kernel", "all")), sep="\n")
