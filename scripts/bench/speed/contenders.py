"""How each contender is built and started."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speed import peers
from speed.peers import Peer, output_of
from speed.results import CROWDED, HCCL, RUN, SHM, Suite, Times

ROOT = Path(__file__).resolve().parents[3]

# The least that the ranks must write in all, in buffers of the size: (sums, copies).
LEAST_WORK = {
    "allreduce": (1, 1),
    "reduce": (1, 0),
    "allgather": (0, 2),
    "reducescatter": (1, 0),
    "broadcast": (0, 1),
    "alltoall": (0, 2),
}


class Programs(NamedTuple):
    tutti: str
    hccl: str
    limit: str
    peers: list[Peer]


def keep_to_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def rows_of(command: Sequence[str]) -> list[dict[str, str]]:
    return list(csv.DictReader(output_of(command).splitlines()))


class Contender(NamedTuple):
    name: str
    command: tuple[str, ...]

    def measure(self) -> Times:
        return [float(row["time_us"]) for row in rows_of(self.command)]


def build(folder: Path, prefixes: list[Path]) -> Programs:
    output_of(["cmake", "--build", str(folder), "--target", "tutti", "speed_hccl", "speed_limit"])
    own = folder / "scripts/bench/speed"
    return Programs(
        str(folder / "tutti"),
        str(own / "speed_hccl"),
        str(own / "speed_limit"),
        peers.find(prefixes, own),
    )


def through_hccl(programs: Programs, op: str, sizes: str) -> Contender:
    return Contender(HCCL, (programs.tutti, "launch", "-n", "2", "--", programs.hccl, op, sizes))


def of_suite(programs: Programs, suite: Suite, op: str, sizes: list[int]) -> list[Contender]:
    listed = ",".join(map(str, sizes))
    run = [programs.tutti, "run", "--ranks", str(suite.ranks), "--transport", suite.transport]
    contenders = [Contender(RUN, (*run, "--op", op, "--bytes", listed, "--format", "csv"))]
    if suite == SHM:
        contenders.append(through_hccl(programs, op, listed))
    return contenders + [
        Contender(peer.name, (*command, op, listed))
        for peer in programs.peers
        for command in peers.commands(peer, suite)
    ]


def memory_limit(programs: Programs, suite: Suite, op: str, sizes: list[int]) -> Times:
    """The time in which two cores, each with its own memory, could share the least work."""
    rows = rows_of([programs.limit, *(str(size // 2) for size in sizes)])
    adding, copying = (
        [float(row["time_us"]) for row in rows if row["op"] == kind] for kind in ("add", "copy")
    )
    sums, copies = LEAST_WORK[op]
    if suite == CROWDED:  # Reading 8 inputs and writing 8 outputs is the traffic of 8 copies.
        sums, copies = 0, suite.ranks
    return [sums * add + copies * copy for add, copy in zip(adding, copying)]
