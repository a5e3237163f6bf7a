"""Communicators for torch's groups. Subgroups come from the world's, so that plans apply."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from ctypes import byref, c_uint32, c_void_p, create_string_buffer
from datetime import timedelta

import torch.distributed as dist
from hccl._library import Config

from tutti_torch._lane import call, enter

ROOT_INFO_BYTES = 4108
_TAGGED_WORLD, _TAGGED_SUBGROUP = 1 << 62, 1 << 63

_world = c_void_p()
_world_rank = 0
_serials = itertools.count()


def _count_use(store: dist.Store, rank: int, step: int = 1) -> int:
    """A store may outlive a job, so each use of it gets keys of its own."""
    return int(store.add(f"tutti/uses/{rank}", step))


def _join_apart(store: dist.Store, rank: int, size: int, timeout: timedelta) -> c_void_p:
    info = create_string_buffer(ROOT_INFO_BYTES)
    key = f"tutti/root/{_count_use(store, rank)}"
    if rank == 0:
        call("tutti_job_root_info", info)
        store.set(key, info.raw.hex())
    info.raw = bytes.fromhex(store.get(key).decode())

    comm = c_void_p()
    config = Config(seconds=timeout.total_seconds())
    try:
        call("HcclCommInitRootInfoConfig", size, info, rank, byref(config), byref(comm))
    except RuntimeError as error:
        if "TUTTI_TOKEN" in str(error):  # The job still waits for a rank that has its secret.
            _count_use(store, rank, -1)
        raise
    return comm


def _cut(
    parent: c_void_p, members: Sequence[int], identity: int, rank: int, timeout: timedelta
) -> c_void_p:
    comm = c_void_p()
    config = Config(seconds=timeout.total_seconds())
    place = (len(members), (c_uint32 * len(members))(*members), identity, rank)
    call("HcclCreateSubCommConfig", byref(parent), *place, byref(config), byref(comm))
    return comm


def _join_subgroup(
    store: dist.Store, rank: int, size: int, timeout: timedelta
) -> tuple[c_void_p, c_void_p]:
    prefix = f"tutti/member/{_count_use(store, rank)}"
    store.set(f"{prefix}/{rank}", f"{_world_rank} {next(_serials)}")
    cards = [store.get(f"{prefix}/{member}").split() for member in range(size)]
    members = [int(card[0]) for card in cards]
    identity = members[0] << 32 | int(cards[0][1])
    return (
        _cut(_world, members, identity, rank, timeout),
        _cut(_world, members, identity | _TAGGED_SUBGROUP, rank, timeout),
    )


def join(store: dist.Store, rank: int, size: int, timeout: timedelta) -> tuple[c_void_p, c_void_p]:
    """Returns the group's communicator, and a second one for its tagged messages."""
    global _world, _world_rank
    enter()
    if dist.is_initialized() and dist.group.WORLD.name() == "tutti":
        return _join_subgroup(store, rank, size, timeout)
    comm = _join_apart(store, rank, size, timeout)
    if not dist.is_initialized():
        _world, _world_rank = comm, rank
    return comm, _cut(comm, range(size), _TAGGED_WORLD, rank, timeout)
