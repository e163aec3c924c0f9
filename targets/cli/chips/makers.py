"""Reads the memory of a chip from its maker's own files, which `makers.yaml` names."""

import ast
import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import yaml

SOURCES = yaml.safe_load(Path(__file__).with_name("makers.yaml").read_text())
# ST's name for several parts, such as `STM32L151C(6-8-B)Tx`.
CHOICE = re.compile(r"\((.*)\)")


class Region(NamedTuple):
    origin: int
    size: int


class Memory(NamedTuple):
    flash: Region
    ram: Region


def git(clone: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", clone, *arguments]).decode(errors="replace")


@cache
def files(clone: Path) -> list[tuple[str, str, int]]:
    """Each part's path as if it had its own file, the true path, and its place in that file."""
    paths = git(clone, "ls-tree", "-r", "--name-only", "HEAD").splitlines()
    return [
        (CHOICE.sub(letter, path), path, place)
        for path in paths
        if path.endswith((".ld", ".lds", ".h", ".xml"))
        for choice in [CHOICE.search(path)]
        for place, letter in enumerate(choice[1].split("-") if choice else [""])
    ]


def evaluate(expression: str, script: str) -> int:
    """A sum in a linker script. A variable has the value that it takes with no option set."""
    total = 0
    for sign, term in re.findall(r"([+-]?)\s*(\w+)", expression):
        if not term[0].isdigit():
            term = re.findall(rf"^{term}\s*=.*?(\w+)\s*;", script, re.MULTILINE)[0]
        unit = {"K": 1 << 10, "M": 1 << 20}.get(term[-1].upper(), 1)
        total += ast.literal_eval(sign + term.rstrip("kKmM")) * unit
    return total


def script_regions(script: str) -> list[Region]:
    script = re.sub(r"/\*.*?\*/", "", script, flags=re.DOTALL)
    found = re.findall(r"ORIGIN\s*=([^,]+),\s*LENGTH\s*=(.+)", script)
    return [Region(evaluate(origin, script), evaluate(size, script)) for origin, size in found]


def header_regions(header: str) -> list[Region]:
    found = re.findall(r"#define (FLASH|H?SRAM)_(ADDR|BASE|SIZE)\s+\w*\((0x[0-9A-Fa-f]+)", header)
    origins = {name: int(value, 16) for name, kind, value in found if kind != "SIZE"}
    return [Region(origins[name], int(value, 16)) for name, kind, value in found if kind == "SIZE"]


def cube_regions(part: str, place: int, proposed: Memory) -> list[Region]:
    root = ElementTree.fromstring(part)

    def size(tag: str) -> int:
        sizes = [int(element.text or 0) << 10 for element in root.findall("{*}" + tag)] or [0]
        return sizes[min(place, len(sizes) - 1)]

    # An STM32F7's tightly coupled RAM lies just below the rest.
    ram = size("Ram") + (size("CCMRam") if root.get("Family") == "STM32F7" else 0)
    return [Region(proposed.flash.origin, size("Flash")), Region(proposed.ram.origin, ram)]


def extended(first: Region, others: Iterable[Region]) -> Region:
    """`first` with the regions that follow it without a gap."""
    end = first.origin + first.size
    for other in sorted(others):
        if other.origin <= end:
            end = max(end, other.origin + other.size)
    return Region(first.origin, end - first.origin)


def source_of(name: str) -> tuple[str, str] | None:
    """The repository that describes a chip, and the pattern of its files there."""
    for pattern, repository, path in SOURCES:
        if found := re.match(pattern, name):
            return repository, path.format(*found.groups()) + "$"
    return None


def confirmed(name: str, proposed: Memory, clones: Path) -> Memory | None:
    """As much of `proposed` as the maker confirms, if that is some of each region."""
    if not (source := source_of(name)):
        return None
    clone, pattern = clones / source[0], re.compile(source[1], re.IGNORECASE)
    sizes = []
    for _, path, place in filter(lambda file: pattern.search(file[0]), files(clone)):
        text = git(clone, "show", f"HEAD:{path}")
        if path.endswith(".xml"):
            regions = cube_regions(text, place, proposed)
        else:
            regions = header_regions(text) if path.endswith(".h") else script_regions(text)
        sizes.append(
            [min(it.size, extended(Region(it.origin, 0), regions).size) for it in proposed]
        )
    flash, ram = (min((row[column] for row in sizes), default=0) for column in (0, 1))
    if not flash or not ram:
        return None
    return Memory(Region(proposed.flash.origin, flash), Region(proposed.ram.origin, ram))
