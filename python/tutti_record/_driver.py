"""Starts a process for each role, and writes their traces."""

from __future__ import annotations

import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

from tutti_record import _chakra, _roles
from tutti_record._mailbox import POLL_SECONDS, Mailbox
from tutti_record._trace import Attributes, RecordError

MAX_PROCESSES = 64
_OLDEST_TORCH = (2, 10)
_BAD_INPUT = 2


@dataclass
class Job:
    n_ranks: int
    per_node: int
    n_steps: int  # 0 leaves it to the recorder
    takes_all_ranks: bool
    output: Path
    command: list[str]  # a script, or -m and a module, and its arguments


def _note(text: str) -> None:
    print(f"tutti: {text}", file=sys.stderr, flush=True)


def _import_torch() -> None:
    """Once, so that the ranks' processes share its time and memory."""
    try:
        import torch
    except ImportError as error:
        raise RecordError(f"{sys.executable} cannot import torch: {error}") from None
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise RecordError(
            f"record needs torch {oldest} or later, and {sys.executable} has {torch.__version__}"
        )


class _Processes:
    def __init__(self, job: Job, mailbox: Mailbox) -> None:
        self._job, self._mailbox = job, mailbox
        self._running: dict[int, BaseProcess] = {}
        self.traces: _roles.Traces = {}

    def _start(self, rank: int) -> None:
        from tutti_record import _rank

        if rank in self._running or rank in self.traces:
            return
        if len(self._running) == MAX_PROCESSES:
            raise RecordError(
                f"more than {MAX_PROCESSES} ranks send to each other, and each needs a process"
            )
        arguments = (self._job, rank, self._mailbox)
        process = multiprocessing.get_context("fork").Process(target=_rank.run, args=arguments)
        process.start()
        self._running[rank] = process

    def _collect(self, rank: int) -> None:
        status = self._running.pop(rank).exitcode
        if status == 0 and self._mailbox.has(f"trace.{rank}"):
            self.traces[rank] = self._mailbox.get(f"trace.{rank}")
            return
        if rank > 0:  # Rank 0's output has been shown.
            lines = (self._mailbox.folder / f"log.{rank}").read_text(errors="replace").splitlines()
            print(*lines[-60:], sep="\n", file=sys.stderr)
        raise RecordError(f"the script has failed as rank {rank} (status {status})")

    def run(self, ranks: Iterable[int]) -> None:
        """These take turns on the cores. A rank that another one needs starts at once."""
        waiting = sorted(set(ranks), reverse=True)
        while waiting or self._running:
            while waiting and len(self._running) < min(len(os.sched_getaffinity(0)), 8):
                self._start(waiting.pop())
            time.sleep(POLL_SECONDS)
            for rank in [rank for rank, each in self._running.items() if not each.is_alive()]:
                self._collect(rank)
            for rank in self._mailbox.wanted():
                self._start(rank)
        stops = [len(trace.step_ends) for trace in self.traces.values() if trace.was_stopped]
        for trace in self.traces.values() if stops else ():
            trace.keep_steps(min(stops))

    def kill(self) -> None:
        for process in self._running.values():
            process.kill()
            process.join()


def _record(job: Job, processes: _Processes) -> _roles.Traces:
    """The last rank shows whether rank 0 and its peers are typical."""
    everyone = range(job.n_ranks)
    processes.run(everyone if job.takes_all_ranks else (0, everyone[-1]))
    if job.takes_all_ranks:
        return processes.traces
    objection = _roles.objection(processes.traces, job.n_ranks)
    if objection is not None and job.n_ranks <= MAX_PROCESSES:
        _note(f"recording every rank, since {objection}")
        processes.run(everyone)
        return processes.traces
    if worse := _roles.objection(processes.traces, job.n_ranks, with_sizes=False):
        raise RecordError(f"a few ranks cannot stand for all, since {worse}; add --all-ranks")
    if objection is not None:
        _note(f"warning: {objection}; the trace has the first of these sizes for all")
    return {role: processes.traces[role] for role in _roles.find(processes.traces)}


def _write(job: Job, traces: _roles.Traces) -> None:
    ranks = sorted(traces)
    stride = _roles.spacing(ranks, job.n_ranks) or 1
    layout: Attributes = {"tutti_roles": len(ranks), "tutti_role_stride": stride}
    job.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=job.output) as drafts:
        for rank, trace in traces.items():
            trace.groups["0"] = tuple(range(job.n_ranks))
            with Path(drafts, f"trace.{rank}.et").open("wb") as file:
                file.writelines(_chakra.encode(trace, layout))
        for path in job.output.iterdir():
            if re.fullmatch(r"trace\.\d+\.et", path.name):
                path.unlink()
        for path in Path(drafts).iterdir():
            path.replace(job.output / path.name)


def _summarise(job: Job, traces: _roles.Traces) -> None:
    first, ranks = traces[0], ", ".join(map(str, sorted(traces)))
    for warning in dict.fromkeys(text for trace in traces.values() for text in trace.warnings):
        _note(f"warning: {warning}")
    if any(trace.was_stopped for trace in traces.values()):
        _note(f"stopped the script after {len(first.step_ends)} steps; --steps sets their number")
    who = f"rank {ranks} stands" if len(traces) == 1 else f"ranks {ranks} stand"
    _note(
        f"wrote {job.output}: {len(first.step_ends)} steps and {len(first.calls())} calls"
        + (f", in which {who} for all {job.n_ranks}" if len(traces) < job.n_ranks else "")
    )


def main(arguments: list[str]) -> int:
    """The command has checked the arguments, and gives them in the order of Job's fields."""
    n_ranks, per_node, n_steps, all_ranks = map(int, arguments[:4])
    job = Job(n_ranks, per_node, n_steps, bool(all_ranks), Path(arguments[4]), arguments[5:])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        _import_torch()
        with tempfile.TemporaryDirectory(prefix="tutti-record-") as folder:
            processes = _Processes(job, Mailbox(Path(folder)))
            try:
                traces = _record(job, processes)
            finally:
                processes.kill()
        if not any(trace.nodes for trace in traces.values()):
            raise RecordError("the script has computed nothing on a device, and made no call")
        _roles.even_out(traces)
        _write(job, traces)
    except (RecordError, OSError) as error:
        _note(str(error))
        return _BAD_INPUT
    _summarise(job, traces)
    return 0
