"""A group's sends and receives."""

from __future__ import annotations

import threading
from datetime import timedelta
from typing import cast

import torch
import torch.distributed as dist

from tutti_torch import _tags
from tutti_torch._any_source import AnySource
from tutti_torch._base import AnyWork, GroupBase
from tutti_torch._gpu_queue import GpuCall
from tutti_torch._lane import Ending
from tutti_torch._tensors import Staging, check_dense, extent, only
from tutti_torch._work import Tensors


def _is_tagged(tensor: torch.Tensor, tag: int) -> bool:
    if tag != 0 and tensor.is_cuda:
        raise RuntimeError("messages between GPUs are matched in order, and cannot have a tag")
    return tag != 0


class GroupWithMessages(GroupBase):
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(store, rank, size, timeout)
        self._inboxes: dict[int, _tags.Inbox] = {}
        self._any_source = AnySource(timeout.total_seconds())
        self._matching = threading.RLock()  # keeps a message for the receive that has seen it
        self._last_source = -1

    def send(self, tensors: Tensors, dst: int, tag: int = 0) -> AnyWork:
        if _is_tagged(only(tensors), tag):
            lane = self._lane(("tagged to", dst))
            ending = _tags.send(self._tagged_comm, lane, tensors[0], dst, tag)
            return self._work(ending, tensors, "send")
        staging = Staging()
        data = staging.source(tensors[0])
        what = (data.data_ptr(), *extent(data), dst)
        return self._start(staging, tensors, "HcclSend", *what, way=("to", dst))

    def recv(self, tensors: Tensors, src: int, tag: int = 0) -> AnyWork:
        return self._work(self._receive(only(tensors), src, tag), tensors, "recv")

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> AnyWork:
        check_dense(only(tensors))
        if tensors[0].is_cuda:
            raise RuntimeError("a GPU cannot receive from any rank; give src")
        ending = self._any_source.receive(self._lane("any"), self._claim, tensors[0], tag)
        return self._work(ending, tensors, "recvAnySource")

    recvAnysource = recv_anysource  # noqa: N815 (its name for calls from C++)

    def _inbox(self, src: int) -> _tags.Inbox:
        lane = self._lane(("tagged from", src))
        return self._inboxes.setdefault(src, _tags.Inbox(self._tagged_comm, lane, src))

    def _receive(self, tensor: torch.Tensor, src: int, tag: int) -> Ending | GpuCall:
        ending: Ending | GpuCall
        with self._matching:
            if _is_tagged(tensor, tag):
                ending = self._inbox(src).receive(tensor, tag)
            else:
                staging = Staging()
                data = staging.target(tensor)
                what = (data.data_ptr(), *extent(data), src)
                ending = self._issue(staging, "HcclRecv", *what, way=("from", src))
        if isinstance(ending, Ending):
            ending.source = src
        return ending

    def _sources(self, tag: int) -> list[int]:
        """The ranks that have sent a message with this tag, which no receive is going to take."""
        self._check_open()
        if tag == 0:
            lanes = list(self._lanes.items())
            busy = {way for way, lane in lanes if not lane.is_idle()}
            return [src for src in _tags.senders(self._comm) if ("from", src) not in busy]
        sources = [src for src, inbox in self._inboxes.items() if inbox.holds(tag)]
        for src in () if sources else _tags.senders(self._tagged_comm):
            self._inbox(src).fetch()
        return sources

    def _claim(self, tensor: torch.Tensor, tag: int) -> Ending | None:
        with self._matching:
            if not (sources := self._sources(tag)):
                return None
            # In turn, so that no sender starves.
            self._last_source = min(sources, key=lambda src: (src <= self._last_source, src))
            return cast(Ending, self._receive(tensor, self._last_source, tag))
