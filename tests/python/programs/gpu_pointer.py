"""Gives libhccl the double's memory, with the double loaded as CUDA's driver."""

import ctypes
from ctypes import byref, c_void_p

import pytest
from hccl._library import call

driver = ctypes.CDLL("libcuda.so.1")
on_gpu, managed, comm, stream = c_void_p(), c_void_p(), c_void_p(), c_void_p()
assert driver.cudaMalloc(byref(on_gpu), 16) == driver.cudaMallocManaged(byref(managed), 16, 1) == 0
on_host = ctypes.create_string_buffer(b"sixteen letters")

call("aclrtSetDevice", 0)
call("tutti_job_join", byref(comm))
call("aclrtCreateStream", byref(stream))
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
