"""Simulate, prove, tune and run collective communication, and plan a training cluster.

Each function does what the command of that name does, through libtutti. Any of its options is a
keyword, with _ for -. Bad input raises ValueError, and any other failure RuntimeError.

    >>> rows = tutti.sweep(cluster="dgx-h100", algo=["ring", "nhr"], bytes="1KiB..1GiB")
    >>> rows.to_pandas().pivot(index="bytes", columns="algo", values="busbw_gbs")
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Union

from . import _command
from ._algorithm import Algorithm, algorithm
from ._cluster import Cluster, presets
from ._command import Results
from ._loop import Loop, Parts, Span

__all__ = [
    "Algorithm",
    "Cluster",
    "Loop",
    "Parts",
    "Results",
    "Span",
    "algorithm",
    "capacity",
    "presets",
    "replay",
    "run",
    "share",
    "simulate",
    "sweep",
    "tune",
    "verify",
]

_Path = Union[str, os.PathLike[str]]
_Description = Union[_Path, Mapping[str, Any]]  # a preset, a file, or what that would hold
_Size = Union[int, str]


def _keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    more: dict[str, Any] = arguments.pop("options")
    return arguments | more


def simulate(
    cluster: _Description | None = None,
    *,
    op: str | Iterable[str] | None = None,
    bytes: _Size | Iterable[_Size] | None = None,
    algo: _Path | Algorithm | None = None,
    nodes: int | None = None,
    devices_per_node: int | None = None,
    group: _Size | Iterable[_Size] | None = None,
    split: float | None = None,
    loop: _Size | None = None,
    set: Mapping[str, Any] | None = None,
    param: Mapping[str, float] | None = None,
    plan: _Path | None = None,
    explain: bool = False,
    report: _Path | None = None,
    **options: Any,
) -> Results:
    """Predicts collectives: a row for each group, operator and size.

    `time_low_us` and `time_high_us` are the ends of an 80 % interval round `time_us`.
    """
    return _command.run(["sim"], _keywords(dict(locals())))


def tune(
    cluster: _Description | None = None,
    *,
    op: str | Iterable[str] | None = None,
    bytes: _Size | Iterable[_Size] | None = None,
    algo: _Path | Algorithm | None = None,
    nodes: int | None = None,
    devices_per_node: int | None = None,
    group: _Size | Iterable[_Size] | None = None,
    set: Mapping[str, Any] | None = None,
    plan: _Path | None = None,
    output: _Path | None = None,
    report: _Path | None = None,
    **options: Any,
) -> Results:
    """Finds the best algorithm, split and loop for each size. `output` writes the plan."""
    return _command.run(["tune"], _keywords(dict(locals())))


def verify(
    cluster: _Description | None = None,
    *,
    op: str | Iterable[str] | None = None,
    bytes: _Size | Iterable[_Size] | None = None,
    algo: _Path | Algorithm | None = None,
    ranks: int | None = None,
    param: Mapping[str, float] | None = None,
    plan: _Path | None = None,
    **options: Any,
) -> Results:
    """Proves schedules right, or raises RuntimeError with the first fault."""
    return _command.run(["verify"], _keywords(dict(locals())))


def run(
    cluster: _Description | None = None,
    *,
    op: str | Iterable[str] | None = None,
    bytes: _Size | Iterable[_Size] | None = None,
    algo: _Path | Algorithm | None = None,
    ranks: int | None = None,
    param: Mapping[str, float] | None = None,
    plan: _Path | None = None,
    **options: Any,
) -> Results:
    """Starts the ranks as processes on this machine, times their calls and checks every element."""
    return _command.run(["run"], _keywords(dict(locals())))


def capacity(
    cluster: _Description | None = None,
    *,
    model: _Description,
    nodes: int | None = None,
    tp: int | None = None,
    pp: int | None = None,
    dp: int | None = None,
    ep: int | None = None,
    cp: int | None = None,
    zero: int | None = None,
    global_batch: int | None = None,
    micro_batch: int | None = None,
    seq_len: int | None = None,
    search: bool = False,
    set: Mapping[str, Any] | None = None,
    output: _Path | None = None,
    report: _Path | None = None,
    **options: Any,
) -> Results:
    """Predicts a training step, or serving (`serve=True`): a row a layout, the best first."""
    return _command.run(["capacity"], _keywords(dict(locals())))


def replay(
    workload: _Path,
    cluster: _Description | None = None,
    *,
    nodes: int | None = None,
    set: Mapping[str, Any] | None = None,
    plan: _Path | None = None,
    **options: Any,
) -> Results:
    """Predicts the time of a trace, such as one from `tutti record`."""
    keywords = _keywords(dict(locals()))
    return _command.run(["replay"], keywords, [os.fspath(keywords.pop("workload"))])


def share(
    jobs: Iterable[str],
    cluster: _Description | None = None,
    *,
    nodes: int | None = None,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Predicts how jobs on one fabric slow each other. A job is as in "0-7 sim --op alltoall"."""
    keywords = _keywords(dict(locals()))
    del keywords["jobs"]
    return _command.run(["share"], keywords, [jobs] if isinstance(jobs, str) else list(jobs))


def sweep(
    command: Literal["sim", "tune", "verify", "capacity"] = "sim",
    *,
    output: _Path | None = None,
    report: _Path | None = None,
    jobs: int | None = None,
    **options: Any,
) -> Results:
    """Runs `command` for every combination of the options' values, which may be collections.

    The last keyword changes fastest. A point that fails gives a row with an `error`, and a warning.
    With `output`, a JSON file, a sweep that was interrupted resumes.
    """
    own = {"output": output, "report": report, "jobs": jobs, "part": "1/1"}
    return _command.run(["sweep", command], options | own)
