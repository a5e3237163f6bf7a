"""Turns keywords into a command's options, has libtutti run it, and reads its JSON."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _library

if TYPE_CHECKING:
    import pandas

    from ._algorithm import Algorithm


class Results(list[dict[str, Any]]):
    """A dict for each row, as in the command's JSON. `notes` has the lines that it said besides."""

    notes: tuple[str, ...] = ()

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self)


def plain(value: Any) -> Any:
    """NumPy's and pandas' values become Python's, and any other collection a list."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)):
        return list(value)
    return value


def _text(value: Any) -> str:
    value = plain(value)
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, default=lambda item: item.tolist())


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


class _Options:
    def __init__(
        self, command: Sequence[str], options: Mapping[str, Any], stack: contextlib.ExitStack
    ) -> None:
        self.command, self.options, self.stack = command, options, stack
        self.is_sweep = command[0] == "sweep"
        self.words: list[str] = []
        self.names: dict[str, str] = {}  # of the algorithms, by their files

    def with_names(self, text: str) -> str:
        for path, name in self.names.items():
            text = text.replace(path, name)
        return text

    def add(self, name: str, value: Any) -> None:
        option = "--" + name.rstrip("_").replace("_", "-")
        value = plain(value)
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
        value = plain(value)
        if isinstance(value, str):
            return value
        items = value if isinstance(value, list) else [value]
        if not items:
            raise ValueError(f"{name} has no values")
        texts = [self._file(name, item) or _text(item) for item in items]
        return ",".join(text.replace(",", "\\,") if self.is_sweep else text for text in texts)

    def _file(self, name: str, value: Any) -> str | None:
        if name == "algo" and callable(value):
            raise TypeError('put @tutti.algorithm("allreduce") or the like before the function')
        if name == "algo" and hasattr(value, "_text_for"):
            return self._algorithm_file(value)
        if name not in ("cluster", "model") or not isinstance(value, Mapping):
            return None
        return self._temporary_file(name, _text(dict(value)))

    def _temporary_file(self, name: str, text: str) -> str:
        descriptor, path = tempfile.mkstemp(prefix=f"{name}-", suffix=".json")
        self.stack.callback(os.unlink, path)
        with open(descriptor, "wb") as file:
            file.write(text.encode())
        return path

    def _algorithm_file(self, algorithm: Algorithm) -> str:
        """A plan, and a sweep that resumes, need the file later. Its name follows its contents, so
        that it never replaces one which an older plan uses."""
        if {"capacity", "replay"} & set(self.command):
            raise ValueError(
                "a job makes many kinds of call; tune the algorithm, and pass its plan"
            )
        output = self.options.get("output")
        text = algorithm._text_for(self.command, self.options, is_kept=output is not None)
        name = re.sub(r"[^\w-]", "", algorithm.name)
        if output is None:
            path = self._temporary_file(name, text)
        else:
            digest = hashlib.sha256(text.encode()).hexdigest()[:12]
            path = str(Path(output).absolute().with_name(f"{name}-{digest}.json"))
            replace_file(Path(path), text)
        self.names[path] = name
        return path


def output_of(
    command: Sequence[str],
    options: Mapping[str, Any],
    arguments: Sequence[str] = (),
    is_quiet: bool = False,
) -> tuple[str, tuple[str, ...]]:
    """Returns the command's JSON, and the lines that it said besides."""
    with contextlib.ExitStack() as stack:
        builder = _Options(command, options, stack)
        for name, value in options.items():
            builder.add(name, value)
        outcome = _library.call([*command, *builder.words, "--format=json", "--", *arguments])
    said = builder.with_names(outcome.notes + outcome.error)
    notes = tuple(line.removeprefix("tutti: ") for line in said.splitlines())
    if outcome.status in (_library.REFUSED, _library.FAILED):
        raise (ValueError if outcome.status == _library.REFUSED else RuntimeError)("\n".join(notes))
    worries = [note.removeprefix("warning: ") for note in notes if note.startswith("warning: ")]
    if outcome.status == _library.PARTLY_DONE:
        worries.append(builder.with_names(outcome.error))
    for worry in () if is_quiet else worries:
        warnings.warn(worry, stacklevel=4)

    path = options.get("output") if builder.is_sweep else None
    text = Path(path).read_text(encoding="utf-8") if path is not None else outcome.output
    return builder.with_names(text), notes


def run(
    command: Sequence[str],
    options: Mapping[str, Any],
    arguments: Sequence[str] = (),
    is_quiet: bool = False,
) -> Results:
    text, notes = output_of(command, options, arguments, is_quiet)
    results = Results(json.loads(text)["results"])
    results.notes = notes
    return results
