"""Messages with a tag other than 0. HCCL matches messages in order, so these go over a communicator
of their own, each after a header with its tag and size, and the receiver sorts them out."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_int64, c_uint8, c_uint32, c_void_p
from typing import TypeVar

import torch

from tutti_torch._lane import Ending, Lane, Mark, call, enter, run_steps
from tutti_torch._tensors import BYTES, Staging, check_dense

Header = c_int64 * 2
HEADER_BYTES = 16
Item = TypeVar("Item")


def _size(tensor: torch.Tensor) -> int:
    return int(tensor.numel() * tensor.element_size())


def senders(comm: c_void_p) -> list[int]:
    """The ranks that wait in a send to this one, whose receive has not started."""
    size = c_uint32()
    call("HcclGetRankSize", comm, byref(size))
    is_sending = (c_uint8 * size.value)()
    call("tutti_job_probe", comm, is_sending)
    return [rank for rank, flag in enumerate(is_sending) if flag]


def send(comm: c_void_p, lane: Lane, tensor: torch.Tensor, peer: int, tag: int) -> Ending:
    staging = Staging()
    data = staging.source(tensor)
    header = Header(tag, _size(data))

    def issue() -> None:
        call("HcclSend", header, HEADER_BYTES, BYTES, peer, comm, lane.stream)
        if _size(data) > 0:
            call("HcclSend", data.data_ptr(), _size(data), BYTES, peer, comm, lane.stream)

    return lane.start(staging.starts, issue, (), (header, data))


def _take(queues: dict[int, deque[Item]], tag: int) -> Item:
    item = queues[tag].popleft()
    if not queues[tag]:
        del queues[tag]
    return item


class Inbox:
    """The tagged messages from one peer."""

    def __init__(self, comm: c_void_p, lane: Lane, peer: int) -> None:
        self._comm, self._lane, self._peer = comm, lane, peer
        self._lock = threading.Lock()
        self._posted: dict[int, deque[tuple[torch.Tensor, Ending]]] = {}
        self._arrived: dict[int, deque[torch.Tensor]] = {}
        self._is_fetching = False

    def receive(self, tensor: torch.Tensor, tag: int) -> Ending:
        check_dense(tensor)
        ending = Ending()
        with self._lock:
            self._posted.setdefault(tag, deque()).append((tensor, ending))
            self._match(tag)
        self._lane.run_aside(lambda: self._serve(self._awaits_message))
        return ending

    def _match(self, tag: int) -> None:
        """With the lock held."""
        if tag not in self._posted or tag not in self._arrived:
            return
        tensor, ending = _take(self._posted, tag)
        message = _take(self._arrived, tag)
        try:
            if _size(message) != _size(tensor):
                raise RuntimeError(
                    f"rank {self._peer} sent {_size(message)} bytes with tag {tag}, "
                    f"where {_size(tensor)} were expected"
                )
            if _size(message) > 0:
                run_steps([lambda: tensor.data.copy_(message.view(tensor.dtype).view_as(tensor))])
        except RuntimeError as error:
            ending.settle(error)
        else:
            ending.settle(None)

    def _read(self, address: object, n_bytes: int) -> None:
        if n_bytes > 0:
            call("HcclRecv", address, n_bytes, BYTES, self._peer, self._comm, self._lane.stream)
            Mark(self._lane, None).wait()

    def _awaits_message(self) -> bool:
        with self._lock:
            return bool(self._posted)

    def holds(self, tag: int) -> bool:
        with self._lock:
            return tag in self._arrived

    def fetch(self) -> None:
        """Takes in the messages that the peer is sending, although no receive is posted."""
        if not self._is_fetching:
            self._is_fetching = True
            self._lane.run_aside(self._serve_waiting)

    def _serve_waiting(self) -> None:
        self._serve(lambda: self._peer in senders(self._comm))
        self._is_fetching = False

    def _serve(self, goes_on: Callable[[], bool]) -> None:
        header = Header()
        try:
            enter()
            while goes_on():
                self._read(header, HEADER_BYTES)
                tag, n_bytes = header
                message = torch.empty(n_bytes, dtype=torch.uint8)
                self._read(message.data_ptr(), n_bytes)
                with self._lock:
                    self._arrived.setdefault(tag, deque()).append(message)
                    self._match(tag)
        except RuntimeError as error:
            with self._lock:
                while self._posted:
                    _take(self._posted, next(iter(self._posted)))[1].settle(error)
