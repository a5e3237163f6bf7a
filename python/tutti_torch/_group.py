"""torch's collectives as HCCL's. For tensors on a GPU, _gpu.py takes those calls over."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import c_uint64
from datetime import timedelta
from functools import partial, wraps
from typing import Any, ParamSpec

import torch
import torch.distributed as dist

from tutti_torch import _job, _tags
from tutti_torch._gpu import Gpu
from tutti_torch._gpu_queue import GpuCall, GpuWork
from tutti_torch._lane import Ending, Lane, call, enter
from tutti_torch._tensors import Staging, extent, reducible_type, reduction, starts, unit
from tutti_torch._work import Tensors, TuttiWork

_LAST_CALLS_SECONDS = 0.6  # as HcclCommDestroy gives those that it knows of
_MAX_UNCLAIMED = 16

_P = ParamSpec("_P")
AnyWork = TuttiWork | GpuWork


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise RuntimeError(f"tutti takes one tensor a call, not {len(items)}")
    return items[0]


def _op(options: Any) -> dist.ReduceOp:
    """C++ and Python callers give options, a bare reduction, or nothing."""
    return dist.ReduceOp.SUM if options is None else getattr(options, "reduceOp", options)


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options or 0))


def _blocks(counts: Sequence[int], scale: int) -> tuple[object, object]:
    array = c_uint64 * len(counts)
    scaled = [count * scale for count in counts]
    return array(*scaled), array(*starts(scaled))


def _check_total(tensor: torch.Tensor, count: int, name: str) -> None:
    if tensor.numel() != count:
        raise RuntimeError(f"the {name} has {tensor.numel()} elements, where {count} are needed")


def _check_alike(tensors: Sequence[torch.Tensor], like: torch.Tensor, n_tensors: int) -> None:
    if len(tensors) != n_tensors or any(tensor.dtype != like.dtype for tensor in tensors):
        raise RuntimeError(f"this call needs {n_tensors} tensors of {like.dtype} there")


def _is_tagged(tensors: Tensors, tag: int) -> bool:
    if tag != 0 and _only(tensors).is_cuda:
        raise RuntimeError("messages between GPUs are matched in order, and cannot have a tag")
    return tag != 0


def _collective(method: Callable[_P, AnyWork]) -> Callable[_P, AnyWork]:
    """Tells the library of a call that is refused here, as an empty one.

    Otherwise this rank's next call would meet the one that the other ranks are still in.
    """

    @wraps(method)
    def counted(*args: _P.args, **kwargs: _P.kwargs) -> AnyWork:
        group: Any = args[0]
        try:
            return method(*args, **kwargs)
        except Exception:
            with suppress(RuntimeError):
                group._start(Staging(), [], "HcclAllReduce", None, None, 0, 0, 0).is_claimed = True
            raise

    return counted


class ProcessGroupTutti(dist.ProcessGroup):  # type: ignore[misc]
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._rank, self._size, self._name = rank, size, ""
        self._comm, self._tagged_comm = _job.join(store, rank, size, timeout)
        self._gpu = Gpu(store, rank, size, timeout)
        # Sends and receives must not wait behind each other, or behind collectives.
        self._lanes: dict[object, Lane] = {None: Lane()}
        self._inboxes: dict[int, _tags.Inbox] = {}
        self._unclaimed: deque[AnyWork] = deque(maxlen=_MAX_UNCLAIMED)
        self._lock = threading.Lock()
        _open_groups.add(self)

    def getBackendName(self) -> str:  # noqa: N802 (torch's name)
        return "tutti"

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupName(self) -> str:  # noqa: N802
        return self._name

    def shutdown(self) -> None:
        if self._lanes:
            enter()
            lanes, self._lanes = self._lanes, {}
            for lane in lanes.values():
                lane.flush(_LAST_CALLS_SECONDS)
            for comm in (self._tagged_comm, self._comm):
                call("HcclCommDestroy", comm)
                comm.value = None  # for the calls that lanes have yet to make
            for lane in lanes.values():
                lane.close()
            self._gpu.close(_LAST_CALLS_SECONDS)

    def __del__(self) -> None:
        with suppress(RuntimeError, AttributeError):
            self.shutdown()

    def _check_open(self) -> None:
        if not self._lanes:
            raise RuntimeError("this process group has been destroyed")

    def _lane(self, way: object) -> Lane:
        self._check_open()
        enter()
        return self._lanes.get(way) or self._lanes.setdefault(way, Lane())

    def _work(self, ending: Ending | GpuCall, results: Tensors) -> AnyWork:
        """Older torch forgets a work's Python half unless Python holds it until C++ waits."""
        work = (
            GpuWork(ending, results) if isinstance(ending, GpuCall) else TuttiWork(ending, results)
        )
        with self._lock:
            while self._unclaimed and self._unclaimed[0].is_claimed:
                self._unclaimed.popleft()
            self._unclaimed.append(work)
        return work

    def _start(
        self, staging: Staging, results: Tensors, name: str, *arguments: object, way: object = None
    ) -> AnyWork:
        if staging.held and staging.held[0].is_cuda:
            self._check_open()
            return self._work(self._gpu.start(staging, name, *arguments), results)
        lane = self._lane(way)
        issue = partial(call, name, *arguments, self._comm, lane.stream)
        ending = lane.start(staging.starts, issue, staging.finishes, staging.held)
        return self._work(ending, results)

    def _reduce_in_place(
        self, staging: Staging, results: Tensors, data: torch.Tensor, options: Any
    ) -> AnyWork:
        data = staging.target(data, reducible_type(data, _op(options)))
        staging.average(data, _op(options), self._size)
        what = (*extent(data), reduction(data, _op(options)))
        return self._start(staging, results, "HcclAllReduce", *[data.data_ptr()] * 2, *what)

    @_collective
    def allreduce(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        return self._reduce_in_place(Staging(), tensors, _only(tensors), opts)

    @_collective
    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        _check_alike(tensors, tensors[0], len(tensors))
        return self._reduce_in_place(staging, tensors, staging.joined_targets(tensors, True), opts)

    @_collective
    def reduce(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        data = staging.target(_only(tensors), reducible_type(tensors[0], _op(opts)))
        if self._rank == _root(opts):
            staging.average(data, _op(opts), self._size)
        what = (*extent(data), reduction(data, _op(opts)), _root(opts))
        return self._start(staging, tensors, "HcclReduce", *[data.data_ptr()] * 2, *what)

    @_collective
    def broadcast(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        data = staging.target(_only(tensors))
        what = (data.data_ptr(), *extent(data), _root(opts))
        return self._start(staging, tensors, "HcclBroadcast", *what)

    def _gather_all(
        self, staging: Staging, results: Tensors, whole: torch.Tensor, mine: torch.Tensor
    ) -> AnyWork:
        _check_alike([whole], mine, 1)
        _check_total(whole, mine.numel() * self._size, "output")
        buffers = (staging.source(mine).data_ptr(), whole.data_ptr())
        return self._start(staging, results, "HcclAllGather", *buffers, *extent(mine))

    @_collective
    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> AnyWork:
        staging, results, mine = Staging(), _only(outputs), _only(inputs)
        _check_alike(results, mine, self._size)
        whole, counts = staging.joined_targets(results), [part.numel() for part in results]
        if len(set(counts)) == 1:
            return self._gather_all(staging, results, whole, mine)
        dtype, scale = unit(mine)
        sent = (staging.source(mine).data_ptr(), mine.numel() * scale)
        received = (whole.data_ptr(), *_blocks(counts, scale))
        return self._start(staging, results, "HcclAllGatherV", *sent, *received, dtype)

    @_collective
    def _allgather_base(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> AnyWork:
        staging = Staging()
        return self._gather_all(staging, [output], staging.target(output), input)

    @_collective
    def _reduce_scatter_base(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> AnyWork:
        return self._reduce_and_scatter(Staging(), output, input, opts)

    def _reduce_and_scatter(
        self, staging: Staging, output: torch.Tensor, input: torch.Tensor, opts: Any
    ) -> AnyWork:
        _check_alike([input], output, 1)
        _check_total(input, output.numel() * self._size, "input")
        mine = staging.target(output, reducible_type(output, _op(opts)))
        staging.average(mine, _op(opts), self._size)
        buffers = (staging.source(input, mine.dtype).data_ptr(), mine.data_ptr())
        what = (*extent(mine), reduction(mine, _op(opts)))
        return self._start(staging, [output], "HcclReduceScatter", *buffers, *what)

    @_collective
    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> AnyWork:
        staging = Staging()
        _check_alike(_only(inputs), _only(outputs), self._size)
        whole = staging.joined_sources(_only(inputs))
        return self._reduce_and_scatter(staging, _only(outputs), whole, opts)

    @_collective
    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> AnyWork:
        return self._each(self._allgather_base, outputs, inputs, opts)

    @_collective
    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> AnyWork:
        return self._each(self._reduce_scatter_base, outputs, inputs, opts)

    def _each(
        self, collective: Callable[..., AnyWork], outputs: Tensors, inputs: Tensors, opts: Any
    ) -> AnyWork:
        if len(outputs) != len(inputs):
            raise RuntimeError(f"there are {len(outputs)} outputs for {len(inputs)} inputs")
        if len({tensor.device for tensor in outputs}) > 1:
            raise RuntimeError("a call has tensors on several devices")
        last = None
        for output, input in zip(outputs, inputs):
            last = collective(output, input, opts)
            last.is_claimed = True
        if isinstance(last, GpuWork):
            return self._work(last.call, outputs)
        return self._work(self._lane(None).start((), lambda: None, (), None), outputs)

    def _exchange(
        self,
        staging: Staging,
        results: Tensors,
        sent: tuple[torch.Tensor, Sequence[int]],
        received: tuple[torch.Tensor, Sequence[int]],
    ) -> AnyWork:
        _check_alike([sent[0]], received[0], 1)
        dtype, scale = unit(sent[0])
        arguments: list[object] = []
        for name, (tensor, counts) in (("input", sent), ("output", received)):
            if len(counts) != self._size:
                raise RuntimeError(f"the {name} has {len(counts)} parts for {self._size} ranks")
            _check_total(tensor, sum(counts), name)
            arguments += [tensor.data_ptr(), *_blocks(counts, scale), dtype]
        return self._start(staging, results, "HcclAlltoAllV", *arguments)

    @_collective
    def alltoall_base(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> AnyWork:
        staging = Staging()
        source, target = staging.source(input), staging.target(output)
        if not output_rows and not input_rows:
            _check_alike([target], source, 1)
            _check_total(target, source.numel() // self._size * self._size, "output")
            count, dtype = extent(source)
            block = (count // self._size, dtype)
            buffers = (source.data_ptr(), *block, target.data_ptr(), *block)
            return self._start(staging, [output], "HcclAlltoAll", *buffers)
        sent, received = self._split(source, input_rows), self._split(target, output_rows)
        return self._exchange(staging, [output], (source, sent), (target, received))

    def _split(self, tensor: torch.Tensor, rows: Sequence[int]) -> list[int]:
        if not rows:
            return [tensor.numel() // self._size] * self._size
        return [n_rows * tensor.shape[1:].numel() for n_rows in rows]

    @_collective
    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        _check_alike([*inputs, *outputs], inputs[0], 2 * self._size)
        sent = (staging.joined_sources(inputs), [part.numel() for part in inputs])
        received = (staging.joined_targets(outputs), [part.numel() for part in outputs])
        return self._exchange(staging, outputs, sent, received)

    @_collective
    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> AnyWork:
        mine = _only(inputs)
        nothing = [mine.new_empty(0)] * self._size
        to_root = [mine if rank == _root(opts) else nothing[0] for rank in range(self._size)]
        return self.alltoall(_only(outputs) if self._rank == _root(opts) else nothing, to_root)

    @_collective
    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> AnyWork:
        staging, source = Staging(), None
        mine = staging.target(_only(outputs))
        if self._rank == _root(opts):
            _check_alike(_only(inputs), mine, self._size)
            whole = staging.joined_sources(_only(inputs))
            _check_total(whole, mine.numel() * self._size, "input")
            source = whole.data_ptr()
        what = (source, mine.data_ptr(), *extent(mine), _root(opts))
        return self._start(staging, outputs, "HcclScatter", *what)

    def barrier(self, opts: Any = None) -> AnyWork:
        self._gpu.drain()
        return self._start(Staging(), [], "HcclBarrier")

    def send(self, tensors: Tensors, dst: int, tag: int = 0) -> AnyWork:
        if _is_tagged(tensors, tag):
            lane = self._lane(("tagged to", dst))
            ending = _tags.send(self._tagged_comm, lane, _only(tensors), dst, tag)
            return self._work(ending, tensors)
        staging = Staging()
        data = staging.source(_only(tensors))
        what = (data.data_ptr(), *extent(data), dst)
        return self._start(staging, tensors, "HcclSend", *what, way=("to", dst))

    def recv(self, tensors: Tensors, src: int, tag: int = 0) -> AnyWork:
        if _is_tagged(tensors, tag):
            lane = self._lane(("tagged from", src))
            inbox = self._inboxes.setdefault(src, _tags.Inbox(self._tagged_comm, lane, src))
            return self._work(inbox.receive(_only(tensors), tag), tensors)
        staging = Staging()
        data = staging.target(_only(tensors))
        what = (data.data_ptr(), *extent(data), src)
        return self._start(staging, tensors, "HcclRecv", *what, way=("from", src))

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> AnyWork:
        raise RuntimeError("tutti cannot receive from any rank; give src")

    # Their names in newer versions of torch.
    all_gather_single = _allgather_base
    reduce_scatter_single = _reduce_scatter_base
    all_to_all_single = alltoall_base


_open_groups: weakref.WeakSet[ProcessGroupTutti] = weakref.WeakSet()


@atexit.register
def _leave() -> None:
    """A rank that just exits would look lost to peers that are still in their last call."""
    for group in list(_open_groups):
        with suppress(RuntimeError):
            group.shutdown()
