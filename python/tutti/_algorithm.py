"""Algorithms as Python functions. A function is traced once for each rank, and libtutti reads the
steps from a file, so that no job needs Python and no plan holds code."""

from __future__ import annotations

import itertools
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from . import _command
from ._loop import Loop, Step, TooLong, Trace

_ROOTED = {"reduce", "broadcast", "scatter"}
_UNROOTED = {"allreduce", "allgather", "allgatherv", "reducescatter", "reducescatterv"}
# The options that decide how a call's ranks are arranged.
_ARRANGING = (
    *("cluster", "nodes", "devices_per_node", "set", "ranks", "plan"),
    *("op", "group", "root", "matcher"),
)

_Values = Mapping[str, Sequence[float]]


class _Call(NamedTuple):
    op: str
    sizes: tuple[int, ...]
    root: int


@dataclass(frozen=True, eq=False)
class Algorithm:
    """What `tutti.algorithm` makes of a function. Pass it as `algo`."""

    function: Callable[..., object]
    name: str
    operators: tuple[str, ...]
    levels: int
    parameters: _Values
    loops_in_flight: int
    recv_buffer: int

    def save(self, path: str | os.PathLike[str], cluster: Any = None, **options: Any) -> None:
        """Writes a .json file for the command's --algo. The options name clusters, operators and
        groups as in `sweep`."""
        if Path(path).suffix != ".json":
            raise ValueError(f"{path}: the file of an algorithm must end with .json")
        options = {"cluster": cluster, "op": self.operators} | options
        calls = self._calls(options, is_sweep=True)
        _command.replace_file(Path(path), self._trace_to_keep(calls, self.parameters))

    def _text_for(self, command: Sequence[str], options: Mapping[str, Any], is_kept: bool) -> str:
        calls = self._calls(options, is_sweep=command[0] == "sweep")
        values = self._values(options.get("param"), is_searched="tune" in command)
        return (self._trace_to_keep if is_kept else self._trace)(calls, values)

    def _calls(self, options: Mapping[str, Any], is_sweep: bool) -> list[_Call]:
        asked = {key: options[key] for key in _ARRANGING if options.get(key) is not None}
        asked = {"op": self.operators} | asked | {"bytes": 8, "levels": self.levels}
        command = ["sweep", "verify"] if is_sweep else ["verify"]
        rows = _command.run(command, asked | ({"part": "1/1"} if is_sweep else {}), is_quiet=True)
        found = {
            _Call(row["op"], tuple(row["sizes"]), row["root_place"])
            for row in rows
            if row.get("sizes") and row["op"] in self.operators
        }
        return sorted(found)

    def _values(self, given: Any, is_searched: bool) -> _Values:
        """Only those that the command can ask for. libtutti itself reads any that come as text."""
        if given is not None and not isinstance(given, Mapping):
            return self.parameters
        values = {}
        for name, declared in self.parameters.items():
            value = _command.plain((given or {}).get(name))
            if isinstance(value, str) or (value is None and is_searched):
                values[name] = list(declared)
            else:
                value = declared[0] if value is None else value
                values[name] = _numbers(name, value if isinstance(value, list) else [value])
        return values

    def _trace_to_keep(self, calls: list[_Call], values: _Values) -> str:
        """A job may name any root, so a file that is kept has them all, if they fit."""
        widened = {
            call._replace(root=root)
            for call in calls
            for root in range(math.prod(call.sizes) if call.op in _ROOTED else 1)
        }
        if len(widened) > len(calls):
            try:
                return self._trace(sorted(widened), values)
            except TooLong:
                pass
        return self._trace(calls, values)

    def _trace(self, calls: list[_Call], values: _Values) -> str:
        trace = Trace()
        programs = [
            call._asdict() | {"parameters": chosen, "ranks": self._ranks(trace, call, chosen)}
            for call in calls
            for chosen in itertools.product(*values.values())
        ]
        description = {
            "version": 1,
            "name": self.name,
            "operators": " ".join(self.operators),
            "levels": self.levels,
            "loops_in_flight": self.loops_in_flight,
            "recv_buffer": self.recv_buffer,
            "parameters": [{"name": name, "values": each} for name, each in values.items()],
            "spans": list(trace.spans),
            "programs": programs,
        }
        return json.dumps(description, separators=(",", ":")) + "\n"

    def _ranks(self, trace: Trace, call: _Call, chosen: Sequence[float]) -> list[list[Step]]:
        ranks = []
        for rank in range(math.prod(call.sizes)):
            loop = Loop(trace, call.op, call.sizes, rank, call.root)
            self.function(loop, **dict(zip(self.parameters, chosen)))
            trace.n_steps += 1  # an idle rank takes room too
            ranks.append(loop._steps)
        return ranks


def _numbers(name: str, values: Iterable[float]) -> list[float]:
    numbers = list(dict.fromkeys(_command.plain(value) for value in values))
    if not 1 <= len(numbers) <= 16 or not all(
        isinstance(number, (int, float)) and math.isfinite(number) for number in numbers
    ):
        raise ValueError(f"the parameter {name} must have 1 to 16 numbers, not {numbers}")
    return [int(number) if isinstance(number, bool) else number for number in numbers]


def algorithm(
    *operators: str,
    levels: int = 1,
    parameters: Mapping[str, Iterable[float]] | None = None,
    loops_in_flight: int = 1,
    recv_buffer: int = 1,
) -> Callable[[Callable[..., object]], Algorithm]:
    """Makes an algorithm of a function that says what one rank does with one `Loop`.

    Each of `parameters` reaches the function as a keyword. Its first value is the default, and
    `tune` tries them all. With `loops_in_flight` above 1, loops overlap as in a pipeline.
    `recv_buffer` is the scratch that templates get for arriving messages, in multiples of the data.
    """
    known = _ROOTED | _UNROOTED
    if not operators or not all(isinstance(op, str) and op in known for op in operators):
        raise ValueError(
            f'name the operators, as in @tutti.algorithm("allreduce"), out of: '
            f"{', '.join(sorted(known))}"
        )
    values = {name: _numbers(name, each) for name, each in (parameters or {}).items()}

    def decorate(function: Callable[..., object]) -> Algorithm:
        name = getattr(function, "__name__", "algorithm")
        return Algorithm(function, name, operators, levels, values, loops_in_flight, recv_buffer)

    return decorate
