"""Finds libtutti and the command that belongs to it, and calls them."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parent
DONE, FAILED, REFUSED, PARTLY_DONE = range(
    4
)  # TuttiCommandStatus, and the first three exit statuses


class Outcome(NamedTuple):
    status: int
    output: str
    notes: str
    error: str


class _CommandResult(ctypes.Structure):
    _fields_ = [
        ("status", ctypes.c_int),
        ("output", ctypes.c_char_p),
        ("notes", ctypes.c_char_p),
        ("error", ctypes.c_char_p),
    ]


@functools.cache
def _search(folder: str | None, binary: str | None) -> Path:
    if folder:
        folders = [Path(folder).resolve()]
    elif binary:
        prefixes = list(Path(binary).resolve().parents)[:2]
        folders = [
            path.parent
            for p in prefixes
            for path in (*p.glob("lib*/libtutti.so"), *p.glob("lib/*/libtutti.so"))
        ]
    else:
        # In a wheel, in a checkout's build, or installed at LIBDIR/python3/dist-packages.
        folders = [_PACKAGE.parent / "hccl/lib", _PACKAGE.parents[1] / "build/lib"]
        folders += list(_PACKAGE.parents)[2:3]
    for path in (each / "libtutti.so" for each in folders):
        if path.exists():
            return path
    raise FileNotFoundError("libtutti.so is not built or installed; set TUTTI_LIBRARY_DIR")


def _find_library() -> Path:
    return _search(os.environ.get("TUTTI_LIBRARY_DIR"), os.environ.get("TUTTI_BINARY"))


def _find_command() -> Path:
    if binary := os.environ.get("TUTTI_BINARY"):
        return Path(binary)
    # In a build, or in PREFIX/bin. A wheel's libraries lie five folders below its prefix.
    above = list(_find_library().parents)[1:6]
    for path in (above[0] / "tutti", *(prefix / "bin/tutti" for prefix in above)):
        if path.is_file():
            return path
    raise FileNotFoundError("the command tutti is not built or installed; set TUTTI_BINARY")


@functools.cache
def _load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    library.tutti_command.restype = ctypes.POINTER(_CommandResult)
    return library


def _start_ranks(words: list[str]) -> Outcome:
    """Real ranks are processes of their own, and libtutti has no transports."""
    done = subprocess.run(
        [_find_command(), *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    status = done.returncode if done.returncode in (DONE, REFUSED) else FAILED
    return Outcome(status, done.stdout, done.stderr, "")


def call(words: list[str]) -> Outcome:
    if any("\0" in word for word in words):
        raise ValueError("an option holds a null character")
    if words[0] == "run":
        return _start_ranks(words)
    library = _load(_find_library())
    pointer = library.tutti_command((ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words)))
    result = pointer.contents
    texts = (text.decode(errors="replace") for text in (result.output, result.notes, result.error))
    outcome = Outcome(result.status, *texts)
    library.tutti_command_result_free(pointer)
    return outcome
