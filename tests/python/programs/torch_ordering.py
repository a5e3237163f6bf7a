"""One rank of two. Rank 1 is late for each check, so that rank 0's calls are still in flight."""

import os
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import tutti_torch  # noqa: F401
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel


def full(value, count=4):
    return torch.full((count,), float(value))


def strided(value):
    return torch.full((3, 2), float(value)).t()


def tags(rank):
    counts = {7: 1 << 18, 0: 2, 3: 0, -1: 5}
    if rank == 0:
        works = [dist.isend(full(tag, count), 1, tag=tag) for tag, count in counts.items()]
        works += [dist.isend(strided(value), 1, tag=9) for value in (1, 2)]
        for work in works:
            work.wait()
        dist.send(full(0, 3), 1, tag=4)
        return
    for tag, count in reversed(counts.items()):
        data = full(99, count)
        dist.recv(data, 0, tag=tag)
        assert data.tolist() == [tag] * count
    for value in (1, 2):
        data = strided(0)
        dist.recv(data, 0, tag=9)
        assert data.tolist() == [[value] * 3] * 2
    with pytest.raises(RuntimeError, match="12 bytes with tag 4, where 16"):
        dist.recv(full(0), 0, tag=4)


def a_barrier_ends_earlier_calls(rank):
    parts, mean = [full(0), full(0)], full(4 * rank)
    dist.all_gather(parts, full(rank + 1), async_op=True)
    dist.all_reduce(mean, dist.ReduceOp.AVG, async_op=True)
    dist.barrier()
    assert [part[0] for part in (*parts, mean)] == [1, 2, 2]


def calls_see_earlier_results(rank):
    matrix, mine = torch.full((2, 2), rank + 1.0), full(0, 2)
    for view in (matrix, matrix.t(), matrix.t(), matrix):
        dist.all_reduce(view, async_op=True)
    dist.reduce_scatter(mine, list(matrix))
    assert (matrix.tolist(), mine.tolist()) == ([[3 * 2**3] * 2] * 2, [3 * 2**4] * 2)


def unusual_tensors(rank):
    whole = full(0, 2)
    dist.all_gather_into_tensor(whole, torch.tensor([(rank + 1) * 1j]).conj().imag)
    assert whole.tolist() == [-1, -2]
    with torch.inference_mode():
        data = strided(rank + 1)
        dist.all_reduce(data)
    assert data.tolist() == [[3] * 3] * 2


def several_tensors_a_call(rank):
    group, wholes, parts = dist.group.WORLD, [full(0, 2), full(0, 4)], [full(0, 1), full(0, 2)]
    group.allgather_into_tensor_coalesced(wholes, [full(rank, 1), full(5 + rank, 2)]).wait()
    group.reduce_scatter_tensor_coalesced(parts, wholes).wait()
    assert [part.tolist() for part in parts] == [[2 * rank], [10 + 2 * rank] * 2]


def collectives_inside_callbacks(rank):
    def again(depth):
        def callback(future):
            inner = dist.all_reduce(future.value()[0], async_op=True).get_future()
            return (inner.then(again(depth - 1)) if depth else inner).wait()

        return callback

    first = dist.all_reduce(full(rank + 1), async_op=True).get_future()
    assert first.then(again(2)).wait()[0].tolist() == [3 * 2**3] * 4


def power_sgd(rank):
    layers = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.BatchNorm1d(16))
    model = DistributedDataParallel(layers)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    torch.manual_seed(rank)
    for _ in range(4):
        model(torch.randn(4, 16))[0].sum().backward()
    gradients = [torch.empty(16, 16) for _ in range(2)]
    dist.all_gather(gradients, layers[0].weight.grad)
    assert gradients[0].any() and torch.equal(*gradients)


def a_wait_times_out(rank):
    for data in (full(rank + 1), strided(rank + 1)):
        if rank == 1:
            dist.recv(full(0), 0)
        work = dist.all_reduce(data, async_op=True)
        if rank == 0:
            with pytest.raises(RuntimeError, match="timed out"):
                work.wait(timedelta(seconds=0.1))
            dist.send(full(0), 1)
        assert work.wait(timedelta(seconds=60)) and (data == 3).all()


def a_refused_call_is_counted(rank):
    group, data = dist.new_group(), full(rank + 1)
    for refusers in ((0, 1), (0,)):
        earlier = dist.all_reduce(strided(1), group=group, async_op=True)
        if rank in refusers:
            with pytest.raises(RuntimeError, match="BAND"):
                dist.all_reduce(full(1), dist.ReduceOp.BAND, group)
        earlier.wait()
        if len(refusers) == 2:
            dist.all_reduce(data, group=group)
            assert (data == 3).all()
    with pytest.raises(RuntimeError, match="empty or refused"):
        dist.all_reduce(data, group=group)


def a_dead_peer_fails_ddp(rank):
    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    dist.barrier()
    if rank == 1:
        time.sleep(0.2)
        os._exit(0)
    with pytest.raises(RuntimeError, match="rank 1 "):
        loss.backward()


dist.init_process_group("tutti", timeout=timedelta(seconds=20))
for name in sys.argv[1:]:
    time.sleep(0.2 * dist.get_rank())
    globals()[name](dist.get_rank())
    print("checked", name, flush=True)
