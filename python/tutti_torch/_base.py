"""What torch asks of a process group beside its calls, and the way from a call to its stream."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections import deque
from contextlib import suppress
from datetime import timedelta
from functools import partial

import torch
import torch.distributed as dist

from tutti_torch import _job
from tutti_torch._gpu import Gpu
from tutti_torch._gpu_queue import GpuCall, GpuWork
from tutti_torch._lane import Ending, Lane, call, enter
from tutti_torch._tensors import Staging
from tutti_torch._work import Tensors, TuttiWork

_LAST_CALLS_SECONDS = 0.6  # as HcclCommDestroy gives those that it knows of
_MAX_UNCLAIMED = 16

# The profiler's names for the calls, which are those of the other back-ends.
_TITLES = {
    "HcclAllReduce": "all_reduce",
    "HcclReduce": "reduce",
    "HcclReduceScatter": "reduce_scatter",
    "HcclBroadcast": "broadcast",
    "HcclScatter": "scatter",
    "HcclAllGather": "all_gather",
    "HcclAllGatherV": "all_gather",
    "HcclAlltoAll": "all_to_all",
    "HcclAlltoAllV": "all_to_all",
    "HcclBarrier": "barrier",
    "HcclSend": "send",
    "HcclRecv": "recv",
}

AnyWork = TuttiWork | GpuWork


class GroupBase(dist.ProcessGroup):  # type: ignore[misc]
    """A group in Python has no back-end in C++ behind it, so it answers for one too."""

    supports_coalescing = supports_splitting = _supports_time_estimate = False

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store, self._rank, self._size = store, rank, size
        self._name = self._description = ""
        self._comm, self._tagged_comm = _job.join(store, rank, size, timeout)
        self._gpu = Gpu(store, rank, size, timeout)
        # Sends and receives must not wait behind each other, or behind collectives.
        self._lanes: dict[object, Lane] = {None: Lane()}
        self._unclaimed: deque[AnyWork] = deque(maxlen=_MAX_UNCLAIMED)
        self._lock = threading.Lock()
        _open_groups.add(self)

    def getBackendName(self) -> str:  # noqa: N802 (torch's name)
        return "tutti"

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupName(self) -> str:  # noqa: N802
        return self._name

    def setGroupDesc(self, description: str) -> None:  # noqa: N802
        self._description = description

    def getGroupDesc(self) -> str:  # noqa: N802
        return self._description

    def get_group_store(self) -> dist.Store:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        """Empty while torch sets the group up, or it would attach hooks that need C++."""
        if self not in dist.distributed_c10d._world.pg_map:
            return []
        return [torch.device(kind) for kind in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]]

    def _get_backend(self, device: torch.device) -> GroupBase:
        return self

    get_backend = _get_backend

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    def abort(self) -> None:
        self.shutdown()

    def shutdown(self) -> None:
        if self._lanes:
            enter()
            lanes, self._lanes = self._lanes, {}
            for lane in lanes.values():
                lane.flush(_LAST_CALLS_SECONDS)
            for comm in (self._tagged_comm, self._comm):
                call("HcclCommDestroy", comm)
                comm.value = None  # for the calls that lanes have yet to make
            for lane in lanes.values():
                lane.close()
            self._gpu.close(_LAST_CALLS_SECONDS)

    def __del__(self) -> None:
        with suppress(RuntimeError, AttributeError):
            self.shutdown()

    def _check_open(self) -> None:
        if not self._lanes:
            raise RuntimeError("this process group has been destroyed")

    def _lane(self, way: object) -> Lane:
        self._check_open()
        enter()
        return self._lanes.get(way) or self._lanes.setdefault(way, Lane())

    def _work(self, ending: Ending | GpuCall, results: Tensors, title: str = "") -> AnyWork:
        """Older torch forgets a work's Python half unless Python holds it until C++ waits."""
        work = (
            GpuWork(ending, results) if isinstance(ending, GpuCall) else TuttiWork(ending, results)
        )
        if title and torch.autograd._profiler_enabled():
            _profile(title, ending, results)
        with self._lock:
            while self._unclaimed and self._unclaimed[0].is_claimed:
                self._unclaimed.popleft()
            self._unclaimed.append(work)
        return work

    def _issue(
        self, staging: Staging, name: str, *arguments: object, way: object = None
    ) -> Ending | GpuCall:
        if staging.held and staging.held[0].is_cuda:
            self._check_open()
            return self._gpu.start(staging, name, *arguments)
        lane = self._lane(way)
        issue = partial(call, name, *arguments, self._comm, lane.stream)
        return lane.start(staging.starts, issue, staging.finishes, staging.held)

    def _start(
        self, staging: Staging, results: Tensors, name: str, *arguments: object, way: object = None
    ) -> AnyWork:
        return self._work(self._issue(staging, name, *arguments, way=way), results, _TITLES[name])


def _profile(title: str, ending: Ending | GpuCall, results: Tensors) -> None:
    """The event lasts until the call has ended, or on a GPU until it is queued."""
    event = torch.autograd._record_function_with_args_enter(f"tutti:{title}", *results)
    if torch.__version__ < "2":  # It drops an event that another thread ends.
        torch.autograd._record_function_with_args_exit(event)
        return
    end = ending.queued if isinstance(ending, GpuCall) else ending.outcome()
    end.add_done_callback(lambda _: torch.autograd._record_function_with_args_exit(event))


_open_groups: weakref.WeakSet[GroupBase] = weakref.WeakSet()


@atexit.register
def _leave() -> None:
    """A rank that just exits would look lost to peers that are still in their last call."""
    for group in list(_open_groups):
        with suppress(RuntimeError):
            group.shutdown()
