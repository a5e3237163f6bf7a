"""What is measured, and what it must show."""

import statistics
from typing import NamedTuple, Optional

Times = list[float]  # microseconds, by size

SIZES = [8, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]
OPERATORS = ["allreduce", "reduce", "allgather", "reducescatter", "broadcast", "alltoall"]
RUN, HCCL = "tutti run", "libhccl"


class Suite(NamedTuple):
    title: str
    ranks: int
    transport: str
    operators: list[str]


SHM = Suite("2 ranks, shared memory", 2, "shm", OPERATORS)
TCP = Suite("2 ranks, TCP on loopback", 2, "tcp", ["allreduce"])
CROWDED = Suite("8 ranks on 2 cores", 8, "shm", ["allreduce"])
SUITES = {"shm": SHM, "tcp": TCP, "crowded": CROWDED}


class Comparison(NamedTuple):
    suite: Suite
    op: str
    way: str  # RUN or HCCL
    sizes: list[int]
    times: Times
    peers: dict[str, Times]
    limit: Times

    def ratios(self) -> list[float]:
        return [min(peers) / own for own, *peers in zip(self.times, *self.peers.values())]

    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios())

    def target(self) -> float:
        if self.suite != SHM:
            return 1.1 if self.suite == TCP else 1.5
        if self.op != "allreduce":
            return 1.2
        return 1.8 if self.way == HCCL else 1.5

    def verdict(self) -> Optional[str]:
        """The targets are means over SIZES, so other sizes have no verdict."""
        if self.sizes != SIZES:
            return None
        floor = 1 if self.op == "allreduce" else 0
        return "met" if self.mean() >= self.target() and min(self.ratios()) >= floor else "missed"
