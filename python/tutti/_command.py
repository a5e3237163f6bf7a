"""Finds the command `tutti`, turns keywords into its options, and reads its JSON."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

_PACKAGE = Path(__file__).resolve().parent
_BAD_INPUT = 2


class Results(list[dict[str, Any]]):
    """A dict for each row, as in the command's JSON. `notes` has the lines that it said besides."""

    notes: tuple[str, ...] = ()

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self)


def _find_binary() -> str:
    named = os.environ.get("TUTTI_BINARY")
    if named:
        return named
    # A checkout's build; or the prefix, which is further up where lib has a folder for each ABI.
    places = [_PACKAGE.parents[1] / "build/tutti"]
    places += [prefix / "bin/tutti" for prefix in list(_PACKAGE.parents)[3:5]]
    found = next((str(place) for place in places if place.is_file()), None) or shutil.which("tutti")
    if found is None:
        raise FileNotFoundError("the command tutti is not built or installed; set TUTTI_BINARY")
    return found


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
        done = subprocess.run(
            [_find_binary(), *command, *builder.words, "--format=json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    notes = tuple(line.removeprefix("tutti: ") for line in done.stderr.splitlines())
    has_failed_points = is_sweep and done.returncode == 1 and " points failed, " in done.stderr
    if done.returncode != 0 and not has_failed_points:
        message = "\n".join(notes) or f"tutti ended with status {done.returncode}"
        raise (ValueError if done.returncode == _BAD_INPUT else RuntimeError)(message)
    for note in notes:
        if note.startswith("warning: ") or (has_failed_points and note is notes[-1]):
            warnings.warn(note.removeprefix("warning: "), stacklevel=3)

    path = options.get("output") if is_sweep else None
    text = Path(path).read_text(encoding="utf-8") if path is not None else done.stdout
    results = Results(json.loads(text)["results"])
    results.notes = notes
    return results
