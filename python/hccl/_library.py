"""Finds libhccl and libascendcl, and calls them."""

import ctypes
import functools
import math
import os
from ctypes import c_char, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_CONFIG_MAGIC = 0xF0F0F0F0
_NOT_SET = 0xFFFFFFFF

# A letter a parameter: a pointer or handle, an enum, a rank, or a count.
_TYPES = {"p": c_void_p, "e": c_int, "r": c_uint32, "n": c_uint64}
_PARAMETERS = {
    "aclrtSetDevice": "e",
    "aclrtGetDevice": "p",
    "aclrtCreateStream": "p",
    "aclrtDestroyStream": "p",
    "aclrtSynchronizeStream": "p",
    "aclrtCreateEvent": "p",
    "aclrtDestroyEvent": "p",
    "aclrtRecordEvent": "pp",
    "aclrtSynchronizeEvent": "p",
    "aclrtQueryEventStatus": "pp",
    "tutti_job_root_info": "p",
    "HcclCommInitRootInfoConfig": "rprpp",
    "tutti_job_join": "p",
    "tutti_job_local_rank": "ppp",
    "tutti_job_probe": "pp",
    "HcclCreateSubCommConfig": "prpnrpp",
    "HcclCommDestroy": "p",
    "HcclGetRankId": "pp",
    "HcclGetRankSize": "pp",
    "HcclBarrier": "pp",
    "HcclBroadcast": "pnerpp",
    "HcclAllGather": "ppnepp",
    "HcclAllGatherV": "pnpppepp",
    "HcclReduce": "ppneerpp",
    "HcclAllReduce": "ppneepp",
    "HcclScatter": "ppnerpp",
    "HcclReduceScatter": "ppneepp",
    "HcclReduceScatterV": "ppppneepp",
    "HcclAlltoAll": "pnepnepp",
    "HcclAlltoAllV": "pppepppepp",
    "HcclSend": "pnerpp",
    "HcclRecv": "pnerpp",
}


class Config(ctypes.Structure):
    """Version 8 of HcclCommConfig, the first with a timeout."""

    _fields_ = (
        ("size", c_size_t),
        ("magic", c_uint32),
        ("version", c_uint32),
        ("reserved", c_uint64),
        ("buffer_size", c_uint32),
        ("deterministic", c_uint32),
        ("name", c_char * 128),
        ("label", c_char * 128),
        ("expansion_mode", c_uint32),
        ("traffic_class", c_uint32),
        ("service_level", c_uint32),
        ("world_rank", c_uint32),
        ("job", c_uint64),
        ("zero_copy", c_char),
        ("timeout", c_int),
    )

    def __init__(self, name: bytes = b"", seconds: float | None = None) -> None:
        super().__init__(ctypes.sizeof(Config), _CONFIG_MAGIC, 8, name=name)
        self.buffer_size = self.deterministic = self.traffic_class = self.service_level = _NOT_SET
        self.timeout = -1 if seconds is None else min(math.ceil(seconds), 2**31 - 1)


def find() -> Path:
    """The system's own search is never used: it might find Huawei's library of the same name."""
    override = os.environ.get("TUTTI_LIBRARY_DIR")
    if override:
        folders = [Path(override)]
    else:
        # Inside the package, in a checkout's build, or installed at LIBDIR/python3/dist-packages.
        folders = [_PACKAGE / "lib", _PACKAGE.parent.parent / "build/lib", *_PACKAGE.parents[2:3]]
    for folder in folders:
        if (folder / "libhccl.so").exists():
            return folder / "libhccl.so"
    raise ValueError(
        f"libhccl.so is not in {' or '.join(map(str, folders))}; "
        "build tutti, or set TUTTI_LIBRARY_DIR to the folder that holds it"
    )


@functools.cache
def _load() -> ctypes.CDLL:
    path = find()
    try:
        library = ctypes.CDLL(str(path))
        library.aclGetRecentErrMsg.restype = c_char_p
        for name, letters in _PARAMETERS.items():
            getattr(library, name).argtypes = [_TYPES[letter] for letter in letters]
    except (OSError, AttributeError) as error:
        raise ValueError(f"cannot use {path}: {error}") from error
    return library


def call(name: str, *arguments: object) -> None:
    library = _load()
    code = getattr(library, name)(*arguments)
    if code != 0:
        reason = library.aclGetRecentErrMsg() or b"no reason given"
        raise ValueError(f"{reason.decode(errors='replace')} ({name} gave {code})")
