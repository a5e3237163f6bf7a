"""A process group whose calls become nodes, each on its group's own stream as under NCCL.

Integers that are sent or broadcast reach their receivers, since shapes and pickled objects travel
so. Other collectives take every rank to hold the same values."""

from __future__ import annotations

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Work
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from tutti_record import _buffers, _graph
from tutti_record._buffers import Values, buffer_of, innermost
from tutti_record._graph import Gpu
from tutti_record._mailbox import Mailbox
from tutti_record._trace import COLLECTIVE, COLLECTIVES, RECEIVE, SEND, Attributes, RecordError

Tensors = list[torch.Tensor]
Delivery = Callable[[], object]


class _Future(torch.futures.Future):  # type: ignore[misc]
    """Done at once, as NCCL's are. Its callbacks run on a side stream, after the call."""

    def __init__(self, value: object, tail: tuple[int, ...]) -> None:
        super().__init__()
        self.set_result(value)
        self._tail = tail

    def then(self, callback: Callable[[Any], object]) -> _Future:
        with _graph.callback_stream as stream:
            stream.follow(self._tail)
            return _Future(callback(self), stream.tail)

    def wait(self) -> Any:
        _graph.current_stream().follow(self._tail)
        return super().wait()


class _Work(Work):  # type: ignore[misc]
    def __init__(self, node: int, results: Tensors, blocks_host: bool, deliver: Delivery | None):
        super().__init__()
        self._tail, self._results, self._blocks_host = (node,), results, blocks_host
        self._deliver = deliver

    def _conclude(self) -> None:
        deliver, self._deliver = self._deliver, None
        if deliver is not None:
            deliver()

    def wait(self, timeout: object = None) -> bool:
        self._conclude()
        _graph.current_stream().follow(self._tail)
        if self._blocks_host:
            _graph.block_host(self._tail)
        return True

    def is_completed(self) -> bool:
        self._conclude()
        return True

    def result(self) -> Tensors:
        return self._results

    def get_future(self) -> _Future:
        self._conclude()
        for tensor in _plain(self._results):
            buffer_of(tensor).pending = self._tail
        return _Future(self._results, self._tail)


def _plain(tensors: Sequence[torch.Tensor]) -> Tensors:
    return [innermost(t.wait() if isinstance(t, AsyncCollectiveTensor) else t) for t in tensors]


