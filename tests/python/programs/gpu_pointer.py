"""Usage: gpu_pointer.py LIBRARY cuda|hip

Gives libhccl memory from that library, which is loaded only after a first call."""

import ctypes
import sys
from ctypes import byref, c_void_p

import pytest
from hccl._library import call

on_gpu, managed, comm, stream = c_void_p(), c_void_p(), c_void_p(), c_void_p()
on_host = ctypes.create_string_buffer(b"sixteen letters")
call("aclrtSetDevice", 0)
call("tutti_job_join", byref(comm))
call("aclrtCreateStream", byref(stream))
call("HcclBroadcast", on_host, 4, 2, 0, comm, stream)

runtime, prefix = ctypes.CDLL(sys.argv[1]), sys.argv[2]
assert runtime[f"{prefix}Malloc"](byref(on_gpu), 16) == 0
assert runtime[f"{prefix}MallocManaged"](byref(managed), 16, 1) == 0
for name, *arguments in (
    ("HcclAllReduce", on_gpu, on_host, 4, 2, 0),
    ("HcclAllGather", on_host, on_gpu, 4, 2),
    ("HcclSend", on_gpu, 4, 2, 0),
):
    with pytest.raises(ValueError, match="in a GPU's memory"):
        call(name, *arguments, comm, stream)
call("HcclAllGather", on_host, managed, 4, 2, comm, stream)
call("aclrtSynchronizeStream", stream)
print(ctypes.string_at(managed).decode())
