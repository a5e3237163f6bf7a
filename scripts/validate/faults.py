#!/usr/bin/env python3
"""Kills or freezes one rank of a libhccl job at a seeded moment, and checks the survivors.

Each must get an error that names the rank in time, destroy its communicator, and compute right
results in a new one. Nothing may be left behind. The job is tests/jobs/survivor.c.
"""

import argparse
import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

LIMIT = 5.0  # seconds from a fault, or from a frozen rank's timeout, to every survivor's error
EXEC_TIMEOUT = 2
PATIENCE = 60.0  # anything that takes longer is a hang

# A rank's shell reports it, and holds back the straggler until the victim has fallen.
WRAPPER = """
echo "$RANK $$ 0 spawned"
while [ "$RANK" = "$STRAGGLER" ] && [ ! -e fallen ]; do sleep 0.01; done
[ -z "$UNAIDED" ] || unset TUTTI_FAILURE_FILE
exec "$@"
"""


class FaultError(Exception):
    pass


@dataclass(frozen=True)
class Fault:
    """`moment` is "spawned", "joining" or "joined": what the victim has said `delay` before."""

    moment: str
    victim: int
    ranks: int = 4
    nodes: int = 2
    meeting: str = "table"
    count: int = 65536
    delay: float = 0.0
    freeze: bool = False
    straggler: int = -1
    unaided: bool = False  # the launcher keeps its knowledge of the death to itself
    extras: tuple[str, ...] = ()


def draw(seed: int) -> Fault:
    dice = random.Random(seed)
    ranks, nodes = dice.choice([(3, 1), (3, 3), (4, 1), (4, 2), (4, 4), (6, 2), (6, 3), (8, 2)])
    fault = Fault(
        moment=dice.choice(["spawned", "joining", "joining", "joined", "joined", "joined"]),
        victim=dice.choice([0, dice.randrange(ranks), dice.randrange(ranks)]),
        ranks=ranks,
        nodes=nodes,
        meeting=dice.choice(["table", "root"]),
        count=dice.choice([1, 1000, 70000, 1 << 20]),
        delay=dice.uniform(0, 0.005),
    )
    if fault.moment == "joined":
        extras = tuple(word for word in ("fork", "subgroup") if dice.random() < 0.25)
        return replace(fault, delay=dice.uniform(0, 0.2), freeze=dice.random() < 0.2, extras=extras)
    if fault.moment == "joining" and dice.random() < 0.5:
        straggler = dice.choice([rank for rank in range(1, ranks) if rank != fault.victim])
        # Unaided, a late rank cannot tell a dead rank 0 of a table from one that is later still.
        unaided = fault.meeting == "root" or fault.victim != 0
        return replace(fault, straggler=straggler, unaided=unaided)
    return fault


@dataclass(frozen=True)
class Event:
    pid: int
    time: float
    detail: str


