"""The tutorial works as written, from an empty folder, once its Install section is done."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("executorch", reason="needs rushlight[export]")

TUTORIAL = Path(__file__).parents[3] / "docs/tutorial.md"
BLOCK = re.compile(r"(?:as `(?P<file>\S+)`:\s+)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL)


@pytest.mark.skipif(shutil.which("rushlight") is None, reason="needs the command on PATH")
def test_commands_print_what_the_tutorial_shows(tmp_path: Path) -> None:
    steps = TUTORIAL.read_text().partition("## Install")[2].partition("\n## ")[2]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed, shown = "", 0
    for block in BLOCK.finditer(steps):
        if block["file"]:
            (tmp_path / block["file"]).write_text(block["text"])
        elif block["language"] == "sh":
            command = ["bash", "-euc", block["text"]]
            environment = os.environ | {"PATH": path}
            printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        elif block["language"] == "text":
            assert block["text"] in printed
            shown += 1
    assert shown >= 3
