"""libtutti-gpu, and the back-end's calls of libhccl as calls of it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_ubyte, c_void_p
from typing import Any

from hccl import _library

Id = c_ubyte * 128


class Join(ctypes.Structure):
    """TuttiGpuJoin."""

    _fields_ = (
        ("id", Id),
        ("n_ranks", c_int),
        ("first_rank", c_int),
        ("devices", POINTER(c_int)),
        ("n_devices", c_int),
        ("timeout", c_double),
        ("job_size", c_int),
        ("first_job_rank", c_int),
        ("ignores_plan", c_int),
    )


class Rank(ctypes.Structure):
    """TuttiGpuRank."""

    _fields_ = (("comms", c_void_p), ("rank", c_int), ("stream", c_void_p))


# A letter a parameter: a rank's end, a pointer, a count, a type, a reduction, or another integer.
_C_TYPES = {"R": Rank, "p": c_void_p, "n": c_size_t, "t": c_int, "o": c_int, "i": c_int}
_PARAMETERS = {
    "unique_id": "p",
    "comms_join": "pp",
    "comms_abort": "p",
    "comms_destroy": "pi",
    "check": "R",
    "all_reduce": "Rppnto",
    "reduce": "Rppntoi",
    "reduce_scatter": "Rppnto",
    "broadcast": "Rppnti",
    "scatter": "Rppnti",
    "all_gather": "Rppnt",
    "all_gather_v": "Rppppt",
    "all_to_all": "Rppnt",
    "all_to_all_v": "Rppppppt",
    "send": "Rpnti",
    "recv": "Rpnti",
}

# For each function of HCCL, its counterpart, and the positions of the arguments that this takes.
_COUNTERPARTS = {
    "HcclAllReduce": ("all_reduce", (0, 1, 2, 3, 4)),
    "HcclReduce": ("reduce", (0, 1, 2, 3, 4, 5)),
    "HcclReduceScatter": ("reduce_scatter", (0, 1, 2, 3, 4)),
    "HcclBroadcast": ("broadcast", (0, 0, 1, 2, 3)),
    "HcclScatter": ("scatter", (0, 1, 2, 3, 4)),
    "HcclAllGather": ("all_gather", (0, 1, 2, 3)),
    "HcclAllGatherV": ("all_gather_v", (0, 2, 3, 4, 5)),
    "HcclAlltoAll": ("all_to_all", (0, 3, 1, 2)),
    "HcclAlltoAllV": ("all_to_all_v", (0, 1, 2, 4, 5, 6, 7)),
    "HcclSend": ("send", (0, 1, 2, 3)),
    "HcclRecv": ("recv", (0, 1, 2, 3)),
}

# HcclDataType as TuttiGpuType, and HcclReduceOp as TuttiGpuOp.
_CODES = {"t": {0: 0, 7: 1, 2: 2, 5: 4, 3: 6, 11: 7, 4: 8, 10: 9}, "o": {0: 0, 1: 1, 3: 2, 2: 3}}


@functools.cache
def _load() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(_library.find().with_name("libtutti-gpu.so")))
    except OSError as error:
        raise RuntimeError(f"tutti cannot use GPUs: {error}") from error
    library.tutti_gpu_last_error.restype = c_char_p
    for name, letters in _PARAMETERS.items():
        getattr(library, f"tutti_gpu_{name}").argtypes = [_C_TYPES[letter] for letter in letters]
    return library


def call(name: str, *arguments: object) -> None:
    library = _load()
    if getattr(library, f"tutti_gpu_{name}")(*arguments) != 0:
        raise RuntimeError(library.tutti_gpu_last_error().decode(errors="replace"))


def translate(hccl_name: str, *arguments: Any) -> Callable[[Rank], None]:
    """Takes HCCL's arguments without the communicator and the stream."""
    name, positions = _COUNTERPARTS[hccl_name]
    taken = [
        _CODES[letter][arguments[position]] if letter in _CODES else arguments[position]
        for letter, position in zip(_PARAMETERS[name][1:], positions)
    ]
    return lambda rank: call(name, rank, *taken)
