"""Communicators for torch's groups. Subgroups come from the world's, so that plans apply."""

from __future__ import annotations

import itertools
from ctypes import byref, c_uint32, c_void_p, create_string_buffer
from datetime import timedelta

import torch.distributed as dist
from hccl._library import timed_config

from tutti_torch._work import call

ROOT_INFO_BYTES = 4108

_world = c_void_p()
_world_rank = 0
_serials = itertools.count()


def enter() -> None:
    """Every thread that calls the library must have a device."""
    call("aclrtSetDevice", 0)


def _join_apart(store: dist.Store, rank: int, size: int, timeout: timedelta) -> c_void_p:
    info = create_string_buffer(ROOT_INFO_BYTES)
    # A store may outlive a job, so each use of it gets a key of its own.
    key = f"tutti/root/{(store.add('tutti/arrivals', 1) - 1) // size}"
    if rank == 0:
        call("tutti_job_root_info", info)
        store.set(key, info.raw.hex())
    info.raw = bytes.fromhex(store.get(key).decode())

    comm = c_void_p()
    config = timed_config(timeout.total_seconds())
    call("HcclCommInitRootInfoConfig", size, info, rank, byref(config), byref(comm))
    return comm


def _join_subgroup(store: dist.Store, rank: int, size: int, timeout: timedelta) -> c_void_p:
    prefix = f"tutti/member/{(store.add('tutti/arrivals', 1) - 1) // size}"
    store.set(f"{prefix}/{rank}", f"{_world_rank} {next(_serials)}")
    cards = [store.get(f"{prefix}/{member}").split() for member in range(size)]
    members = (c_uint32 * size)(*(int(card[0]) for card in cards))
    identity = members[0] << 32 | int(cards[0][1])

    comm = c_void_p()
    config = timed_config(timeout.total_seconds())
    place = (size, members, identity, rank)
    call("HcclCreateSubCommConfig", byref(_world), *place, byref(config), byref(comm))
    return comm


def join(store: dist.Store, rank: int, size: int, timeout: timedelta) -> c_void_p:
    global _world, _world_rank
    enter()
    if dist.is_initialized() and dist.get_backend().lower() == "tutti":
        return _join_subgroup(store, rank, size, timeout)
    comm = _join_apart(store, rank, size, timeout)
    if not dist.is_initialized():
        _world, _world_rank = comm, rank
    return comm
