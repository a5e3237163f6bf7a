"""Sees every operator, adds its kernels to the trace, and runs it only if that is cheap."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from tutti_record import _buffers, _graph, _kernels
from tutti_record._buffers import Values, buffer_of
from tutti_record._graph import Gpu
from tutti_record._trace import COMPUTATION, RecordError

aten = torch.ops.aten
Tensors = list[torch.Tensor]

_CPU, _META = torch.device("cpu"), torch.device("meta")
_PLAIN = (torch.Tensor, torch.nn.Parameter, torch.nn.Buffer)
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE
# The operators of these are made of others, and of calls of a process group.
_COMPOUND_NAMESPACES = ("_c10d_functional", "_c10d_functional_autograd", "_dtensor", "c10d")
_NO_KERNELS = {
    "_unsafe_view",
    "set_",
    "lift_fresh",
    "is_same_size",
    "record_grad_output_stream",
    "_has_same_storage_numel",
}
_OVERWRITES = {"copy_", "fill_", "zero_", "normal_", "uniform_", "_foreach_copy_", "_foreach_zero_"}
_COPIES = {"copy_", "_to_copy", "clone"}
_thread = threading.local()


@contextmanager
def results_on_host() -> Iterator[None]:
    """An operator cannot tell: its device is the CPU either way."""
    _thread.to_host = True
    try:
        yield
    finally:
        _thread.to_host = False


class _Kind(NamedTuple):
    """What an operator's schema says."""

    name: str
    is_free: bool  # it touches no data
    is_compound: bool
    written: tuple[tuple[int, str], ...]  # the places and names of the arguments that it changes
    is_in_place: bool  # and returns nothing else
    reads_written: bool
    reads_nothing: bool  # its tensors are only models for the result


@cache
def _kind_of(func: Any) -> _Kind:
    name, schema = func._opname, func._schema
    written = [
        (place, argument)
        for place, argument in enumerate(schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    ]
    is_out = any(argument.kwarg_only for _, argument in written)
    is_free = func.is_view or name in _NO_KERNELS or torch.Tag.inplace_view in func.tags
    return _Kind(
        name,
        is_free or func.namespace in ("profiler", "prim"),
        func.namespace in _COMPOUND_NAMESPACES or name == "all_gather_copy_in",
        tuple((place, argument.name) for place, argument in written),
        bool(written) and all(result.alias_info is not None for result in schema.returns),
        not is_out and name not in _OVERWRITES,
        name.endswith("_like") or name.startswith("new_"),
    )


def _tensors_in(values: Sequence[Any]) -> Tensors:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors_in(value)
    return found


def _mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, kind, change) for item in value)
    return value


class _Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype


def _layout_of(tensor: torch.Tensor) -> _Layout:
    return _Layout(tensor.shape, tensor.stride(), tensor.dtype)


def _key_of(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, (list, tuple)):
        return tuple(map(_key_of, value))
    return (
        None
        if isinstance(value, (torch._C.Generator, torch.ScriptObject))
        else (type(value), value)
    )


_layouts: dict[object, Any] = {}


