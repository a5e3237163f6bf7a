"""A barrier that names the ranks that are late. It goes through the store, so it also works while
the group's calls are stuck."""

from __future__ import annotations

import time

import torch.distributed as dist

_POLL_SECONDS = 0.002


class Monitor:
    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        self._store, self._rank, self._size = store, rank, size
        # A store may outlive a job, so each use of it gets keys of its own.
        self._prefix = f"tutti/barriers/{store.add(f'tutti/barrier-uses/{rank}', 1)}"
        self._n_barriers = 0

    def _late(self, ranks: range, seconds: float) -> list[int]:
        deadline, late = time.monotonic() + seconds, list(ranks)
        while True:
            late = [rank for rank in late if self._count(rank) < self._n_barriers]
            if not late or time.monotonic() >= deadline:
                return late
            time.sleep(_POLL_SECONDS)

    def _count(self, rank: int, step: int = 0) -> int:
        return int(self._store.add(f"{self._prefix}/{rank}", step))

    def barrier(self, seconds: float, names_all: bool) -> None:
        """Rank 0 waits for the others, and counts itself in last."""
        self._n_barriers += 1
        within = f"in {seconds * 1000:.0f} ms"
        if self._rank > 0:
            self._count(self._rank, 1)
            if self._late(range(1), seconds):
                raise RuntimeError(
                    f"Rank {self._rank} successfully reached monitoredBarrier, but rank 0 did not "
                    f"release it {within}; rank 0 names the ranks that are late"
                )
        elif late := self._late(range(1, self._size), seconds):
            who = f"Ranks {', '.join(map(str, late))}" if names_all else f"Rank {late[0]}"
            cause = f"{who} failed to pass monitoredBarrier {within}"
            raise RuntimeError(f"Rank 0 timed out in monitoredBarrier: {cause}")
        else:
            self._count(0, self._n_barriers - self._count(0))
