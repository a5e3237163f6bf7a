"""Makes Python take recorded tensors for CUDA tensors, while torch's C++ sees CPU tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tutti_record import _buffers, _graph
from tutti_record._buffers import Values, buffer_of, innermost
from tutti_record._graph import Gpu
from tutti_record._operators import read_on_host, results_on_host

_Base = torch._C.TensorBase
_CPU = torch.device("cpu")
_true_device = _Base.device.__get__
_repr = Tensor.__repr__


def _has_buffer(tensor: Tensor) -> bool:
    is_plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    is_dense = tensor.layout == torch.strided and torch._C._has_storage(tensor)
    return bool(is_plain and is_dense and not tensor.is_meta)


def _is_cuda(tensor: Tensor) -> bool:
    if not Gpu.is_used:
        return False
    inner = innermost(tensor)
    return buffer_of(inner).on_device if _has_buffer(inner) else _true_device(inner).type == "cuda"


def _device(tensor: Tensor) -> torch.device:
    return Gpu.device if _is_cuda(tensor) else _true_device(tensor)


def _to(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    copies = kwargs.pop("copy", False)
    device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor):
        device = args[0].device
    options = {"non_blocking": non_blocking, "copy": copies, "memory_format": memory_format}
    if device is not None and device.type != "meta" and _is_cuda(self):
        if device.type == "cpu":
            with results_on_host():
                return _Base.to(self, None, dtype, **options | {"copy": True})
        device = None
    elif device is not None and device.type == "cuda":
        device = Gpu.device  # Torch would ask the driver for a missing index.
    return _Base.to(self, device, dtype, **options)


def _cuda(
    self: Tensor, device: object = None, non_blocking: bool = False, **options: Any
) -> Tensor:
    return _to(self, Gpu.device, non_blocking=non_blocking, **options)


def _new_tensor(self: Tensor, data: object, **options: Any) -> Tensor:
    return torch.tensor(data, **{"dtype": self.dtype, "device": self.device} | options)


def _pin_memory(self: Tensor, device: object = None) -> Tensor:
    buffer_of(innermost(self)).is_pinned = True
    return self


def _note_use(what: str) -> None:
    """Torch's own code reads only values on which no shape depends, such as a flag of overflow."""
    if not _graph.is_torchs_doing():
        _graph.warn(
            f"{_graph.script_line()} {what} that the recording does not have, and got a stand-in"
        )


def _is_known(tensor: Tensor) -> bool:
    inner = innermost(tensor)
    return not _has_buffer(inner) or buffer_of(inner).values == Values.KNOWN


def _watched(name: str, what: str) -> Callable[[Tensor], Any]:
    def method(self: Tensor) -> Any:
        if not _is_known(self) and (name == "__bool__" or not self.is_floating_point()):
            _note_use(what)
        return getattr(_Base, name)(self)

    return method


def _reader(name: str) -> Callable[..., Any]:
    """For the methods that read a tensor without an operator."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if _has_buffer(self):
            read_on_host(self)
            if not _is_known(self) and not self.is_floating_point():
                _note_use("reads integers")
            if buffer_of(self).values == Values.NONE:
                with torch._C._DisableTorchDispatch():
                    value = _buffers.stand_in(self.dtype)
                    self = torch.full(self.shape, value, dtype=self.dtype, device=_CPU)
        with torch._C._DisableTorchDispatch():
            return getattr(_Base, name)(self, *args, **kwargs)

    return method


def _describe(self: Tensor, **options: Any) -> str:
    if not _has_buffer(self):
        return str(_repr(self, **options))
    read_on_host(self)
    if buffer_of(self).values == Values.NONE:
        return f"tensor(..., size={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"
    with torch._C._DisableTorchDispatch():
        return str(_repr(self.detach().clone(), **options))


def _by_seen_device(group: Callable[..., Any]) -> Callable[..., Any]:
    def regroup(*args: Any, **kwargs: Any) -> Any:
        groups = group(*args, **kwargs)
        return {(found[0][0][0].device, dtype): found for (_, dtype), found in groups.items()}

    return regroup


def _wrap_on_cpu(cls: type, *args: Any, **kwargs: Any) -> Tensor:
    if kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cuda":
        kwargs["device"] = _CPU
    return _Base._make_wrapper_subclass(cls, *args, **kwargs)


def install() -> None:
    Tensor.device = property(_device)
    Tensor.is_cuda = property(_is_cuda)
    Tensor.is_cpu = property(lambda self: _device(self).type == "cpu")
    Tensor.get_device = lambda self: Gpu.device.index if _is_cuda(self) else -1
    Tensor.to, Tensor.cuda = _to, _cuda
    Tensor.cpu = lambda self, **options: _to(self, _CPU, **options)
    Tensor.type_as = lambda self, other: _to(self, other)
    Tensor.new_tensor = _new_tensor
    Tensor.pin_memory = _pin_memory
    Tensor.is_pinned = lambda self, device=None: buffer_of(innermost(self)).is_pinned
    Tensor.record_stream = lambda self, stream: None
    Tensor.__bool__ = _watched("__bool__", "branches on a value")
    for name in ("__index__", "__int__", "item"):
        setattr(Tensor, name, _watched(name, "reads an integer"))
    Tensor.tolist, Tensor.numpy = _reader("tolist"), _reader("numpy")
    Tensor.__repr__ = _describe
    Tensor._make_wrapper_subclass = staticmethod(_wrap_on_cpu)
    group = torch._C._group_tensors_by_device_and_dtype
    torch._C._group_tensors_by_device_and_dtype = _by_seen_device(group)