def _result_layouts(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """From torch's kernels for the meta device, which are slow enough to be worth remembering."""
    key = (func, _key_of(args), _key_of(tuple(kwargs.items())), torch.get_default_dtype())
    if key not in _layouts:

        def on_meta(tensor: torch.Tensor) -> torch.Tensor:
            shape, strides, dtype = _layout_of(tensor)
            return torch.empty_strided(shape, strides, dtype=dtype, device=_META)

        named = {name: _mapped(value, torch.Tensor, on_meta) for name, value in kwargs.items()}
        if any(each.name == "device" and each.kwarg_only for each in func._schema.arguments):
            named["device"] = _META
        named.pop("generator", None)
        results = _kernels.RESULTS.get(func, func)(*_mapped(args, torch.Tensor, on_meta), **named)
        _layouts[key] = _mapped(results, torch.Tensor, _layout_of)
    return _layouts[key]


def _without_masks(indices: Sequence[Any]) -> list[Any]:
    """A mask's values settle the shape of what it selects. Torch's own masks drop empty batches."""
    plain = []
    for index in indices:
        if index is None or index.dtype != torch.bool:
            plain.append(index)
        elif buffer_of(index).values == Values.KNOWN:
            plain += index.nonzero().unbind(1)
        elif _graph.is_torchs_doing():
            plain += torch.ones_like(index).nonzero().unbind(1)
        else:
            plain.append(index)
    return plain


def _resize(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    buffer, strides = buffer_of(tensor), torch.empty(shape, device=_META).stride()
    size = _buffers.storage_bytes(shape, strides, tensor.dtype)
    if size > buffer.size and not (
        buffer.is_backed and _buffers.keeps_values(size // tensor.element_size(), tensor.dtype)
    ):
        tensor.set_(_buffers.new_storage(size), 0, shape, strides)
        if buffer.on_device:
            buffer_of(tensor).put_on_device()
        return tensor
    buffer.resize(max(size, buffer.size))
    return tensor.resize_(shape)


def read_on_host(tensor: torch.Tensor) -> None:
    if buffer_of(tensor).on_device:
        _graph.block_host((*_graph.current_stream().tail, *buffer_of(tensor).pending))


class _Call:
    """One call of an operator that has a kernel."""

    def __init__(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], inputs: Tensors):
        self.func, self.args, self.kwargs, self.inputs = func, args, kwargs, inputs
        self.kind = kind = _kind_of(func)
        self.targets = [args[i] if i < len(args) else kwargs.get(name) for i, name in kind.written]
        self.written = _tensors_in(self.targets)
        self.read = [] if kind.reads_nothing else inputs
        if self.written and not kind.reads_written:
            written = set(map(id, self.written))
            self.read = [tensor for tensor in inputs if id(tensor) not in written]
        self.values = min((buffer_of(each).values for each in self.read), default=Values.KNOWN)

    def _run(self, results: Sequence[Any]) -> tuple[Any] | None:
        """Runs it if all that it reads has values, and all that it writes can keep them."""
        if self.values == Values.NONE or _kernels.has_shape_of_its_own(self.kind.name):
            return None
        if any(buffer_of(each).values == Values.NONE for each in self.written):
            return None
        if not all(_buffers.keeps_values(each.shape.numel(), each.dtype) for each in results):
            return None
        if self.func in _kernels.RESULTS or self.func.namespace != "aten":
            return None
        try:
            returned = self.func(*self.args, **self.kwargs)
        except (RuntimeError, IndexError):
            # The CPU may lack the kernel, and stand-ins may be no valid input.
            if self.values == Values.KNOWN and not any(buffer_of(t).on_device for t in self.inputs):
                raise
            return None
        if self.kind.name.startswith(("empty", "new_empty")):
            returned.untyped_storage().fill_(0)
        for tensor in _tensors_in([returned, self.written]):
            buffer = buffer_of(tensor)
            is_whole = tensor.numel() * tensor.element_size() >= buffer.size
            buffer.values = (
                self.values if is_whole else Values(min(buffer.values, int(self.values)))
            )
        return (returned,)

    def _in_place(self) -> Any:
        if "out" in self.kwargs and len(self.written) == 1 and self.written[0].numel() == 0:
            _resize(self.written[0], _result_layouts(self.func, self.args, self.kwargs).shape)
        if (ran := self._run(self.written)) is not None:
            return ran[0]
        # Scaled gradients are taken to be finite, so that the optimizer does step.
        keeps_flag = self.kind.name == "_amp_foreach_non_finite_check_and_unscale_"
        for tensor in self.written[:-1] if keeps_flag else self.written:
            _buffers.forget(tensor)
        n_results = len(self.func._schema.returns)
        return (
            tuple(self.targets[:n_results]) if n_results > 1 else [None, *self.targets][n_results]
        )

    def _depends_on_data(self) -> Any:
        """For an operator whose results' shapes or Python values only its inputs' values settle."""
        for tensor in self.read[:1]:
            read_on_host(tensor)
        if torch.Tag.data_dependent_output in self.func.tags and self.values == Values.NONE:
            is_item = self.kind.name == "_local_scalar_dense"
            return (
                torch.tensor(1, dtype=self.read[0].dtype, device=_CPU).item() if is_item else True
            )
        if self.values == Values.NONE:
            raise RecordError(
                f"{_graph.script_line()}: the shape that {self.func} gives depends on the values "
                "of a tensor, which a recording does not have; use shapes that are fixed"
            )
        returned = self.func(*self.args, **self.kwargs)
        for tensor in _tensors_in([returned]):
            buffer_of(tensor).values = self.values
        return returned

    def perform(self) -> Any:
        if self.kind.is_in_place:
            return self._in_place()
        if torch.Tag.data_dependent_output in self.func.tags:
            return self._depends_on_data()
        try:
            layouts = _result_layouts(self.func, self.args, self.kwargs)
        except (NotImplementedError, RuntimeError) as error:
            if torch.Tag.dynamic_output_shape in self.func.tags or self.values != Values.NONE:
                return self._depends_on_data()
            if isinstance(error, NotImplementedError):
                raise RecordError(
                    f"{_graph.script_line()}: {self.func} has no kernel for the meta device, so "
                    "its results are unknown; give it one with torch.library.register_fake"
                ) from None
            raise
        flat: list[_Layout] = []
        _mapped(layouts, _Layout, flat.append)
        if (ran := self._run(flat)) is not None:
            return ran[0]
        for tensor in self.written:
            _buffers.forget(tensor)
        returned = _mapped(layouts, _Layout, lambda layout: _buffers.new_tensor(*layout))
        if self.kind.name == "all" and buffer_of(returned).is_backed:
            returned.fill_(True)
        return returned

    def is_on_device(self) -> bool:
        if any(buffer_of(tensor).on_device for tensor in self.inputs):
            return True
        if not self.inputs:  # C++ asks for the gradient's device, which it takes to be the CPU.
            return bool(torch._C._current_graph_task_id() >= 0)
        if Gpu.is_used or self.written or self.kind.name in _COPIES:
            return False
        return any(tensor.requires_grad for tensor in self.read)

    def add_kernels(self, results: Tensors) -> None:
        written = self.written if self.kind.is_in_place else [*self.written, *results]
        counted = written if Gpu.is_used else [*written, *(t for t in self.read if t.dim())]
        for tensor in counted:
            buffer_of(tensor).put_on_device()
        if not written or self.kind.name.startswith(("empty", "new_empty")):
            return
        if not Gpu.has_begun_steps and _kernels.has_shape_of_its_own(self.kind.name):
            _graph.mark_step()
        if self.func.namespace not in ("aten", "fsdp"):
            _graph.warn(f"{self.func} is not torch's own, and is priced by its bytes alone")
        stream = _graph.current_stream()
        for buffer in map(buffer_of, self.inputs):
            if buffer.pending:
                stream.follow(buffer.pending)
        for kernel in _kernels.describe(self.func, self.args, self.kwargs, self.read, written):
            stream.add(COMPUTATION, self.func._schema.name, kernel)
        for tensor in written if stream is _graph.callback_stream else ():
            buffer_of(tensor).pending = stream.tail


def _record(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    inputs = _tensors_in([args, tuple(kwargs.values())])
    device = kwargs.get("device")
    if device.type == "meta" if device is not None else any(each.is_meta for each in inputs):
        return func(*args, **kwargs)
    asks_for_gpu = device is not None and device.type == "cuda"
    if device is not None:
        kwargs = kwargs | {"device": _CPU}
    if kwargs.get("pin_memory"):
        kwargs = kwargs | {"pin_memory": False}
    if func is aten.index.Tensor:
        args = (args[0], _without_masks(args[1]))

    call = _Call(func, args, kwargs, inputs)
    returned = call.perform()
    Gpu.is_used |= asks_for_gpu
    if getattr(_thread, "to_host", False):
        for tensor in inputs[:1]:
            read_on_host(tensor)
    elif asks_for_gpu or call.is_on_device():
        call.add_kernels(_tensors_in([returned]))
        is_upload = asks_for_gpu and func is aten._to_copy.default and not inputs[0].is_meta
        if is_upload and not kwargs.get("non_blocking") and not buffer_of(inputs[0]).on_device:
            read_on_host(returned)
    return returned


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __torch_dispatch__(
        self, func: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch._C._get_dispatch_mode(_FAKE_MODE) is not None:  # DTensor is working out a shape.
            is_cuda = kwargs.get("device") is not None and kwargs["device"].type == "cuda"
            return func(*args, **kwargs | {"device": _CPU} if is_cuda else kwargs)
        if any(
            kind not in _PLAIN for kind in types
        ):  # A wrapper comes back with its plain tensors.
            return NotImplemented
        if isinstance(func, torch._ops.HigherOrderOperator):
            if func.name() != "run_dtensor_rng_op":  # which only sets the random state for another
                raise RecordError(f"{_graph.script_line()}: {func.name()} cannot be recorded")
            with self:
                return args[2](*args[3:], **kwargs)
        kind = _kind_of(func)
        if func in (aten.resize_.default, aten.resize_as_.default) and not args[0].is_meta:
            return _resize(args[0], getattr(args[1], "shape", args[1]))
        if func in _kernels.FUSED or _is_composite(func):  # Autograd splits these, if it is on.
            with self:
                return _kernels.FUSED.get(func, func.decompose)(*args, **kwargs)
        if kind.is_free:
            return func(*args, **kwargs)
        if kind.is_compound:
            with self:
                return func.redispatch(torch._C.DispatchKeySet(DispatchKey.CPU), *args, **kwargs)
        return _record(func, args, kwargs)


@cache
def _is_composite(func: Any) -> bool:
    with suppress(RuntimeError):
        key = DispatchKey.CompositeImplicitAutograd
        return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key) and not (
            torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), DispatchKey.CPU)
        )
    return False
