"""A communicator with a side stream of its own. As in ProcessGroupNCCL, a call follows what the
current stream holds, and waiting for it makes the current stream follow the call."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from ctypes import c_void_p
from datetime import timedelta
from functools import partial

import torch
from torch._C._distributed_c10d import Work

from tutti_torch._gpu_library import Rank, call
from tutti_torch._lane import run_steps
from tutti_torch._tensors import Staging
from tutti_torch._work import Tensors

_POLL_SECONDS = 0.0005
_WATCH_SECONDS = 0.1


class GpuCall:
    def __init__(self, queue: GpuQueue) -> None:
        self.queue = queue
        self.queued: futures.Future[torch.cuda.Event] = futures.Future()  # gives its end
        self.began = time.monotonic()
        self.failure: Exception | None = None  # once it was queued
        self.is_awaited = False

    def has_ended(self) -> bool:
        if self.failure is not None or not self.queued.done():
            return self.failure is not None
        return self.queued.exception() is not None or bool(self.queued.result().query())

    def block(self, seconds: float = float("inf")) -> bool:
        """The queue's watchdog ends every call within the group's timeout."""
        deadline = time.monotonic() + seconds
        while not self.has_ended() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return self.has_ended()

    def end_event(self) -> torch.cuda.Event:
        self.is_awaited = True
        event = self.queued.result()
        if self.failure is not None:
            raise RuntimeError(str(self.failure))
        return event


class GpuWork(Work):  # type: ignore[misc]
    def __init__(self, gpu_call: GpuCall, results: Tensors) -> None:
        super().__init__()
        self.call = gpu_call
        self._results = results
        self._future: torch.futures.Future[Tensors] | None = None
        self.is_claimed = False

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Only with a timeout does the host wait for the GPU."""
        seconds = timeout.total_seconds() if timeout is not None else 0
        if seconds > 0 and not self.call.block(seconds):
            raise RuntimeError(f"the wait timed out after {seconds:g} s, and the call goes on")
        self.is_claimed = True
        torch.cuda.current_stream(self.call.queue.device).wait_event(self.call.end_event())
        return True

    def is_completed(self) -> bool:
        return self.call.has_ended()

    def is_success(self) -> bool:
        return self.is_completed() and not (self.call.failure or self.call.queued.exception())

    def result(self) -> Tensors:
        return self._results

    def get_future(self) -> torch.futures.Future[Tensors]:
        """Done once the call is queued: torch orders its users after the stream that set it."""
        if self._future is None:
            gpu_call, results = self.call, self._results
            queued: torch.futures.Future[Tensors]
            queued = torch.futures.Future(devices=[gpu_call.queue.device])

            def complete(_: object) -> None:
                with torch.cuda.stream(gpu_call.queue.stream):
                    queued.set_result(results)

            # C++ takes the argument of set_exception() for a value, but not what a callback raises.
            def conclude(_: object) -> Tensors:
                gpu_call.end_event()
                return results

            self._future = queued.then(conclude)
            self.is_claimed = True
            gpu_call.queued.add_done_callback(complete)
        return self._future


class GpuQueue:
    def __init__(
        self, device: torch.device, rank: int, connect: Callable[[], c_void_p], seconds: float
    ) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        self._end = Rank(None, rank, self.stream.cuda_stream)
        self._connect, self._seconds = connect, seconds
        self._failure: Exception | None = None  # later calls would pair wrongly
        self._last: GpuCall | None = None
        self._order = threading.RLock()  # held while a call is started
        self._lock = threading.RLock()  # guards the rest, and the end of the communicator
        self._pending: deque[GpuCall] = deque()
        self._closed = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, name="tutti-watchdog", daemon=True)
        self._watchdog.start()

    def start(self, staging: Staging, issue: Callable[[Rank], None], may_block: bool) -> GpuCall:
        """The library blocks until the peers make their first call too. Unless the caller may, a
        thread does that, and the calls that are started meanwhile follow it."""
        with self._order:
            self.raise_failure()
            before, self._last = self._last, GpuCall(self)
            ready = torch.cuda.current_stream(self.device).record_event()
            run = partial(self._run, self._last, before, ready, staging, issue)
            with self._lock:
                self._pending.append(self._last)
            if may_block or (before is not None and before.queued.done()):
                run()
                self._last.queued.result()
            else:
                threading.Thread(target=run, name="tutti", daemon=True).start()
            return self._last

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise RuntimeError(f"an earlier call on {self.device} has failed: {self._failure}")

    def _run(
        self,
        gpu_call: GpuCall,
        before: GpuCall | None,
        ready: torch.cuda.Event,
        staging: Staging,
        issue: Callable[[Rank], None],
    ) -> None:
        try:
            if before is not None:
                futures.wait([before.queued])
            self.raise_failure()
            if not self._end.comms:
                self._end.comms = self._connect()
                self.raise_failure()
            with torch.cuda.stream(self.stream):
                self.stream.wait_event(ready)
                for tensor in staging.held:
                    tensor.record_stream(self.stream)
                run_steps(staging.starts)
                issue(self._end)
                run_steps(staging.finishes)
                ended = self.stream.record_event()
        except Exception as error:  # It is raised again in whoever waits.
            self._failure = self._failure or error
            gpu_call.queued.set_exception(self._failure)
        else:
            gpu_call.queued.set_result(ended)

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            with self._lock:
                try:
                    self._examine()
                except RuntimeError as error:
                    self._abort(error)
                    return

    def _examine(self) -> None:
        """A call also ends when it fails, so the library is asked before any is dropped."""
        n_ended = 0
        while n_ended < len(self._pending) and self._pending[n_ended].has_ended():
            n_ended += 1
        if self._pending and self._end.comms:
            call("check", self._end)
        for _ in range(n_ended):
            self._pending.popleft()
        if self._pending and time.monotonic() - self._pending[0].began > self._seconds:
            raise RuntimeError(f"a call timed out after {self._seconds:g} s")

    def _abort(self, error: Exception) -> None:
        self._failure = self._failure or error
        while self._pending:
            self._pending.popleft().failure = self._failure
        if self._end.comms:
            with suppress(RuntimeError):
                call("comms_abort", self._end.comms)

    def drain(self) -> None:
        """Blocks until all calls have ended, and raises if one has failed."""
        if self._last is not None:
            self._last.block()
        if self._failure is None and self._end.comms:
            call("check", self._end)
        self.raise_failure()

    def close(self, seconds: float) -> None:
        """A call that the program has waited for counts as done, and so must end. Others get
        `seconds`."""
        with self._lock:
            awaited = [gpu_call for gpu_call in self._pending if gpu_call.is_awaited]
        for gpu_call in awaited:
            gpu_call.block()
        has_ended = self._last is None or self._last.block(seconds)
        self._closed.set()
        with self._lock:
            if not has_ended:
                self._abort(RuntimeError("the process group was destroyed"))
            self._pending.clear()
            if self._end.comms and (self._last is None or self._last.queued.done()):
                call("comms_destroy", self._end.comms, self._failure is not None)
                self._end.comms = None
