"""One rank of four, with the tensors of cuda_stand_in.py. torch's own functions take only real
tensors, so it calls the group as they would."""

import os
import time
from datetime import timedelta

import cuda_stand_in
import pytest
import torch
import torch.distributed as dist
import tutti_torch  # noqa: F401
from cuda_stand_in import Tensor, double

N = 4


def gpu(values, dtype=torch.float32):
    return Tensor([len(values)], dtype).copy_(torch.tensor(values, dtype=dtype))


def options(kind, **fields):
    made = kind()
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def subgroups(_, rank):
    """First, so that no communicator of the whole job has told the ranks their places."""
    group = [dist.new_group(members) for members in ([0, 2], [1, 3])][rank % 2]
    data = gpu([rank])
    group.allreduce([data]).wait()
    assert data.tolist() == [2 if rank % 2 == 0 else 4]


def reductions(world, rank):
    ops = dist.ReduceOp
    types = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
    types += [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
    for dtype in types:
        for op, result in ((ops.SUM, 10), (ops.PRODUCT, 24), (ops.MIN, 1), (ops.MAX, 4)):
            data = gpu([rank + 1] * 3, dtype)
            world.allreduce([data], op).wait()
            assert data.tolist() == [result] * 3, (dtype, op)
    data, flags = gpu([rank + 1]), gpu([rank == 1, False], torch.bool)
    world.allreduce([data], ops.AVG).wait()
    world.allreduce([flags]).wait()
    assert (data.tolist(), flags.tolist()) == ([2.5], [True, False])

    data = gpu([rank + 1])
    world.reduce([data], options(dist.ReduceOptions, rootRank=2)).wait()
    assert data.tolist() == [10 if rank == 2 else rank + 1]
    world.reduce_scatter([data], [[gpu([10 * peer + rank]) for peer in range(N)]]).wait()
    assert data.tolist() == [40 * rank + 6]
    world.allreduce([gpu([])]).wait()


def moves(world, rank):
    data = gpu([rank, -rank], torch.int16)
    world.broadcast([data], 3).wait()
    assert data.tolist() == [3, -3]

    wholes = [gpu([0] * N), gpu([0] * N)]
    world.allgather_into_tensor_coalesced(wholes, [gpu([rank]), gpu([2 * rank])]).wait()
    assert [whole.tolist() for whole in wholes] == [[0, 1, 2, 3], [0, 2, 4, 6]]
    parts = [gpu([-1] * peer) for peer in range(N)]
    world.allgather([parts], [gpu([rank] * rank)]).wait()
    assert [part.tolist() for part in parts] == [[], [1], [2, 2], [3, 3, 3]]

    world.alltoall_base(wholes[0], gpu([10 * rank + peer for peer in range(N)]), [], []).wait()
    assert wholes[0].tolist() == [10 * peer + rank for peer in range(N)]
    uneven = gpu([0] * 6)
    world.alltoall_base(uneven, gpu([rank] * rank * N), [0, 1, 2, 3], [rank] * N).wait()
    assert uneven.tolist() == [1, 2, 2, 3, 3, 3]

    parts, mine = [gpu([peer + 5]) for peer in range(N)], gpu([0])
    world.scatter([mine], [parts] if rank == 1 else [], 1).wait()
    assert mine.tolist() == [rank + 5]
    world.gather([parts] if rank == 2 else [], [gpu([-rank])], 2).wait()
    assert rank != 2 or [part.tolist() for part in parts] == [[0], [-1], [-2], [-3]]


def streams(world, rank):
    """The held GPU runs nothing, and afterwards whatever is not ordered, newest first."""
    for wait in (lambda work: work.wait(), lambda work: work.get_future().wait()):
        data, copy = gpu([0]), gpu([0])
        world.barrier().wait()
        double.double_hold(1)
        data.copy_(torch.tensor([rank + 1.0]))
        work = world.allreduce([data])
        wait(work)
        copy.copy_(data)
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="timed out"):
            work.wait(timedelta(seconds=0.01))
        double.double_hold(0)
        assert copy.tolist() == [10]
        assert work.is_success() and work.get_future().value() == [data]
        assert data._streams and cuda_stand_in.main_stream not in data._streams


def a_ring_in_which_all_send_first(world, rank):
    for number in range(2):
        received = [gpu([-1]), gpu([-1])]
        works = [world.send([gpu([10 * rank + number + i])], (rank + 1) % N) for i in (0, 5)]
        works += [world.recv([tensor], (rank - 1) % N) for tensor in received]
        for work in works:
            work.wait()
        first = 10 * ((rank - 1) % N) + number
        assert [tensor.tolist() for tensor in received] == [[first], [first + 5]]


def refusals(world, rank):
    with pytest.raises(RuntimeError, match="cannot have a tag"):
        world.send([gpu([1])], (rank + 1) % N, 7)
    with pytest.raises(RuntimeError, match="on both"):
        world._allgather_base(gpu([0] * N), torch.ones(1))
    on_host = torch.ones(1)
    dist.all_reduce(on_host)
    assert on_host.item() == N


def a_call_that_nobody_joins_times_out(world, rank):
    group = dist.new_group(timeout=timedelta(seconds=3))
    group.allreduce([gpu([1])]).wait()
    if rank == 0:
        work = group.allreduce([gpu([1])])
        while not work.is_completed():
            time.sleep(0.01)
        assert not work.is_success()
        for later in (work.wait, work.get_future().wait, lambda: group.allreduce([gpu([1])])):
            with pytest.raises(RuntimeError, match="timed out after 3 s"):
                later()
    world.barrier().wait()


dist.init_process_group("tutti")
cuda_stand_in.install()
del os.environ["RANK"], os.environ["WORLD_SIZE"]  # as after torch.multiprocessing.spawn
for check in (
    subgroups,
    reductions,
    moves,
    streams,
    a_ring_in_which_all_send_first,
    refusals,
    a_call_that_nobody_joins_times_out,
):
    check(dist.group.WORLD, dist.get_rank())
dist.destroy_process_group()
print("checked")
