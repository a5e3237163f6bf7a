"""Collectives on NumPy arrays. Each returns when it is done, and ranks are those of its group.

Blocks lie along the first axis. `op` is "sum", "prod", "max" or "min".
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccl import _groups
from hccl._checks import check_int
from hccl._groups import WORLD, Group

__all__ = [
    "all_gather",
    "all_gather_v",
    "all_reduce",
    "all_reduce_gradients",
    "all_to_all",
    "all_to_all_v",
    "barrier",
    "broadcast",
    "gradient_segments",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_v",
    "scatter",
    "send",
]

# In the order of HcclReduceOp and HcclDataType. bfloat16 is that of the package ml_dtypes.
_OPS = ("sum", "prod", "max", "min")
_TYPES = (
    *("int8", "int16", "int32", "float16", "float32", "int64"),
    *("uint64", "uint8", "uint16", "uint32", "float64", "bfloat16"),
)


def _op(op: str) -> int:
    if op not in _OPS:
        raise ValueError(f"op must be one of {', '.join(_OPS)}, not {op!r}")
    return _OPS.index(op)


def _type(array: NDArray[Any]) -> int:
    if array.dtype.name not in _TYPES or not array.dtype.isnative:
        raise ValueError(f"HCCL has no type for {array.dtype}; it has {', '.join(_TYPES)}")
    return _TYPES.index(array.dtype.name)


def _rank(name: str, rank: int, group: Group) -> int:
    check_int(name, rank, most=group.size - 1)
    return rank


def _readable(array: ArrayLike) -> NDArray[Any]:
    return np.require(np.asarray(array), requirements=["C", "A"])


def _writable(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or not array.flags.carray:
        raise ValueError(f"{name} must be a writable, aligned and C-contiguous NumPy array")
    return array


def _rows(array: NDArray[Any]) -> int:
    if array.ndim == 0:
        raise ValueError("array must have an axis to cut into blocks")
    return len(array)


def _with_rows(like: NDArray[Any], n_rows: int) -> NDArray[Any]:
    return np.empty((n_rows, *like.shape[1:]), like.dtype)


def _block_of(array: NDArray[Any], group: Group) -> NDArray[Any]:
    if _rows(array) % group.size != 0:
        raise ValueError(f"{len(array)} rows do not divide among {group.size} ranks")
    return _with_rows(array, len(array) // group.size)


def _check_counts(name: str, counts: Sequence[int], group: Group) -> list[int]:
    numbers = np.asarray(counts)
    if numbers.shape != (group.size,) or numbers.dtype.kind not in "iu" or (numbers < 0).any():
        raise ValueError(f"{name} must be {group.size} numbers of rows, not {counts!r}")
    return [int(number) for number in numbers]


def _layout(array: NDArray[Any], counts: list[int]) -> tuple[object, object]:
    """Returns the counts and displacements, in elements, of blocks that fill `array`."""
    if sum(counts) != _rows(array):
        raise ValueError(f"the counts add up to {sum(counts)}, but array has {len(array)} rows")
    elements = np.array([count * math.prod(array.shape[1:]) for count in counts], np.uint64)
    return elements.ctypes, (np.cumsum(elements) - elements).ctypes


def barrier(group: str = WORLD) -> None:
    """Waits for all ranks."""
    _groups.find(group).run("HcclBarrier")


@_groups.collective
def all_reduce(
    array: ArrayLike, op: str = "sum", group: str = WORLD, out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Returns the reduction of all ranks' arrays, in `out` if given, which may be `array`."""
    source = _readable(array)
    result = np.empty_like(source) if out is None else _writable("out", out)
    if (result.shape, result.dtype) != (source.shape, source.dtype):
        raise ValueError(f"out must have the shape {source.shape} and the type {source.dtype}")
    how = (source.size, _type(source), _op(op))
    _groups.find(group).run("HcclAllReduce", source.ctypes, result.ctypes, *how)
    return result


@_groups.collective
def reduce(
    array: ArrayLike, root: int = 0, op: str = "sum", group: str = WORLD
) -> NDArray[Any] | None:
    """Returns the reduction at `root`, and None elsewhere."""
    ranks, source = _groups.find(group), _readable(array)
    result = np.empty_like(source)
    how = (source.size, _type(source), _op(op), _rank("root", root, ranks))
    ranks.run("HcclReduce", source.ctypes, result.ctypes, *how)
    return result if ranks.rank == root else None


@_groups.collective
def broadcast(array: NDArray[Any], root: int = 0, group: str = WORLD) -> None:
    """Overwrites `array` with that of `root`."""
    ranks = _groups.find(group)
    buffer = _readable(array) if ranks.rank == root else _writable("array", array)
    how = (buffer.size, _type(buffer), _rank("root", root, ranks))
    ranks.run("HcclBroadcast", buffer.ctypes, *how)


@_groups.collective
def scatter(array: ArrayLike | None, out: NDArray[Any], root: int = 0, group: str = WORLD) -> None:
    """Fills rank i's `out` with block i of the root's `array`. The others may pass None."""
    ranks, result = _groups.find(group), _writable("out", out)
    source = None
    if ranks.rank == _rank("root", root, ranks):
        whole = _readable([] if array is None else array)
        if (whole.size, whole.dtype) != (result.size * ranks.size, result.dtype):
            raise ValueError(f"array must have {result.size * ranks.size} of {result.dtype}")
        source = whole.ctypes
    ranks.run("HcclScatter", source, result.ctypes, result.size, _type(result), root)


