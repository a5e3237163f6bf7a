"""Stands in for torch.cuda and torch.accelerator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import torch.cuda.nccl
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext

from tutti_record import _graph
from tutti_record._graph import Gpu, trace
from tutti_record._trace import RecordError

# A script that asks is told of a GPU with all of today's features. The replay chooses the real one.
_PROPERTIES = SimpleNamespace(
    name="tutti record", major=9, minor=0, total_memory=80 << 30, multi_processor_count=132
)
_RNG_STATE_BYTES = 16
_ANY_GPU = torch.device("cuda")


def _giving(value: object) -> Callable[..., Any]:
    return lambda *_, **__: value


def _set_device(device: Any) -> None:
    index = device if isinstance(device, int) else torch.device(device).index
    Gpu.device = Gpu.device if index is None else torch.device("cuda", index)


def _refuse_graphs(*_: object, **__: object) -> NoReturn:
    raise RecordError(f"{_graph.script_line()}: CUDA graphs cannot be recorded; turn them off")


def _memory_stats(*_: object) -> dict[str, int]:
    stats: dict[str, int] = defaultdict(int)
    for kind in ("allocated", "active", "reserved", "requested"):
        stats[f"{kind}_bytes.all.current"] = Gpu.allocated
        stats[f"{kind}_bytes.all.peak"] = trace.peak_memory
    return stats


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: object = None) -> Any:
        return torch._C.Generator()


def _named(device: object) -> object:
    is_gpu = type(device) is int or device in ("cuda", _ANY_GPU)
    return Gpu.device if is_gpu else device


class _NamedDevices(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if kwargs and "device" in kwargs:
            kwargs = kwargs | {"device": _named(kwargs["device"])}
        elif args and type(args[0]) is int and func in (torch.device, torch._C._nn._parse_to):
            args = (f"cuda:{args[0]}", *args[1:])
        return func(*args, **kwargs or {})


def named_devices() -> Any:
    """A torch that was built without CUDA knows neither the device 0 nor which GPU "cuda" is."""
    return nullcontext() if torch.backends.cuda.is_built() else _NamedDevices()


def _tame_contexts() -> None:
    set_default, profile = DeviceContext.__init__, torch.autograd.profiler.profile.__init__
    DeviceContext.__init__ = lambda self, device: set_default(self, _named(device))
    torch.autograd.profiler.profile.__init__ = lambda *args, **kwargs: profile(
        *args, **kwargs | {"use_device": None}
    )


def _autocast_on_cpu(function: Callable[..., Any], n_values: int) -> Callable[..., Any]:
    """Autocast for CUDA would pass the recorded tensors by."""

    def redirected(*args: Any, **kwargs: Any) -> Any:
        device = kwargs.pop("device_type", args[0] if len(args) > n_values else "cuda")
        return function("cpu" if device == "cuda" else device, *args[len(args) - n_values :])

    return redirected


def _replace(module: Any, functions: dict[str, Any]) -> None:
    for name, function in functions.items():
        setattr(module, name, function)


def install(n_devices: int) -> None:
    nothing, context = _giving(None), _giving(nullcontext())
    streams = {
        "current_stream": _graph.current_stream,
        "set_stream": _graph.set_stream,
        "synchronize": _graph.synchronize,
    }
    classes = {"Stream": _graph.Stream, "Event": _graph.Event}
    contexts = dict.fromkeys(("stream", "StreamContext"), _graph.on_stream)
    common = streams | {
        "is_available": _giving(True),
        "device_count": _giving(n_devices),
        "memory_stats": _memory_stats,
        "get_memory_info": lambda *_: (_PROPERTIES.total_memory,) * 2,
    }
    common |= dict.fromkeys(("memory_allocated", "memory_reserved"), lambda *_, **__: Gpu.allocated)
    peaks = ("max_memory_allocated", "max_memory_reserved")
    common |= dict.fromkeys(peaks, lambda *_, **__: trace.peak_memory)
    common |= dict.fromkeys(("empty_cache", "reset_peak_memory_stats"), nothing)
    common |= dict.fromkeys(
        ("reset_accumulated_memory_stats", "reset_max_memory_allocated"), nothing
    )

    def rng_state(*_: object, **__: object) -> torch.Tensor:
        return torch.zeros(_RNG_STATE_BYTES, dtype=torch.uint8, device="cpu")

    ignored = ["_lazy_init", "init", "set_rng_state", "set_rng_state_all", "ipc_collect"]
    ignored += ["manual_seed", "manual_seed_all", "set_per_process_memory_fraction"]
    replaced = (common | classes | contexts | dict.fromkeys(ignored, nothing)) | (
        {
            "current_device": lambda: Gpu.device.index,
            "set_device": _set_device,
            "device": context,
            "device_of": context,
            "default_stream": _giving(_graph.default_stream),
            "is_bf16_supported": _giving(True),
            "is_current_stream_capturing": _giving(False),
            "get_device_properties": _giving(_PROPERTIES),
            "get_device_name": _giving(_PROPERTIES.name),
            "get_device_capability": _giving((_PROPERTIES.major, _PROPERTIES.minor)),
            "mem_get_info": common["get_memory_info"],
            "memory_summary": _giving(""),
            "get_rng_state": rng_state,
            "get_rng_state_all": lambda: [rng_state()] * n_devices,
            "initial_seed": torch.initial_seed,
            "graph": _refuse_graphs,
            "make_graphed_callables": _refuse_graphs,
        }
    )
    _replace(torch.cuda, replaced)
    for module in (torch.cuda.memory, torch.cuda.random):
        _replace(
            module, {name: getattr(torch.cuda, name) for name in vars(module).keys() & replaced}
        )
    _replace(torch.cuda.nvtx, dict.fromkeys(("range_push", "range_pop", "mark"), nothing))
    _replace(torch.cuda.profiler, dict.fromkeys(("start", "stop"), nothing))
    torch.cuda.nccl.version = _giving((2, 27, 0))
    _replace(torch.accelerator, common | {"device_index": context})
    _replace(
        torch.accelerator,
        {
            "current_accelerator": _giving(_ANY_GPU),
            "current_device_index": torch.cuda.current_device,
            "set_device_index": _set_device,
        },
    )
    # A script for CPUs overlaps its calls as it would on a GPU.
    _replace(torch.cpu, streams | classes | contexts)
    _replace(torch, classes | {"Generator": _Generator})
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        setattr(torch, name, _autocast_on_cpu(getattr(torch, name), 0))
    for name in ("set_autocast_enabled", "set_autocast_dtype"):
        setattr(torch, name, _autocast_on_cpu(getattr(torch, name), 1))
    torch._C._get_accelerator = _giving(_ANY_GPU)
    _tame_contexts()
    # With these, a request for a CUDA tensor reaches the operators without asking the driver.
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
