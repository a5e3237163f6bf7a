"""Tensors as the library's buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import c_uint64
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import torch
from torch.distributed import ReduceOp

from tutti_torch._lane import Step

BYTES = 7
_TYPES = {
    torch.int8: 0,
    torch.int16: 1,
    torch.int32: 2,
    torch.float16: 3,
    torch.float32: 4,
    torch.int64: 5,
    torch.uint8: BYTES,
    torch.bool: 0,
    torch.float64: 10,
    torch.bfloat16: 11,
}
_SUM, _PROD, _MAX, _MIN = range(4)
_REDUCTIONS = (
    (ReduceOp.SUM, _SUM),
    (ReduceOp.AVG, _SUM),
    (ReduceOp.PRODUCT, _PROD),
    (ReduceOp.MAX, _MAX),
    (ReduceOp.MIN, _MIN),
)
_BITWISE = (
    (ReduceOp.BAND, torch.bitwise_and),
    (ReduceOp.BOR, torch.bitwise_or),
    (ReduceOp.BXOR, torch.bitwise_xor),
)
Combine = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise RuntimeError(f"tutti takes one tensor a call, not {len(items)}")
    return items[0]


def _is_short_on_gpu(tensor: torch.Tensor) -> bool:
    """NCCL has no such type."""
    return bool(tensor.dtype == torch.int16 and tensor.is_cuda)


def unit(tensor: torch.Tensor) -> tuple[int, int]:
    """The library's type, and how many of it make an element. Any type can be moved as bytes."""
    known = None if _is_short_on_gpu(tensor) else _TYPES.get(tensor.dtype)
    return (BYTES, tensor.element_size()) if known is None else (known, 1)


def extent(tensor: torch.Tensor) -> tuple[int, int]:
    """The count and type to give the library."""
    dtype, scale = unit(tensor)
    return tensor.numel() * scale, dtype


def reduction(tensor: torch.Tensor, op: ReduceOp) -> int:
    code = next((code for theirs, code in _REDUCTIONS if op == theirs), None)
    if code is None or tensor.dtype not in _TYPES:
        name = getattr(op, "op", op)  # A ReduceOp prints only its address.
        raise RuntimeError(f"tutti cannot reduce {tensor.dtype} by {name}")
    if tensor.dtype == torch.bool:
        return _MAX if code in (_SUM, _MAX) else _MIN
    return code


def bitwise(tensor: torch.Tensor, op: ReduceOp) -> Combine | None:
    """The function for a reduction that HCCL lacks, but that the tensor's type has."""
    if tensor.is_floating_point() or tensor.dtype.is_complex:
        return None
    return next((combine for theirs, combine in _BITWISE if op == theirs), None)


def reducible_type(tensor: torch.Tensor, op: ReduceOp) -> torch.dtype:
    """A wider type where HCCL does not reduce the tensor's own."""
    if _is_short_on_gpu(tensor):
        return torch.int32
    if tensor.dtype == torch.uint8 or (tensor.dtype == torch.int16 and op == ReduceOp.PRODUCT):
        return torch.int32
    if tensor.dtype == torch.bfloat16 and op == ReduceOp.PRODUCT:
        return torch.float32
    return tensor.dtype


def blocks(counts: Sequence[int], scale: int) -> tuple[object, object]:
    """The counts and displacements of a V operator."""
    array = c_uint64 * len(counts)
    scaled = [count * scale for count in counts]
    return array(*scaled), array(*[0, *accumulate(scaled)][:-1])


def check_total(tensor: torch.Tensor, count: int, name: str) -> None:
    if tensor.numel() != count:
        raise RuntimeError(f"the {name} has {tensor.numel()} elements, where {count} are needed")


def check_alike(tensors: Sequence[torch.Tensor], like: torch.Tensor, n_tensors: int) -> None:
    if len(tensors) != n_tensors or any(tensor.dtype != like.dtype for tensor in tensors):
        raise RuntimeError(f"this call needs {n_tensors} tensors of {like.dtype} there")


def check_dense(tensor: torch.Tensor) -> None:
    if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided:
        raise RuntimeError(f"tutti takes dense CPU or CUDA tensors, not {tensor.type()}")


def _parts(whole: torch.Tensor, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    parts = whole.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors)]


class Staging:
    """The contiguous buffers of one call, and the copies to make just before and after it."""

    def __init__(self) -> None:
        self.held: list[torch.Tensor] = []
        self.starts: list[Step] = []
        self.finishes: list[Step] = []

    def _hold(self, tensor: torch.Tensor) -> torch.Tensor:
        check_dense(tensor)
        if self.held and tensor.device != self.device:
            raise RuntimeError(f"a call has tensors on both {self.device} and {tensor.device}")
        self.held.append(tensor)
        return tensor

    @property
    def device(self) -> torch.device:
        return self.held[0].device

    def _buffer(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return self._hold(torch.empty(shape, dtype=dtype, device=self.device))

    def source(self, tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
        self._hold(tensor)
        is_plain = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
        if is_plain and dtype in (None, tensor.dtype):
            return tensor
        dense = self._buffer(tensor.shape, dtype or tensor.dtype)
        self.starts.append(lambda: dense.copy_(tensor.data))
        return dense

    def target(self, tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
        dense = self.source(tensor, dtype)
        if dense is not tensor:
            self.finishes.insert(0, lambda: tensor.data.copy_(dense))
        return dense

    def average(self, total: torch.Tensor, op: ReduceOp, size: int) -> None:
        if op == ReduceOp.AVG:
            rounding = None if total.is_floating_point() else "trunc"
            self.finishes.insert(0, lambda: total.data.div_(size, rounding_mode=rounding))

    def combined(self, total: torch.Tensor, combine: Combine, size: int) -> torch.Tensor:
        """Room for every rank's operand, which are then combined into `total`."""
        operands = self._buffer((size, *total.shape), total.dtype)
        self.finishes.insert(0, lambda: total.data.copy_(reduce(combine, operands)))
        return operands

    def _joined(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        for tensor in tensors:
            self._hold(tensor)
        return self._buffer([sum(tensor.numel() for tensor in tensors)], tensors[0].dtype)

    def joined_sources(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        whole = self._joined(tensors)
        for part, tensor in zip(_parts(whole, tensors), tensors):
            self.starts.append(partial(part.copy_, tensor.data))
        return whole

    def joined_targets(self, tensors: Sequence[torch.Tensor], filled: bool = False) -> torch.Tensor:
        whole = self.joined_sources(tensors) if filled else self._joined(tensors)
        for part, tensor in zip(_parts(whole, tensors), tensors):
            self.finishes.append(partial(tensor.data.copy_, part))
        return whole
