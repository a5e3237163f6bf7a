"""Turns keywords into a command's options, has libtutti run it, and reads its JSON."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

_PACKAGE = Path(__file__).resolve().parent
_DONE, _FAILED, _REFUSED, _PARTLY_DONE = range(4)  # TuttiCommandStatus


class Results(list[dict[str, Any]]):
    """A dict for each row, as in the command's JSON. `notes` has the lines that it said besides."""

    notes: tuple[str, ...] = ()

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self)


class _CommandResult(ctypes.Structure):
    _fields_ = [
        ("status", ctypes.c_int),
        ("output", ctypes.c_char_p),
        ("notes", ctypes.c_char_p),
        ("error", ctypes.c_char_p),
    ]


def _find_library() -> Path:
    if folder := os.environ.get("TUTTI_LIBRARY_DIR"):
        folders = [Path(folder)]
    elif binary := os.environ.get("TUTTI_BINARY"):
        prefixes = Path(binary).resolve().parents[:2]
        folders = [
            path.parent
            for p in prefixes
            for path in (*p.glob("lib*/libtutti.so"), *p.glob("lib/*/libtutti.so"))
        ]
    else:
        # In a wheel, in a checkout's build, or installed at LIBDIR/python3/dist-packages.
        folders = [_PACKAGE.parent / "hccl/lib", _PACKAGE.parents[1] / "build/lib"]
        folders += _PACKAGE.parents[2:3]
    for path in (each / "libtutti.so" for each in folders):
        if path.exists():
            return path
    raise FileNotFoundError("libtutti.so is not built or installed; set TUTTI_LIBRARY_DIR")


@functools.cache
def _load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    library.tutti_command.restype = ctypes.POINTER(_CommandResult)
    return library


def _call(words: list[str]) -> tuple[int, str, str, str]:
    """Returns the status, the output, the notes and the error."""
    if any("\0" in word for word in words):
        raise ValueError("an option holds a null character")
    library = _load(_find_library())
    pointer = library.tutti_command((ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words)))
    result = pointer.contents
    output, notes, error = (
        text.decode(errors="replace") for text in (result.output, result.notes, result.error)
    )
    status = result.status
    library.tutti_command_result_free(pointer)
    return status, output, notes, error


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values become Python's, and any other collection a list."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)):
        return list(value)
    return value


def _text(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, default=lambda item: item.tolist())


class _Options:
    def __init__(self, folder: Path, is_sweep: bool) -> None:
        self.folder = folder
        self.is_sweep = is_sweep
        self.words: list[str] = []

    def add(self, name: str, value: Any) -> None:
        option = "--" + name.rstrip("_").replace("_", "-")
        value = _plain(value)
        if value is None or value is False:
            return
        if value is True:
            self.words.append(option)
        elif name in ("set", "param") and isinstance(value, Mapping):
            for key, item in value.items():
                text = self._values(name, item) if self.is_sweep else _text(item)
                self.words.append(f"{option}={key}={text}")
        elif name in ("set", "measured") and isinstance(value, list):
            self.words += [f"{option}={_text(item)}" for item in value]
        elif name in ("output", "report", "measured"):
            self.words.append(f"{option}={_text(value)}")
        else:
            self.words.append(f"{option}={self._values(name, value)}")

    def _values(self, name: str, value: Any) -> str:
        """Text alone goes as it is, so that it may be a list or a range."""
        value = _plain(value)
        if isinstance(value, str):
            return value
        items = value if isinstance(value, list) else [value]
        if not items:
            raise ValueError(f"{name} has no values")
        texts = [self._file(name, item) or _text(item) for item in items]
        return ",".join(text.replace(",", "\\,") if self.is_sweep else text for text in texts)

    def _file(self, name: str, value: Any) -> str | None:
        if name not in ("cluster", "model") or not isinstance(value, Mapping):
            return None
        path = self.folder / f"{name}{len(list(self.folder.iterdir()))}.json"
        path.write_text(_text(dict(value)), encoding="utf-8")
        return str(path)


def run(command: list[str], options: Mapping[str, Any]) -> Results:
    is_sweep = command[0] == "sweep"
    with tempfile.TemporaryDirectory(prefix="tutti-") as folder:
        builder = _Options(Path(folder), is_sweep)
        for name, value in options.items():
            builder.add(name, value)
        status, output, said, error = _call([*command, *builder.words, "--format=json"])
    notes = tuple(line.removeprefix("tutti: ") for line in (said + error).splitlines())
    if status in (_REFUSED, _FAILED):
        raise (ValueError if status == _REFUSED else RuntimeError)("\n".join(notes))
    for note in notes:
        if note.startswith("warning: "):
            warnings.warn(note.removeprefix("warning: "), stacklevel=3)
    if status == _PARTLY_DONE:
        warnings.warn(error, stacklevel=3)

    path = options.get("output") if is_sweep else None
    text = Path(path).read_text(encoding="utf-8") if path is not None else output
    results = Results(json.loads(text)["results"])
    results.notes = notes
    return results
