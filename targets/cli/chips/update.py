"""Writes `chips.txt`: probe-rs's chips, with as much of their memory as their makers confirm.

    python update.py PATH/probe-rs-0.32.0 CLONES

`cargo info probe-rs` unpacks the first folder under `~/.cargo/registry/src`. The second has a clone
of each repository in `makers.yaml`, as `OWNER/NAME`. It needs PyYAML, and prints each correction.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml
from makers import Memory, Region, confirmed, extended, source_of

# The RAM after the first block belongs to the radio's core.
SHARED_RAM = re.compile(r"STM32WB_")
# Below lie aliases for code, and above them secure aliases and external memory.
OWN_RAM = range(0x1FF0_0000, 0x3000_0000)
# A larger region is a window on other memory.
MAX_RAM = 8 << 20


class Loader(yaml.CSafeLoader):
    """Reads a tagged mapping, such as `!Ram {...}`, with its tag under `kind`."""


def tagged(loader: Loader, tag: str, node: yaml.Node) -> dict[str, Any]:
    is_mapping = isinstance(node, yaml.MappingNode)
    return {"kind": tag, **(loader.construct_mapping(node, deep=True) if is_mapping else {})}


def regions(chip: dict[str, Any], kind: str) -> list[tuple[Region, dict[str, bool]]]:
    """The first core's regions of a kind with their access rights, in order."""
    core = chip["cores"][0]["name"]
    found = [
        (Region(it["range"]["start"], it["range"]["end"] - it["range"]["start"]), access)
        for it in chip["memory_map"]
        if it["kind"] == kind and core in it["cores"] and (kind == "Ram" or not it.get("is_alias"))
        for access in [it.get("access", {})]
    ]
    return sorted(found, key=lambda it: it[0])


def flash_of(chip: dict[str, Any]) -> Region | None:
    banks = [it for it in regions(chip, "Nvm") if it[1].get("execute", True)]
    boot = [region for region, access in banks if access.get("boot")]
    if not boot or boot[0].origin >= OWN_RAM.start:
        return None
    return extended(boot[0], [region for region, _ in banks])


def ram_of(chip: dict[str, Any], family: str) -> Region | None:
    blocks = [region for region, _ in regions(chip, "Ram") if region.origin in OWN_RAM]
    if SHARED_RAM.match(family):
        return blocks[0]
    blocks = [extended(block, blocks) for block in blocks if block.size < MAX_RAM]
    return max(blocks, key=lambda block: block.size, default=None)


def board_of(chip: dict[str, Any], cores: dict[str, list[list[str]]]) -> str:
    """The board that fits the chip's first core."""
    name, architecture = chip["name"], chip["cores"][0]["type"]
    boards = [board for board, pattern, _ in cores.get(architecture, []) if re.match(pattern, name)]
    if len(boards) != 1:
        sys.exit(f"cores.yaml needs one row for {name} under {architecture}, and has {len(boards)}")
    return boards[0]


def main(crate: Path, clones: Path) -> None:
    cores = yaml.safe_load(Path(__file__).with_name("cores.yaml").read_text())
    Loader.add_multi_constructor("!", tagged)
    names: dict[str, list[str]] = defaultdict(list)
    for path in sorted((crate / "targets").glob("*.yaml")):
        for chip in yaml.load(path.read_text(), Loader)["variants"]:
            if not source_of(chip["name"]):
                continue
            flash, ram = flash_of(chip), ram_of(chip, path.name)
            if not flash or not ram:
                continue
            proposed = Memory(flash, ram)
            memory = confirmed(chip["name"], proposed, clones)
            for name in [chip["name"], *chip.get("package_variants", [])]:
                # Some packages of a chip have more memory than others.
                own = confirmed(name, proposed, clones) or memory
                if own != proposed:
                    print(f"{name}: probe-rs has {proposed}, and its maker confirms {own}")
                if own:
                    numbers = " ".join(f"{number:x}" for number in (*own.flash, *own.ram))
                    names[f"{board_of(chip, cores)} {numbers}"].append(name)
    header = (
        f"# Written by update.py, from the descriptions in {crate.name} (MIT OR Apache-2.0).\n"
        "# Board; origin and size of flash, and of RAM, in hexadecimal; the chips' names.\n"
    )
    lines = [f"{key} {' '.join(dict.fromkeys(chips))}\n" for key, chips in names.items()]
    Path(__file__).with_name("chips.txt").write_text(header + "".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