class Job:
    def __init__(self, build: Path, fault: Fault, folder: Path) -> None:
        self.folder = folder
        (folder / "tmp").mkdir()
        settings = {
            "TMPDIR": str(folder / "tmp"),
            "STRAGGLER": str(fault.straggler),
            "UNAIDED": "yes" * fault.unaided,
            "HCCL_EXEC_TIMEOUT": str(EXEC_TIMEOUT if fault.freeze else 1836),
        }
        launch = ["launch", "-n", fault.ranks, "--nodes", fault.nodes, "--grace", PATIENCE, "--"]
        program = [build / "tests/jobs/survivor", fault.meeting, fault.count, 10**9, *fault.extras]
        words = [build / "tutti", *launch, "sh", "-c", WRAPPER, "-", *program]
        with (folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                cwd=folder,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def events(self, name: str) -> dict[int, Event]:
        found = re.findall(rf"^(\d+) (\d+) ([\d.]+) {name} ?(.*)\n", self.log(), re.MULTILINE)
        return {int(rank): Event(int(pid), float(at), text) for rank, pid, at, text in found}

    def wait(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            expect(not self.events("broken"), "a rank found a defect")
            expect(time.monotonic() < deadline, f"a hang before {what}")
            time.sleep(0.001)

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise FaultError(complaint)


def has_called(pid: int, rank: int) -> bool:
    """Whether a rank sleeps with its control connection and its listeners open."""
    try:
        links = [str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir()]
    except FileNotFoundError:
        return False
    asleep = ") S " in Path(f"/proc/{pid}/stat").read_text()
    return asleep and sum(link.startswith("socket:") for link in links) >= (3 if rank else 4)


def strike(job: Job, fault: Fault) -> tuple[int, float]:
    """Returns the victim's process, and when it fell."""
    awaited = set(range(fault.ranks)) if fault.freeze else {fault.victim}
    job.wait(lambda: awaited <= job.events(fault.moment).keys(), "the fault")
    pid = job.events(fault.moment)[fault.victim].pid
    if fault.unaided:
        job.wait(lambda: has_called(pid, fault.victim), "the victim called")
    time.sleep(fault.delay)
    (job.folder / "victim").write_bytes(bytes([fault.victim]))
    fell = time.monotonic()
    os.kill(pid, signal.SIGSTOP if fault.freeze else signal.SIGKILL)
    (job.folder / "fallen").touch()
    return pid, fell


def check_errors(job: Job, fault: Fault, fell: float) -> float:
    """Returns the longest wait for an error, a frozen rank's timeout aside."""
    errors, uninformed = job.events("error"), job.events("uninformed")
    naming = rf"rank {fault.victim} (is lost|was lost|is frozen|\(process \d+\) was killed)"
    longest = 0.0
    for rank in set(range(fault.ranks)) - {fault.victim} - uninformed.keys():
        expect(rank in errors, f"rank {rank} got no error")
        expect(re.search(naming, errors[rank].detail) is not None, f"rank {rank} names another")
        longest = max(longest, errors[rank].time - fell - EXEC_TIMEOUT * fault.freeze)
    expect(longest < LIMIT, f"an error took {longest:.1f} s")
    return longest


def check_leftovers(job: Job) -> None:
    expect(not list((job.folder / "tmp").iterdir()), "files are left")
    expect(not list(Path("/dev/shm").glob("*tutti*")), "shared memory is left")
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.process.pid, 0)
        raise FaultError("processes are left")


def inflict(build: Path, fault: Fault) -> float:
    """Returns the longest wait for an error, or raises FaultError with the job's log."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(build.resolve(), fault, Path(folder))
        try:
            pid, fell = strike(job, fault)
            job.wait(lambda: len(job.events("finished")) == fault.ranks - 1, "the recovery")
            if fault.freeze:
                os.kill(pid, signal.SIGKILL)
            job.wait(lambda: job.process.poll() is not None, "the launcher's end")
            expect(job.process.returncode == 1, "the launcher missed the failure")
            verdict = job.log().splitlines()[-1]
            expect(f"rank {fault.victim} (process {pid})" in verdict, "the launcher names another")
            expect("exited with" not in job.log(), "a survivor failed at its exit")
            check_leftovers(job)
            return check_errors(job, fault, fell)
        except FaultError as error:
            raise FaultError(f"{error}: {fault}\n{job.log()}") from None
        finally:
            job.end()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many faults")
    options = parser.parse_args()
    waits: dict[bool, list[float]] = {False: [], True: []}
    for seed in range(options.first, options.first + options.count):
        fault = draw(seed)
        try:
            waits[fault.freeze].append(inflict(options.build, fault))
        except FaultError as error:
            print(f"seed {seed}: {error}", flush=True)
    n_good = len(waits[False]) + len(waits[True])
    print(f"{n_good} of {options.count} faults were handled")
    for freeze, kind in ((False, "kills; the slowest error came"), (True, "freezes; it came")):
        since = "the timeout" if freeze else "the kill"
        print(f"{len(waits[freeze])} {kind} {max(waits[freeze], default=0):.2f} s after {since}")
    return int(n_good < options.count)


if __name__ == "__main__":
    sys.exit(main())
