"""torch's collectives as HCCL's. For tensors on a GPU, _gpu.py takes those calls over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any, ParamSpec

import torch
import torch.distributed as dist

from tutti_torch import _sparse
from tutti_torch._base import AnyWork
from tutti_torch._gpu_queue import GpuWork
from tutti_torch._messages import GroupWithMessages
from tutti_torch._monitor import Monitor
from tutti_torch._tensors import (
    Staging,
    bitwise,
    blocks,
    check_alike,
    check_total,
    extent,
    only,
    reducible_type,
    reduction,
    unit,
)
from tutti_torch._work import Tensors

_P = ParamSpec("_P")


def _op(options: Any) -> dist.ReduceOp:
    """C++ and Python callers give options, a bare reduction, or nothing."""
    return dist.ReduceOp.SUM if options is None else getattr(options, "reduceOp", options)


def _root(options: Any) -> int:
    return int(getattr(options, "rootRank", options or 0))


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


class ProcessGroupTutti(GroupWithMessages):
    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(store, rank, size, timeout)
        self._monitor, self._timeout = Monitor(store, rank, size), timeout

    def _reduce_in_place(
        self, staging: Staging, results: Tensors, data: torch.Tensor, options: Any
    ) -> AnyWork:
        if combine := bitwise(data, _op(options)):
            data = staging.target(data)
            return self._gather_all(
                staging, results, staging.combined(data, combine, self._size), data
            )
        data = staging.target(data, reducible_type(data, _op(options)))
        staging.average(data, _op(options), self._size)
        what = (*extent(data), reduction(data, _op(options)))
        return self._start(staging, results, "HcclAllReduce", *[data.data_ptr()] * 2, *what)

    @_collective
    def allreduce(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        if not only(tensors).is_cuda and tensors[0].is_sparse and _op(opts) == dist.ReduceOp.SUM:
            ending = _sparse.all_reduce(self._comm, self._lane(None), tensors[0], self._size)
            return self._work(ending, tensors, "sparse_all_reduce")
        return self._reduce_in_place(Staging(), tensors, tensors[0], opts)

    @_collective
    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        check_alike(tensors, tensors[0], len(tensors))
        return self._reduce_in_place(staging, tensors, staging.joined_targets(tensors, True), opts)

    @_collective
    def reduce(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        if bitwise(only(tensors), _op(opts)):
            total = tensors[0] if self._rank == _root(opts) else staging.joined_sources(tensors)
            return self._reduce_in_place(staging, tensors, total, opts)
        data = staging.target(tensors[0], reducible_type(tensors[0], _op(opts)))
        if self._rank == _root(opts):
            staging.average(data, _op(opts), self._size)
        what = (*extent(data), reduction(data, _op(opts)), _root(opts))
        return self._start(staging, tensors, "HcclReduce", *[data.data_ptr()] * 2, *what)

    @_collective
    def broadcast(self, tensors: Tensors, opts: Any = None) -> AnyWork:
        staging = Staging()
        data = staging.target(only(tensors))
        what = (data.data_ptr(), *extent(data), _root(opts))
        return self._start(staging, tensors, "HcclBroadcast", *what)

    def _gather_all(
        self, staging: Staging, results: Tensors, whole: torch.Tensor, mine: torch.Tensor
    ) -> AnyWork:
        check_alike([whole], mine, 1)
        check_total(whole, mine.numel() * self._size, "output")
        buffers = (staging.source(mine).data_ptr(), whole.data_ptr())
        return self._start(staging, results, "HcclAllGather", *buffers, *extent(mine))

    @_collective
    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> AnyWork:
        staging, results, mine = Staging(), only(outputs), only(inputs)
        check_alike(results, mine, self._size)
        whole, counts = staging.joined_targets(results), [part.numel() for part in results]
        if len(set(counts)) == 1:
            return self._gather_all(staging, results, whole, mine)
        dtype, scale = unit(mine)
        sent = (staging.source(mine).data_ptr(), mine.numel() * scale)
        received = (whole.data_ptr(), *blocks(counts, scale))
        return self._start(staging, results, "HcclAllGatherV", *sent, *received, dtype)

    @_collective
    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, opts: Any = None
    ) -> AnyWork:
        staging, results = Staging(), [part for parts in outputs for part in parts]
        check_alike([*inputs, *results], inputs[0], (1 + self._size) * len(inputs))
        for part, like in zip(results, inputs * self._size):
            check_total(part, like.numel(), "output")
        mine = staging.joined_sources(inputs)
        return self._gather_all(staging, results, staging.joined_targets(results), mine)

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
        check_alike([input], output, 1)
        check_total(input, output.numel() * self._size, "input")
        if bitwise(output, _op(opts)):
            whole = staging.joined_sources([input])
            return self._reduce_whole(staging, output, whole, self._rank * output.numel(), opts)
        mine = staging.target(output, reducible_type(output, _op(opts)))
        staging.average(mine, _op(opts), self._size)
        buffers = (staging.source(input, mine.dtype).data_ptr(), mine.data_ptr())
        what = (*extent(mine), reduction(mine, _op(opts)))
        return self._start(staging, [output], "HcclReduceScatter", *buffers, *what)

    def _reduce_whole(
        self, staging: Staging, output: torch.Tensor, whole: torch.Tensor, start: int, opts: Any
    ) -> AnyWork:
        """For what neither HCCL nor NCCL scatters: all ranks get the whole, and keep their part."""
        mine = staging.target(output)
        part = whole[start : start + mine.numel()].view(mine.shape)
        staging.finishes.insert(0, lambda: mine.data.copy_(part))
        return self._reduce_in_place(staging, [output], whole, opts)

    @_collective
    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> AnyWork:
        staging, mine, counts = Staging(), only(outputs), [part.numel() for part in only(inputs)]
        check_alike(inputs[0], mine, self._size)
        whole = staging.joined_sources(inputs[0])
        if len(set(counts)) == 1:
            return self._reduce_and_scatter(staging, mine, whole, opts)
        check_total(mine, counts[self._rank], "output")
        return self._reduce_whole(staging, mine, whole, sum(counts[: self._rank]), opts)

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
        check_alike([sent[0]], received[0], 1)
        dtype, scale = unit(sent[0])
        arguments: list[object] = []
        for name, (tensor, counts) in (("input", sent), ("output", received)):
            if len(counts) != self._size:
                raise RuntimeError(f"the {name} has {len(counts)} parts for {self._size} ranks")
            check_total(tensor, sum(counts), name)
            arguments += [tensor.data_ptr(), *blocks(counts, scale), dtype]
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
            check_alike([target], source, 1)
            check_total(target, source.numel() // self._size * self._size, "output")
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
        check_alike([*inputs, *outputs], inputs[0], 2 * self._size)
        sent = (staging.joined_sources(inputs), [part.numel() for part in inputs])
        received = (staging.joined_targets(outputs), [part.numel() for part in outputs])
        return self._exchange(staging, outputs, sent, received)

    @_collective
    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> AnyWork:
        mine = only(inputs)
        nothing = [mine.new_empty(0)] * self._size
        to_root = [mine if rank == _root(opts) else nothing[0] for rank in range(self._size)]
        return self.alltoall(only(outputs) if self._rank == _root(opts) else nothing, to_root)

    @_collective
    def gather_into_tensor(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> AnyWork:
        staging, count, root = Staging(), input.numel(), _root(opts)
        sent = [count * (rank == root) for rank in range(self._size)]
        received = [count * (self._rank == root)] * self._size
        source = staging.source(input)
        whole = staging.target(output) if self._rank == root else input.new_empty(0)
        return self._exchange(staging, [output], (source, sent), (whole, received))

    @_collective
    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> AnyWork:
        staging, source = Staging(), None
        mine = staging.target(only(outputs))
        if self._rank == _root(opts):
            check_alike(only(inputs), mine, self._size)
            whole = staging.joined_sources(only(inputs))
            check_total(whole, mine.numel() * self._size, "input")
            source = whole.data_ptr()
        what = (source, mine.data_ptr(), *extent(mine), _root(opts))
        return self._start(staging, outputs, "HcclScatter", *what)

    def barrier(self, opts: Any = None) -> AnyWork:
        self._gpu.drain()
        return self._start(Staging(), [], "HcclBarrier")

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        seconds = (self._timeout if timeout is None else timeout).total_seconds()
        self._monitor.barrier(seconds, wait_all_ranks)

    # Their names in newer versions of torch.
    all_gather_single = _allgather_base
    reduce_scatter_single = _reduce_scatter_base
    all_to_all_single = alltoall_base
    all_gather_single_coalesced = allgather_into_tensor_coalesced
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced
    gather_single = gather_into_tensor