def _size(tensors: Sequence[torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in _plain(tensors))


def _travels(tensor: torch.Tensor) -> bool:
    is_float = tensor.is_floating_point() or tensor.is_complex()
    return not is_float and _buffers.keeps_values(tensor.numel(), tensor.dtype)


def _fill(target: torch.Tensor, source: torch.Tensor | None, factor: int = 1) -> None:
    """Gives a result the values of `source`, repeated to its size and times `factor`."""
    target = _plain([target])[0]
    source = None if source is None else _plain([source])[0]
    values = Values.NONE if source is None else buffer_of(source).values
    buffer = buffer_of(target)
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        fits = source is not None and source.numel() and target.numel() % source.numel() == 0
        if source is None or not fits or Values.NONE in (values, buffer.values):
            _buffers.forget(target)
            return
        repeated = source.reshape(-1).repeat(target.numel() // source.numel()).view(target.shape)
        target.data.copy_(repeated if factor == 1 else repeated * factor)
        buffer.values = min(values, buffer.values)


class RecordingGroup(dist.ProcessGroup):  # type: ignore[misc]
    supports_coalescing = supports_splitting = _supports_time_estimate = False

    def __init__(self, mailbox: Mailbox, name: str, ranks: list[int], rank: int, store: Any):
        super().__init__(rank, len(ranks))
        self._mailbox, self._ranks, self._rank, self._store = mailbox, ranks, rank, store
        self._name, self._description = name, ""
        # A job that starts afresh uses its groups' names again.
        self._key = name
        while _graph.trace.groups.setdefault(self._key, tuple(ranks)) != tuple(ranks):
            self._key += "+"
        self._streams: dict[object, _graph.Stream] = defaultdict(_graph.Stream)

    def getBackendName(self) -> str:  # noqa: N802 (torch's name)
        return "nccl"

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupName(self) -> str:  # noqa: N802
        return self._name

    def setGroupDesc(self, description: str) -> None:  # noqa: N802
        self._description = description

    def getGroupDesc(self) -> str:  # noqa: N802
        return self._description

    def get_group_store(self) -> Any:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        """Empty while torch sets the group up, or it would attach hooks that need C++."""
        is_set_up = self in dist.distributed_c10d._world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_set_up else []

    def _get_backend(self, device: torch.device) -> RecordingGroup:
        return self

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    def _add(
        self,
        node: tuple[int, str, Attributes],
        inputs: Tensors,
        outputs: Tensors,
        way: object = None,
        deliver: Delivery | None = None,
    ) -> _Work:
        stream, tensors = self._streams[way], _plain([*inputs, *outputs])
        stream.wait_stream(_graph.current_stream())
        for tensor in tensors:
            stream.follow(buffer_of(tensor).pending)
            if tensor.is_floating_point() and (tensor.numel() > 1 or not Gpu.is_used):
                buffer_of(tensor).put_on_device()
        on_host = not any(buffer_of(tensor).on_device for tensor in tensors)
        return _Work(stream.add(*node), outputs, on_host, deliver)

    def _collective(
        self, name: str, size: int, inputs: Tensors, outputs: Tensors, deliver: Any = None
    ) -> _Work:
        kind = COLLECTIVES.index(name)
        call: Attributes = {"comm_type": kind, "comm_size": size, "pg_name": self._key}
        return self._add((COLLECTIVE, name, call), inputs, outputs, None, deliver)

    def _next_key(self, *channel: object) -> str:
        name = ".".join(map(str, ("message", self._key, *channel)))
        _counts[name] += 1
        return f"{name}.{_counts[name]}"

    def _post(self, key: str, tensor: torch.Tensor) -> None:
        tensor = _plain([tensor])[0]
        values = buffer_of(tensor).values
        with torch._C._DisableTorchDispatch():
            numbers = (
                None if values == Values.NONE else torch._C.TensorBase.tolist(tensor.flatten())
            )
        self._mailbox.put(key, (values, numbers))

    def _delivery(self, key: str, sender: int, tensor: torch.Tensor) -> Delivery:
        def deliver() -> None:
            self._mailbox.await_message(self._ranks[sender], key)
            values, numbers = self._mailbox.get(key)
            source = None
            if numbers is not None:
                with torch._C._DisableTorchDispatch():
                    source = torch.tensor(numbers, dtype=tensor.dtype, device="cpu")
                buffer_of(source).values = values
            _fill(tensor, source)

        return deliver

    def _factor(self, opts: Any) -> int:
        op = dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
        return len(self._ranks) if op == dist.ReduceOp.SUM else 1

    def _reduce(self, name: str, tensors: Any, opts: Any) -> _Work:
        tensors = [tensors] if isinstance(tensors, torch.Tensor) else tensors
        for tensor in tensors:
            _fill(tensor, tensor, self._factor(opts))
        return self._collective(name, _size(tensors), [], tensors)

    def allreduce(self, tensors: Tensors, opts: Any = None) -> _Work:
        return self._reduce("all_reduce", tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any = None) -> _Work:
        return self._reduce("reduce", tensors, opts)

    def _from_root(self, opts: Any, tensor: torch.Tensor, parts: Tensors) -> Delivery | None:
        """The root has a part for each rank, or one for all."""
        root = int(getattr(opts, "rootRank", opts or 0))
        if not _travels(tensor):
            _fill(tensor, parts[self._rank % len(parts)] if self._rank == root else None)
            return None
        key = self._next_key("from", root)
        if self._rank != root:
            return self._delivery(f"{key}.{self._rank * (len(parts) != 1)}", root, tensor)
        for place, part in enumerate(parts):
            self._post(f"{key}.{place}", part)
        _fill(tensor, parts[self._rank % len(parts)])
        return None

    def broadcast(self, tensors: Tensors, opts: Any = None) -> _Work:
        deliver = self._from_root(opts, tensors[0], tensors)
        return self._collective("broadcast", _size(tensors), [], tensors, deliver)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> _Work:
        parts = inputs[0] if inputs else []
        deliver = self._from_root(opts, outputs[0], parts)
        return self._collective("scatter", _size(outputs) * self.size(), parts, outputs, deliver)

    def _gather(self, name: str, size: int, outputs: Tensors, inputs: Tensors) -> _Work:
        for place, output in enumerate(outputs):
            _fill(output, inputs[place % len(inputs)])
        return self._collective(name, size, inputs, outputs)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> _Work:
        flat = [part for parts in outputs for part in parts]
        return self._gather("all_gather", _size(flat) // self.size(), flat, inputs)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> _Work:
        return self._gather("gather", _size(inputs), outputs[0] if outputs else [], inputs)

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> _Work:
        return self._gather("gather", _size([input]), [output], [input])

    def all_gather_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> _Work:
        return self.all_gather_single_coalesced([output], [input])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> _Work:
        return self._gather("all_gather", _size(inputs), outputs, inputs)

    def _exchange(self, name: str, outputs: Tensors, inputs: Tensors) -> _Work:
        for output in outputs:
            _fill(output, None)
        return self._collective(name, _size(inputs), inputs, outputs)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> _Work:
        return self._exchange("reduce_scatter", outputs, inputs[0])

    def reduce_scatter_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> _Work:
        return self._exchange("reduce_scatter", [output], [input])

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> _Work:
        return self._exchange("reduce_scatter", outputs, inputs)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> _Work:
        return self._exchange("all_to_all", outputs, inputs)

    def all_to_all_single(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> _Work:
        if input_rows and sum(input_rows) != len(input):
            raise RecordError(
                f"{_graph.script_line()}: an AlltoAll's parts have {sum(input_rows)} of its "
                f"{len(input)} rows; a recording cannot take sizes from the values of a tensor"
            )
        if input_rows or output_rows or not _travels(input):
            return self._exchange("all_to_all", [output], [input])
        # Every rank is taken to send this one what it sends to itself.
        _fill(output, input.reshape(self.size(), -1)[self._rank])
        return self._collective("all_to_all", _size([input]), [input], [output])

    def barrier(self, opts: Any = None) -> _Work:
        return self._collective("barrier", 0, [], [])

    def monitored_barrier(self, *_: object, **__: object) -> None:
        self.barrier().wait()

    def _message(self, sender: int, receiver: int, tensors: Tensors, tag: int) -> Attributes:
        self._mailbox.want(self._ranks[sender + receiver - self._rank])
        # Chakra matches messages by their ends and their tag alone.
        group = 0 if self._key == "0" else zlib.crc32(self._key.encode())
        return {
            "comm_src": self._ranks[sender],
            "comm_dst": self._ranks[receiver],
            "comm_tag": (tag + group) & 0x7FFFFFFF,
            "comm_size": _size(tensors),
            "pg_name": self._key,
        }

    def send(self, tensors: Tensors, dst: int, tag: int = 0) -> _Work:
        if _travels(tensors[0]):
            self._post(self._next_key(self._rank, dst, tag), tensors[0])
        node = (SEND, "send", self._message(self._rank, dst, tensors, tag))
        return self._add(node, tensors, [], ("to", dst))

    def recv(self, tensors: Tensors, src: int, tag: int = 0) -> _Work:
        deliver = None
        if _travels(tensors[0]):
            deliver = self._delivery(self._next_key(src, self._rank, tag), src, tensors[0])
        else:
            _fill(tensors[0], None)
        node = (RECEIVE, "recv", self._message(src, self._rank, tensors, tag))
        return self._add(node, [], tensors, ("from", src), deliver)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> _Work:
        raise RecordError(f"{_graph.script_line()}: a recorded receive needs a source, as on a GPU")

    # Their other names, some of them only in some versions of torch.
    allreduce_coalesced, allgather_coalesced, alltoall_base = (
        allreduce,
        allgather,
        all_to_all_single,
    )
    _allgather_base, _reduce_scatter_base = all_gather_single, reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor, get_backend = gather_single, _get_backend


_counts: Counter[str] = Counter()
