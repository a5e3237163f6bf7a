"""Calls in flight. The library moves them along by itself; waiting only speeds that up."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_void_p
from datetime import timedelta

import torch
from hccl import _library
from torch._C._distributed_c10d import Work

Finish = Callable[[], object]


def call(name: str, *arguments: object) -> None:
    """torch's users expect a RuntimeError where HCCL's get a ValueError."""
    try:
        _library.call(name, *arguments)
    except ValueError as error:
        raise RuntimeError(str(error)) from None


class Lane:
    """A stream, whose calls run in order. It keeps their tensors alive until they have ended."""

    def __init__(self) -> None:
        self.stream = c_void_p()
        self._running: deque[TuttiWork] = deque()
        self._waiter = ThreadPoolExecutor(1, "tutti")
        call("aclrtCreateStream", byref(self.stream))

    def mark(
        self, results: list[torch.Tensor], held: object, finishes: Sequence[Finish]
    ) -> TuttiWork:
        """Returns work that ends with all that has been started so far."""
        while self._running and self._running[0].is_completed():
            self._running.popleft()
        work = TuttiWork(self, results, held, finishes)
        self._running.append(work)
        return work

    def wait_aside(self, wait: Finish) -> None:
        self._waiter.submit(wait)

    def close(self) -> None:
        self._waiter.shutdown(wait=False)
        call("aclrtDestroyStream", self.stream)


class TuttiWork(Work):  # type: ignore[misc]
    def __init__(
        self, lane: Lane, results: list[torch.Tensor], held: object, finishes: Sequence[Finish]
    ) -> None:
        super().__init__()
        self._lane = lane
        self._results = results
        self._held = held
        self._finishes = finishes
        self._lock = threading.Lock()
        self._error: RuntimeError | None = None
        self._future: torch.futures.Future[list[torch.Tensor]] | None = None
        self._event = c_void_p()
        call("aclrtCreateEvent", byref(self._event))
        call("aclrtRecordEvent", self._event, lane.stream)

    def _end(self) -> None:
        """With the lock held."""
        try:
            call("aclrtSynchronizeEvent", self._event)
            for finish in self._finishes:
                finish()
        except RuntimeError as error:
            self._error = error
        call("aclrtDestroyEvent", self._event)
        self._event, self._held, self._finishes = c_void_p(), None, ()

    def wait(self, timeout: timedelta | None = None) -> bool:
        """The timeout that counts is the process group's."""
        with self._lock:
            if self._event:
                self._end()
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        if self._event and self._lock.acquire(blocking=False):
            try:
                self._end_if_reached()
            finally:
                self._lock.release()
        return not self._event

    def _end_if_reached(self) -> None:
        reached = c_int()
        if self._event:
            call("aclrtQueryEventStatus", self._event, byref(reached))
        if reached.value:
            self._end()

    def is_success(self) -> bool:
        return self.is_completed() and self._error is None

    def result(self) -> list[torch.Tensor]:
        return self._results

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        if self._future is None:
            self._future = future = torch.futures.Future()
            self._lane.wait_aside(lambda: self._complete(future))
        return self._future

    def _complete(self, future: torch.futures.Future[list[torch.Tensor]]) -> None:
        try:
            self.wait()
        except RuntimeError as error:
            future.set_exception(error)
        else:
            future.set_result(self._results)
