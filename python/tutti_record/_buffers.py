"""Tensors that take no memory.

To torch they are plain CPU tensors, so that its C++ (autograd, DDP's reducer) treats them as any
other. But their storages all lie in one mapping that no operator touches. Small tensors and integer
ones keep real storages and values, since samplers, meshes and pickled objects need those."""

from __future__ import annotations

import ctypes
import itertools
import mmap
from collections.abc import Sequence
from enum import IntEnum

import torch

from tutti_record._graph import Gpu, trace
from tutti_record._trace import RecordError

_MAX_TENSOR_BYTES = 1 << 40
_MAP_NORESERVE = 0x4000
_BLOCK_BYTES = 512  # of CUDA's caching allocator
_MAX_FLOAT_BYTES, _MAX_INTEGER_BYTES = 64 << 10, 16 << 20
MAX_STAND_IN_ELEMENTS = 64

_mapping = mmap.mmap(-1, 2 * _MAX_TENSOR_BYTES, mmap.MAP_PRIVATE | _MAP_NORESERVE)
_start = ctypes.addressof(ctypes.c_char.from_buffer(_mapping))
# Programs tell storages apart by their addresses.
_offsets = itertools.count(0, _BLOCK_BYTES)
_CPU = torch.device("cpu")


class Values(IntEnum):
    """An operator's result is as good as the worst of its inputs."""

    NONE = 0
    STAND_IN = 1
    KNOWN = 2


class Buffer:
    """What is known of one storage."""

    __slots__ = ("counted", "is_backed", "is_pinned", "on_device", "pending", "size", "values")

    def __init__(self, size: int, is_backed: bool) -> None:
        self.size, self.is_backed = size, is_backed
        self.values = Values.KNOWN if is_backed else Values.NONE
        self.on_device = self.is_pinned = False
        self.counted = 0
        self.pending: tuple[int, ...] = ()  # what the next node that uses it must wait for

    def put_on_device(self) -> None:
        if not self.on_device and not self.is_pinned:
            self.on_device = True
            self.resize(self.size)

    def resize(self, size: int) -> None:
        self.size = size
        counted = -(-size // _BLOCK_BYTES) * _BLOCK_BYTES if self.on_device else 0
        Gpu.allocated += counted - self.counted
        trace.peak_memory = max(trace.peak_memory, Gpu.allocated)
        self.counted = counted

    def __del__(self) -> None:
        Gpu.allocated -= self.counted


def of_storage(storage: torch.UntypedStorage) -> Buffer:
    """A storage keeps its Python object, and so this attribute, for as long as it lives."""
    buffer: Buffer | None = storage.__dict__.get("_tutti")
    if buffer is None:
        buffer = storage._tutti = Buffer(torch._C.StorageBase.nbytes(storage), True)
    return buffer


def innermost(tensor: torch.Tensor) -> torch.Tensor:
    """The plain tensor in a wrapper such as DTensor."""
    while hasattr(tensor, "__tensor_flatten__"):
        tensor = getattr(tensor, tensor.__tensor_flatten__()[0][0])
    return tensor


def buffer_of(tensor: torch.Tensor) -> Buffer:
    if tensor.layout != torch.strided:
        raise RecordError(f"tensors of the layout {tensor.layout} cannot be recorded")
    return of_storage(tensor.untyped_storage())


def keeps_values(n_elements: int, dtype: torch.dtype) -> bool:
    is_float = dtype.is_floating_point or dtype.is_complex
    return bool(
        n_elements * dtype.itemsize <= (_MAX_FLOAT_BYTES if is_float else _MAX_INTEGER_BYTES)
    )


def storage_bytes(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> int:
    last = sum((size - 1) * stride for size, stride in zip(shape, strides))
    return 0 if 0 in shape else (last + 1) * int(dtype.itemsize)


def new_storage(size: int) -> torch.UntypedStorage:
    if size > _MAX_TENSOR_BYTES:
        raise RecordError(f"a tensor of {size:,} bytes is past the limit of 1 TiB")
    address = _start + next(_offsets) % _MAX_TENSOR_BYTES
    storage = torch._C._construct_storage_from_data_pointer(address, _CPU, size)
    storage._tutti = Buffer(size, False)
    return storage


def stand_in(dtype: torch.dtype) -> int:
    """A loss of 1 is finite and safe to divide by, and False says that nothing is amiss."""
    return int(dtype != torch.bool)


def new_tensor(shape: torch.Size, strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """The result of an operator that was not run. Call it outside the recording of operators."""
    if shape.numel() <= MAX_STAND_IN_ELEMENTS:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
        forget(tensor)
        return tensor
    storage = new_storage(storage_bytes(shape, strides, dtype))
    return torch.empty(0, dtype=dtype, device=_CPU).set_(storage, 0, shape, strides)


def forget(tensor: torch.Tensor) -> None:
    """For a tensor that an operator which was not run would have written."""
    buffer = buffer_of(tensor)
    if buffer.is_backed and buffer.size <= MAX_STAND_IN_ELEMENTS * tensor.element_size():
        if buffer.size > 0:
            tensor.data.fill_(stand_in(tensor.dtype))
        buffer.values = Values.STAND_IN
    elif tensor.numel() > 0:
        buffer.values = Values.NONE


def resize_storage(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    """FSDP frees a parameter in this way. Torch's own idea of the size never shrinks."""
    buffer = of_storage(storage)
    if size > torch._C.StorageBase.nbytes(storage):
        torch._C.StorageBase.resize_(storage, size)
    buffer.resize(size)
    return storage


def install() -> None:
    torch.UntypedStorage.resize_ = resize_storage
    torch.UntypedStorage.size = torch.UntypedStorage.nbytes = lambda self: of_storage(self).size
