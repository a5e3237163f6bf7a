"""The nodes of this process's rank, and the streams and events that order them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tutti_record._trace import COMPUTATION, METADATA, Attributes, Node, RecordError, Trace

_MAX_NODES = 3_000_000
_OWN_FOLDERS = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
_PLUMBING = ("tutti_record", "torch._compile", "torch._dynamo", "torch._ops", "torch._tensor")

trace = Trace()
_lock = threading.Lock()


class Gpu:
    """What the script has made of its GPU."""

    device = torch.device("cuda", 0)
    is_used = False  # or else the script was written for CPUs, and its model counts as on the GPU
    allocated = 0
    has_begun_steps = False


def script_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_OWN_FOLDERS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def is_torchs_doing() -> bool:
    """Whether the innermost Python code above the recorder and torch's dispatch is torch's own."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(_OWN_FOLDERS)


def warn(text: str) -> None:
    if text not in trace.warnings:
        trace.warnings.append(text)


def _append(node: Node) -> int:
    with _lock:
        if len(trace.nodes) == _MAX_NODES:
            raise RecordError(f"a rank has more than the limit of {_MAX_NODES:,} operators")
        trace.nodes.append(node)
        return len(trace.nodes)


def block_host(needs: tuple[int, ...]) -> None:
    if needs:
        _append(Node(COMPUTATION, "synchronize", needs, {"is_cpu_op": 1}))


class Event:
    def __init__(self, *_: object, **__: object) -> None:
        self.tail: tuple[int, ...] = ()

    def record(self, stream: Stream | None = None) -> None:
        self.tail = (stream or current_stream()).tail

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current_stream()).wait_event(self)

    def synchronize(self) -> None:
        block_host(self.tail)

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: Event) -> float:
        return 1.0


class Stream(Event):
    """Its tail is what its next node waits for."""

    cuda_stream = stream_id = device_index = device_type = priority = 0

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()
        self._outer: list[Stream] = []
        _streams.append(self)

    @property
    def device(self) -> torch.device:
        return Gpu.device

    def is_capturing(self) -> bool:
        return False

    def add(self, kind: int, name: str, attributes: Attributes) -> int:
        self.tail = (_append(Node(kind, name, self.tail, attributes)),)
        return self.tail[0]

    def follow(self, nodes: tuple[int, ...]) -> None:
        self.tail = tuple({*self.tail, *nodes})

    def wait_event(self, event: Event) -> None:
        self.follow(event.tail)

    wait_stream = wait_event

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def __enter__(self) -> Stream:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(self._outer.pop())


_streams: list[Stream] = []
default_stream = Stream()
# A future's callbacks run here. C++ waits for those unseen, so their results carry the order.
callback_stream = Stream()
_thread = threading.local()


def current_stream(device: object = None) -> Stream:
    return getattr(_thread, "stream", default_stream)


def set_stream(stream: Stream) -> None:
    _thread.stream = stream


@contextmanager
def on_stream(stream: Any) -> Iterator[None]:
    with stream or current_stream():
        yield


def synchronize(device: object = None) -> None:
    block_host(tuple({node for stream in _streams for node in stream.tail}))


def mark_step() -> None:
    """Mark 0 is the start of the first step, and each further one is the end of a step."""
    number = len(trace.step_ends) + Gpu.has_begun_steps
    identity = current_stream().add(METADATA, "step", {"tutti_step": number})
    if Gpu.has_begun_steps:
        trace.step_ends.append(identity)
    Gpu.has_begun_steps = True
