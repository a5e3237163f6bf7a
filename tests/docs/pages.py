"""Reads the fenced blocks of the manual's pages, and runs them as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

DOCS = ROOT / "docs"
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.S | re.M)
STEADY = r"^\w+|\b[0-9a-f]{16}\b"
RUNNERS = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks_of(page):
    """Returns the words after each opening fence, and the text of its block."""
    return FENCE.findall(page.read_text(encoding="utf-8"))


def shared_libraries(binary):
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    return re.findall(r"=> (/\S+)", listing)


def imitate_checkout(tutti):
    """Gives the test's folder what the pages take from a built checkout."""
    build = tutti.binary.parent
    if any("san.so" in path for path in shared_libraries(tutti.binary)):
        pytest.skip("the pages' commands do not load a sanitizer's run time")
    for name in ("examples", "include", "python"):
        (tutti.folder / name).symlink_to(ROOT / name)
    (tutti.folder / "build").symlink_to(build)
    tutti.env |= {
        "PATH": f"{build}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TUTTI_LIBRARY_DIR": str(build / "lib"),
    }


def run_block(tutti, language, text):
    """Returns all that a terminal would show."""
    done = subprocess.run(
        [*RUNNERS[language], text],
        cwd=tutti.folder,
        env=tutti.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=400,
    )
    assert done.returncode == 0, f"{text}\n{done.stdout}"
    return done.stdout


def words_of(text):
    return [float(word) if re.fullmatch(r"\d+(\.\d+)?", word) else word for word in text.split()]


def run_page(tutti, page, kinds):
    """Runs the blocks of those kinds in order. A `text` block must show what the block before it
    printed, with numbers within 2 %. Of `text measured`, the first word and the hashes must."""
    output, n_run = None, 0
    for kind, text in blocks_of(page):
        if kind == "text" and output is not None:
            assert words_of(output) == pytest.approx(words_of(text), rel=0.02), output
        elif kind == "text measured" and output is not None:
            assert re.findall(STEADY, output) == re.findall(STEADY, text), output
        output = run_block(tutti, kind.split()[0], text) if kind in kinds else None
        n_run += kind in kinds
    assert n_run > 0
