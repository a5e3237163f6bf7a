"""A call in flight, as torch sees it."""

from __future__ import annotations

from concurrent import futures
from datetime import timedelta

import torch
from torch._C._distributed_c10d import Work

from tutti_torch._lane import Ending

Tensors = list[torch.Tensor]

# A future's callbacks may wait for further futures, so each needs a thread. Idle ones are reused.
_callback_threads = futures.ThreadPoolExecutor(1024, "tutti-callback")


class TuttiWork(Work):  # type: ignore[misc]
    def __init__(self, ending: Ending, results: Tensors) -> None:
        super().__init__()
        self._ending = ending
        self._results = results
        self._future: torch.futures.Future[Tensors] | None = None
        self.is_claimed = False

    def wait(self, timeout: timedelta | None = None) -> bool:
        """After a timeout the call goes on, and can be waited for again. Zero is no timeout."""
        seconds = timeout.total_seconds() if timeout is not None else 0
        if seconds > 0 and not futures.wait([self._ending.outcome()], seconds).done:
            raise RuntimeError(f"the wait timed out after {seconds:g} s, and the call goes on")
        self.is_claimed = True
        self._ending.wait()
        return True

    def is_completed(self) -> bool:
        return self._ending.has_ended()

    def is_success(self) -> bool:
        return self.is_completed() and self._ending.outcome().exception() is None

    def exception(self) -> BaseException | None:
        return self._ending.outcome().exception() if self.is_completed() else None

    def source_rank(self) -> int:
        if self._ending.source is None:
            raise RuntimeError("only a receive that has met its send has a source")
        return self._ending.source

    _source_rank = source_rank

    def result(self) -> Tensors:
        return self._results

    def get_future(self) -> torch.futures.Future[Tensors]:
        if self._future is None:
            ending, results = self._ending, self._results
            ended: torch.futures.Future[None] = torch.futures.Future()

            # C++ takes the argument of set_exception() for a value, but not what a callback raises.
            def conclude(_: object) -> Tensors:
                ending.wait()
                return results

            self._future = ended.then(conclude)
            self.is_claimed = True
            ending.outcome().add_done_callback(lambda _: _complete(ended))
        return self._future


def _complete(future: torch.futures.Future[None]) -> None:
    try:
        _callback_threads.submit(future.set_result, None)
    except RuntimeError:  # Python is exiting, and starts no more threads.
        future.set_result(None)
