"""Streams, whose calls run in order together with the copies before and after them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from ctypes import byref, c_int, c_void_p
from queue import SimpleQueue

import torch
from hccl import _library

Step = Callable[[], object]

# A callback that waits for its own call would otherwise wait for ever.
_CALLBACK_SECONDS = 1


def call(name: str, *arguments: object) -> None:
    """torch's users expect a RuntimeError where HCCL's get a ValueError."""
    try:
        _library.call(name, *arguments)
    except ValueError as error:
        hint = "; the timeout of the process group sets this limit" * ("timed out" in str(error))
        raise RuntimeError(f"{error}{hint}") from None


def enter() -> None:
    """Every thread that calls the library must have a device."""
    call("aclrtSetDevice", 0)


def run_steps(steps: Sequence[Step]) -> None:
    """Only in inference mode may a thread write tensors that were made in that mode."""
    if steps:
        with torch.inference_mode():
            for step in steps:
                step()


class Ending:
    """The end of a call that another thread sees through."""

    def __init__(self) -> None:
        self._outcome: futures.Future[None] = futures.Future()
        self.source: int | None = None  # of a receive
        self._told = threading.Event()

    def outcome(self) -> futures.Future[None]:
        return self._outcome

    def wait(self) -> None:
        """A future wakes its waiters before it runs its callbacks, such as the profiler's."""
        self._outcome.exception()
        self._told.wait(_CALLBACK_SECONDS)
        self._outcome.result()

    def has_ended(self) -> bool:
        return self._outcome.done()

    def settle(self, error: BaseException | None) -> None:
        if error is None:
            self._outcome.set_result(None)
        else:
            self._outcome.set_exception(error)
        self._told.set()


class Mark(Ending):
    """The end of all that is in a lane's stream. Waiting for it also moves the calls along."""

    def __init__(self, lane: Lane, held: object) -> None:
        super().__init__()
        self._lane, self._held = lane, held
        self._lock = threading.Lock()
        self._event = c_void_p()
        call("aclrtCreateEvent", byref(self._event))
        call("aclrtRecordEvent", self._event, lane.stream)

    def outcome(self) -> futures.Future[None]:
        if not self.has_ended():
            self._lane.run_aside(self.reach)
        return self._outcome

    def wait(self) -> None:
        self.reach()
        super().wait()

    def reach(self) -> None:
        with self._lock:
            if self._event:
                self._end()

    def _end(self) -> None:
        """With the lock held."""
        failure = None
        try:
            call("aclrtSynchronizeEvent", self._event)
        except RuntimeError as error:
            failure = error
        call("aclrtDestroyEvent", self._event)
        self._event, self._held = c_void_p(), None
        self.settle(failure)

    def has_ended(self) -> bool:
        if self._event and self._lock.acquire(blocking=False):
            try:
                self._end_if_reached()
            finally:
                self._lock.release()
        return super().has_ended()

    def _end_if_reached(self) -> None:
        reached = c_int()
        if self._event:
            call("aclrtQueryEventStatus", self._event, byref(reached))
        if reached.value:
            self._end()


class Lane:
    """A call goes straight to the stream if it can. Otherwise the lane's thread sees it through."""

    def __init__(self) -> None:
        self.stream = c_void_p()
        self._lock = threading.RLock()
        self._marks: deque[Mark] = deque()  # which keep their calls' tensors alive
        self._last_staged: Ending | None = None
        self._failure: Exception | None = None  # of a staged call; later ones would pair wrongly
        self._steps: SimpleQueue[Step | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        call("aclrtCreateStream", byref(self.stream))

    def start(
        self, starts: Sequence[Step], issue: Step, finishes: Sequence[Step], held: object
    ) -> Ending:
        """`starts` follow the end of all earlier calls, and `finishes` precede all later ones."""
        with self._lock:
            while self._marks and self._marks[0].has_ended():
                self._marks.popleft()
            if self._last_staged is not None and self._last_staged.has_ended():
                self._last_staged = None

            def begin() -> Mark:
                if self._failure is not None:
                    raise RuntimeError(f"an earlier call has failed: {self._failure}")
                run_steps(starts)
                issue()
                return Mark(self, held)

            if self._last_staged is not None or (starts and self._marks):
                return self._stage(lambda: begin().wait(), finishes)
            mark = begin()
            if finishes:
                return self._stage(mark.wait, finishes)
            self._marks.append(mark)
            return mark

    def start_aside(self, calls: Step) -> Ending:
        """For a step that makes several calls, and waits for them."""
        with self._lock:
            return self._stage(calls, ())

    def is_idle(self) -> bool:
        with self._lock:
            last = self._marks[-1] if self._marks else self._last_staged
            return last is None or last.has_ended()

    def _stage(self, transfer: Step, finishes: Sequence[Step]) -> Ending:
        earlier, self._marks = self._marks, deque()
        self._last_staged = ending = Ending()

        def see_through() -> None:
            try:
                enter()
                for mark in earlier:
                    mark.reach()
                transfer()
                run_steps(finishes)
            except Exception as error:  # It is raised again in whoever waits.
                self._failure = self._failure or error
                ending.settle(error)
            else:
                ending.settle(None)

        self.run_aside(see_through)
        return ending

    def run_aside(self, step: Step) -> None:
        """A daemon, so that a call that nobody joins does not keep the program from exiting."""
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="tutti", daemon=True)
                self._thread.start()
        self._steps.put(step)

    def _serve(self) -> None:
        while (step := self._steps.get()) is not None:
            step()
            del step  # and its tensors

    def flush(self, seconds: float) -> None:
        """Waits for the calls that the library does not know of yet."""
        if self._last_staged is not None:
            futures.wait([self._last_staged.outcome()], seconds)

    def close(self) -> None:
        """Follows the destruction of the communicator, which fails what still runs."""
        self._steps.put(None)
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()
        call("aclrtDestroyStream", self.stream)
