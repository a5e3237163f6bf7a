"""The process's communicators by name. The world is joined on first use, and left at exit."""

from __future__ import annotations

import atexit
import functools
import hashlib
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int32, c_uint32, c_void_p
from typing import ParamSpec, TypeVar

from hccl._checks import MAX_NAME_BYTES, check_name
from hccl._fusion import Strategy
from hccl._library import Config, call

WORLD = "hccl_world_group"

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _ask(name: str, *arguments: object) -> int:
    answer = c_uint32()
    call(name, *arguments, byref(answer))
    return answer.value


class Group:
    """Each has a stream of its own, so that threads may use different groups at once."""

    def __init__(self, comm: c_void_p, members: list[int]) -> None:
        self.comm = comm
        self.members = members
        self.size = len(members)
        self.rank = _ask("HcclGetRankId", comm)
        local_rank = c_uint32()
        self.local_size = _ask("tutti_job_local_rank", comm, byref(local_rank))
        self.local_rank = local_rank.value
        self.strategy = Strategy()
        self._lock = threading.Lock()
        self._stream = c_void_p()
        call("aclrtCreateStream", byref(self._stream))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Waits at its end for all that was started in it, even after an error."""
        with self._lock:
            try:
                yield
            finally:
                call("aclrtSynchronizeStream", self._stream)

    def start(self, operator: str, *arguments: object) -> None:
        call(operator, *arguments, self.comm, self._stream)

    def run(self, operator: str, *arguments: object) -> None:
        with self.batch():
            self.start(operator, *arguments)

    def destroy(self) -> None:
        call("HcclCommDestroy", self.comm)
        call("aclrtDestroyStream", self._stream)


class _Job:
    def __init__(self) -> None:
        comm = c_void_p()
        call("tutti_job_join", byref(comm))
        self.device = c_int32()
        call("aclrtGetDevice", byref(self.device))
        self.process = os.getpid()
        self.groups = {WORLD: Group(comm, list(range(_ask("HcclGetRankSize", comm))))}
        atexit.register(self.leave)

    def leave(self) -> None:
        while self.groups and self.process == os.getpid():
            self.groups.popitem()[1].destroy()


_lock = threading.RLock()
_job: _Job | None = None


def _joined() -> _Job:
    global _job
    if _job is not None and _job.process != os.getpid():
        raise ValueError("a forked child cannot use the groups of its parent")
    with _lock:
        if _job is None:
            _job = _Job()
        return _job


def find(name: str) -> Group:
    check_name(name)
    group = _joined().groups.get(name)
    if group is None:
        raise ValueError(f"this rank is in no group called {name!r}")
    return group


def collective(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Tells the library of a call that is refused before it gets there, as an empty one.

    Otherwise this rank's next call would meet the one that the other ranks are still in.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def counted(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except Exception:
            with suppress(TypeError, ValueError):
                name = signature.bind(*args, **kwargs).arguments.get("group", WORLD)
                if _job is not None:
                    find(name).start("HcclAllReduce", None, None, 0, 0, 0)
            raise

    return counted


def create(name: str, members: list[int]) -> None:
    job, world = _joined(), find(WORLD)
    if max(members) >= world.size:
        raise ValueError(f"rank_ids holds {max(members)}, but the world has {world.size} ranks")
    if world.rank not in members:
        raise ValueError(f"rank {world.rank} is not in rank_ids; only members create a group")

    # A name of 127 characters may take more bytes than the library has room for.
    label = name.encode()
    digest = hashlib.sha256(label).hexdigest()
    config = Config(label if len(label) <= MAX_NAME_BYTES else digest.encode())
    ranks = (c_uint32 * len(members))(*members)
    place = (len(members), ranks, int(digest[:16], 16), members.index(world.rank))
    comm = c_void_p()
    with _lock:
        if name in job.groups:
            raise ValueError(f"the group {name!r} exists already")
        call("aclrtSetDevice", job.device)
        call("HcclCreateSubCommConfig", byref(world.comm), *place, byref(config), byref(comm))
        job.groups[name] = Group(comm, list(members))


def destroy(name: str) -> None:
    job = _joined()
    with _lock:
        find(name).destroy()
        del job.groups[name]
