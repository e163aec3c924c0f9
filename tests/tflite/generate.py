"""Writes TensorFlow Lite models with the outputs that TensorFlow Lite Micro gives for them.

It needs the `tflite-micro` wheel. `rushlight verify OUTPUT` then checks the importer.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tflite_micro import runtime

from mixed import MIXED_FAMILIES
from mobile import mobile
from models import FAMILIES, refused
from network import Network
from rescaled import rescaled
from writer import Graph, Model

CASES = 3


def cases(model: Model, graph: Graph) -> dict[str, NDArray[Any]]:
    interpreter, arrays = runtime.Interpreter.from_bytes(model.to_bytes(), arena_size=1 << 20), {}
    for case in range(CASES):
        for index, tensor in enumerate(graph.inputs):
            array = model.draw(tensor.dtype, tensor.shape)
            if (tensor.dtype, tensor.shape) == ("int8", (256,)):
                array = model.random.permutation(256).astype("int8")
            interpreter.set_input(array, index)
            arrays[f"case{case}_input{index}"] = array
        interpreter.invoke()
        for index in range(len(graph.table.outputs)):
            arrays[f"case{case}_output{index}"] = np.array(interpreter.get_output(index))
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).parents[1] / "fixtures/tflite"
    )
    parser.add_argument("--seeds", type=int, default=1, help="how many models of each family")
    arguments = parser.parse_args()
    folder = arguments.output
    folder.mkdir(parents=True, exist_ok=True)

    lines: list[dict[str, Any]] = []
    drawn = [
        (f"{family.__name__}_{dtype}", family, dtype)
        for family in FAMILIES
        for dtype in ["int8", "float32"]
    ] + [(family.__name__, family, dtype) for family, dtype in MIXED_FAMILIES]

    def write(name: str, graph: Graph, oracle: Graph) -> None:
        """Writes a model, with the outputs that `oracle` gives."""
        (folder / f"{name}.tflite").write_bytes(graph.model.to_bytes())
        arrays: dict[str, Any] = cases(oracle.model, oracle)
        np.savez_compressed(folder / f"{name}.npz", **arrays)
        tolerances = dict.fromkeys(["rtol", "atol"], 1e-4 if graph.dtype == "float32" else 0)
        lines.append({"file": f"{name}.tflite", "cases": f"{name}.npz", **tolerances})

    for seed in range(arguments.seeds):
        suffix = f"_{seed}" * (seed > 0)
        for stem, family, dtype in drawn:
            family(graph := Graph(Model(seed), dtype))
            write(stem + suffix, graph, graph)
        for dtype in ["int8", "float32"]:
            mobile(graph := Network(Model(seed), dtype))
            write(f"mobile_{dtype}{suffix}", graph, graph)
        for dtype in ["int8", "int16"]:
            rescaled(graph := Graph(Model(seed), dtype), is_spelled_out=False)
            rescaled(oracle := Graph(Model(seed), dtype), is_spelled_out=True)
            write(f"rescaled_{dtype}{suffix}", graph, oracle)
    refused(Graph(model := Model(0), "float32"))
    (folder / "refused.tflite").write_bytes(model.to_bytes())
    lines.append({"file": "refused.tflite", "rtol": 0, "atol": 0, "tags": ["expect_refusal"]})
    (folder / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    main()