@_groups.collective
def all_gather(array: ArrayLike, group: str = WORLD) -> NDArray[Any]:
    """Returns all ranks' arrays, stacked along a new first axis."""
    ranks, source = _groups.find(group), _readable(array)
    result = np.empty((ranks.size, *source.shape), source.dtype)
    ranks.run("HcclAllGather", source.ctypes, result.ctypes, source.size, _type(source))
    return result


@_groups.collective
def all_gather_v(array: ArrayLike, counts: Sequence[int], group: str = WORLD) -> NDArray[Any]:
    """Returns all ranks' arrays joined, where that of rank i has `counts[i]` rows."""
    ranks, source = _groups.find(group), _readable(array)
    rows = _check_counts("counts", counts, ranks)
    if rows[ranks.rank] != _rows(source):
        raise ValueError(f"counts gives this rank {rows[ranks.rank]} rows, not {len(source)}")
    result = _with_rows(source, sum(rows))
    how = (*_layout(result, rows), _type(source))
    ranks.run("HcclAllGatherV", source.ctypes, source.size, result.ctypes, *how)
    return result


@_groups.collective
def reduce_scatter(array: ArrayLike, op: str = "sum", group: str = WORLD) -> NDArray[Any]:
    """Returns to rank i the reduction of everyone's block i."""
    ranks, source = _groups.find(group), _readable(array)
    result = _block_of(source, ranks)
    how = (result.size, _type(source), _op(op))
    ranks.run("HcclReduceScatter", source.ctypes, result.ctypes, *how)
    return result


@_groups.collective
def reduce_scatter_v(
    array: ArrayLike, counts: Sequence[int], op: str = "sum", group: str = WORLD
) -> NDArray[Any]:
    """The same, where block i has `counts[i]` rows."""
    ranks, source = _groups.find(group), _readable(array)
    rows = _check_counts("counts", counts, ranks)
    result = _with_rows(source, rows[ranks.rank])
    how = (result.size, _type(source), _op(op))
    ranks.run("HcclReduceScatterV", source.ctypes, *_layout(source, rows), result.ctypes, *how)
    return result


@_groups.collective
def all_to_all(array: ArrayLike, group: str = WORLD) -> NDArray[Any]:
    """Returns an array whose block i is rank i's block for this rank."""
    ranks, source = _groups.find(group), _readable(array)
    result = np.empty_like(source)
    how = (_block_of(source, ranks).size, _type(source))
    ranks.run("HcclAlltoAll", source.ctypes, *how, result.ctypes, *how)
    return result


@_groups.collective
def all_to_all_v(
    array: ArrayLike, send_counts: Sequence[int], recv_counts: Sequence[int], group: str = WORLD
) -> NDArray[Any]:
    """The same, with `send_counts[i]` rows for rank i, and `recv_counts[i]` rows from it."""
    ranks, source = _groups.find(group), _readable(array)
    sent = _check_counts("send_counts", send_counts, ranks)
    received = _check_counts("recv_counts", recv_counts, ranks)
    result = _with_rows(source, sum(received))
    outgoing = (source.ctypes, *_layout(source, sent), _type(source))
    ranks.run("HcclAlltoAllV", *outgoing, result.ctypes, *_layout(result, received), _type(result))
    return result


def send(array: ArrayLike, peer: int, group: str = WORLD) -> None:
    """Sends `array` to `peer`, and waits for it to be received."""
    ranks, source = _groups.find(group), _readable(array)
    ranks.run("HcclSend", source.ctypes, source.size, _type(source), _rank("peer", peer, ranks))


def recv(out: NDArray[Any], peer: int, group: str = WORLD) -> None:
    """Fills `out` with what `peer` sends."""
    ranks, result = _groups.find(group), _writable("out", out)
    ranks.run("HcclRecv", result.ctypes, result.size, _type(result), _rank("peer", peer, ranks))


def gradient_segments(gradients: Sequence[NDArray[Any]], group: str = WORLD) -> list[range]:
    """Returns the indices of the gradients that the group's split strategy fuses."""
    if not all(isinstance(each, np.ndarray) and each.flags.writeable for each in gradients):
        raise ValueError("gradients must be writable NumPy arrays")
    return _groups.find(group).strategy.segments([gradient.nbytes for gradient in gradients])


def _by_type(arrays: Sequence[NDArray[Any]]) -> list[list[NDArray[Any]]]:
    buckets: dict[int, list[NDArray[Any]]] = {}
    for array in arrays:
        buckets.setdefault(_type(array), []).append(array)
    return list(buckets.values())


@_groups.collective
def all_reduce_gradients(
    gradients: Sequence[NDArray[Any]], group: str = WORLD, average: bool = False
) -> None:
    """Sums or averages the gradients in place, with one AllReduce a segment and type."""
    ranks, gradients = _groups.find(group), list(gradients)
    segments = gradient_segments(gradients, group)
    buckets = [bucket for part in segments for bucket in _by_type([gradients[i] for i in part])]
    if average and any(gradient.dtype.kind in "iu" for gradient in gradients):
        raise ValueError("only floating-point gradients can be averaged")

    # One segment travels while the next is packed.
    packs = []
    with ranks.batch():
        for bucket in buckets:
            pack = np.concatenate([gradient.ravel() for gradient in bucket])
            packs.append(pack)
            how = (pack.size, _type(pack), _op("sum"))
            ranks.start("HcclAllReduce", pack.ctypes, pack.ctypes, *how)
    for bucket, pack in zip(buckets, packs):
        if average:
            pack /= ranks.size
        ends = np.cumsum([gradient.size for gradient in bucket])
        for gradient, values in zip(bucket, np.split(pack, ends[:-1])):
            gradient[...] = values.reshape(gradient.shape)
