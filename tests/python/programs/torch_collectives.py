"""One rank of three, checking every call of the back-end against arithmetic."""

import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import tutti_torch  # noqa: F401


def full(value, count=4, dtype=torch.float32):
    return torch.full((count,), value, dtype=dtype)


def reductions(rank):
    ops = dist.ReduceOp
    for op, expected in ((ops.SUM, 6), (ops.PRODUCT, 6), (ops.MIN, 1), (ops.MAX, 3), (ops.AVG, 2)):
        for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8):
            data = full(rank + 1, dtype=dtype)
            dist.all_reduce(data, op)
            assert data.tolist() == [expected] * 4

    flags = torch.tensor([rank == 1, False, True])
    dist.all_reduce(flags)
    assert flags.tolist() == [True, False, True]

    matrix = torch.ones(3, 4)
    dist.all_reduce(matrix[:, 1])
    assert matrix.tolist() == [[1, 3, 1, 1]] * 3

    data = full(rank + 1)
    dist.reduce(data, dst=2)
    assert data[0] == (6 if rank == 2 else rank + 1)

    mine = full(0, 2)
    dist.reduce_scatter(mine, [full(10 * peer + rank, 2) for peer in range(3)])
    assert mine.tolist() == [30 * rank + 3] * 2
    dist.all_reduce(full(0, 0))


def movements(rank):
    data = full(rank, dtype=torch.complex64)
    dist.broadcast(data, src=1)
    assert data.tolist() == [1] * 4

    parts = [full(-1) for _ in range(3)]
    dist.all_gather(parts, full(rank))
    assert [part[0] for part in parts] == [0, 1, 2]

    whole = full(-1, 3)
    dist.all_gather_into_tensor(whole, full(rank, 1))
    assert whole.tolist() == [0, 1, 2]

    dist.gather(full(rank + 5), parts if rank == 1 else None, dst=1)
    assert parts[2][0] == (7 if rank == 1 else 2)

    mine = full(-1)
    dist.scatter(mine, [full(10 + peer) for peer in range(3)] if rank == 2 else None, src=2)
    assert mine[0] == 10 + rank

    dist.all_to_all_single(whole, torch.arange(3.0) + 10 * rank)
    assert whole.tolist() == [rank, 10 + rank, 20 + rank]

    uneven = full(-1, 3 * rank)
    dist.all_to_all_single(uneven, full(rank, 3), [rank] * 3, [0, 1, 2])
    assert uneven.tolist() == [peer for peer in range(3) for _ in range(rank)]

    objects = [None] * 3
    dist.all_gather_object(objects, "x" * rank)
    assert objects == ["", "x", "xx"]


def overlapping(rank):
    large, received = full(rank, 1 << 18), full(-1, 1 << 18)
    works = [dist.isend(large, (rank + 1) % 3), dist.irecv(received, (rank - 1) % 3)]
    sums = [full(rank + step) for step in range(3)]
    works += [dist.all_reduce(data, async_op=True) for data in sums]
    assert works[-1].get_future().wait()[0][0] == 9
    for work in works:
        work.wait()
    assert received[-1] == (rank - 1) % 3
    assert [data[0] for data in sums] == [3, 6, 9]

    for members in ([0, 2], [1, 2], [0, 2]):
        group, data = dist.new_group(members), full(rank + 1)
        if rank in members:
            dist.all_reduce(data, group=group)
            assert data[0] == sum(members) + 2
    dist.barrier()


def faults(rank):
    with pytest.raises(RuntimeError, match="cannot reduce"):
        dist.all_reduce(full(1), dist.ReduceOp.BXOR)
    group = dist.new_group()  # Its failure must not reach a rank that is still in an earlier call.
    with pytest.raises(RuntimeError, match="count"):
        dist.all_reduce(full(1, 100000 + rank), group=group)


dist.init_process_group("tutti", timeout=timedelta(seconds=60))
for check in (reductions, movements, overlapping, faults):
    check(dist.get_rank())
sys.stdout.write("checked\n")
dist.destroy_process_group()
