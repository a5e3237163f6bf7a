"""A group's communicators on its GPU, each made at its first call: one for the collectives, and one
for each direction to each peer. A send then never waits behind a receive, although torch does not
tell a back-end in Python which of them belong to one batch."""

from __future__ import annotations

import threading
import time
from ctypes import byref, c_int, c_void_p, pointer
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from tutti_torch._gpu_library import Id, Join, call, translate
from tutti_torch._gpu_queue import GpuCall, GpuQueue
from tutti_torch._tensors import Staging

_STORE_POLL_SECONDS = 0.005


def _share_id(store: dist.Store, key: str, join: Join) -> None:
    """A blocking get() would keep this process's other threads from the store."""
    if join.first_rank == 0:
        call("unique_id", byref(join.id))
        store.set(key, bytes(join.id).hex())
        store.add(f"{key}/set", 1)
        return
    deadline = time.monotonic() + join.timeout
    while store.add(f"{key}/set", 0) == 0:
        if time.monotonic() > deadline:
            raise RuntimeError(f"a peer has made no such call on its GPU within {join.timeout:g} s")
        time.sleep(_STORE_POLL_SECONDS)
    join.id = Id(*bytes.fromhex(store.get(key).decode()))


def _connect(store: dist.Store, key: str, join: Join) -> c_void_p:
    comms = c_void_p()
    _share_id(store, key, join)
    call("comms_join", byref(join), byref(comms))
    return comms


class Gpu:
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        self._store, self._rank, self._size = store, rank, size
        self._seconds = timeout.total_seconds()
        # A store may outlive a job, so each use of it gets keys of its own.
        self._prefix = f"tutti/gpu/{store.add(f'tutti/gpu-uses/{rank}', 1)}"
        is_subgroup = dist.is_initialized()
        self._job = (dist.get_world_size(), dist.get_rank()) if is_subgroup else (size, rank)
        self._device: torch.device | None = None
        self._queues: dict[tuple[int, int] | None, GpuQueue] = {}
        self._lock = threading.Lock()

    def _new_queue(self, device: torch.device, pair: tuple[int, int] | None) -> GpuQueue:
        join = Join(devices=pointer(c_int(device.index)), n_devices=1, timeout=self._seconds)
        if pair is None:
            join.n_ranks, join.first_rank = self._size, self._rank
            join.job_size, join.first_job_rank = self._job
        else:
            join.n_ranks, join.first_rank, join.ignores_plan = 2, pair.index(self._rank), True
        connect = partial(_connect, self._store, f"{self._prefix}/{pair}", join)
        return GpuQueue(device, join.first_rank, connect, self._seconds)

    def _queue(self, device: torch.device, pair: tuple[int, int] | None) -> GpuQueue:
        with self._lock:
            self._device = self._device or device
            if device != self._device:
                raise RuntimeError(f"this group uses {self._device}, and so cannot use {device}")
            if pair not in self._queues:
                self._queues[pair] = self._new_queue(device, pair)
            return self._queues[pair]

    def start(self, staging: Staging, name: str, *arguments: Any) -> GpuCall:
        """Takes a call of libhccl, without its communicator and stream."""
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("tutti's back-end cannot be captured in a CUDA graph")
        pair = None
        if name in ("HcclSend", "HcclRecv"):
            peer, is_sent = arguments[-1], name == "HcclSend"
            if peer == self._rank or not 0 <= peer < self._size:
                raise RuntimeError(f"{peer} is not another of the group's {self._size} ranks")
            pair = (self._rank, peer) if is_sent else (peer, self._rank)
            arguments = (*arguments[:-1], int(is_sent))
        queue = self._queue(staging.device, pair)
        return queue.start(staging, translate(name, *arguments), may_block=pair is None)

    def drain(self) -> None:
        if None in self._queues:
            self._queues[None].drain()

    def close(self, seconds: float) -> None:
        queues, self._queues = self._queues, {}
        # In one order on all ranks, since a communicator's two ends may wait for each other.
        for pair in sorted(queues, key=lambda pair: pair or ()):
            queues[pair].close(seconds)
