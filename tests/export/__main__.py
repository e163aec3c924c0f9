"""Writes sets of fixtures, each into the folder of its name."""

import argparse
import random
import warnings
from importlib import import_module
from pathlib import Path

import torch

from fixture import Sampling, write_set

FIXED = ("features", "benchmark", "int8", "onnx_nodes")
SAMPLED = ("conformance", "composite")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tests/export", description=__doc__)
    parser.add_argument("sets", nargs="+", choices=FIXED + SAMPLED)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "fixtures")
    parser.add_argument("--seed", type=int, default=0)
    sampled = parser.add_argument_group(" and ".join(SAMPLED))
    sampled.add_argument("--cases", type=int, default=2, help="for each operator or function")
    sampled.add_argument("--elements", type=int, default=128, help="most in a case's inputs")
    arguments = parser.parse_args()
    # Edge cases are the point here, and PyTorch warns about many of them.
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    for name in arguments.sets:
        # Imported one by one, since OpInfo, ONNX and the Cortex-M backend each take seconds.
        fixtures = import_module(name).fixtures
        random.seed(arguments.seed)
        torch.manual_seed(arguments.seed)
        sampling = [Sampling(arguments.cases, arguments.elements)] if name in SAMPLED else []
        write_set(arguments.output / name, fixtures(*sampling))


if __name__ == "__main__":
    main()
