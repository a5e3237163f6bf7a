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


def any_source(rank):
    """Large messages wait for their receive in another way than small ones."""
    for tag, count in ((0, 4), (0, 1 << 18), (7, 4), (0, 4)):
        if rank == 1:
            [dist.send(full(value, count), 0, tag=tag) for value in (1, 2, 3)]
            continue
        parts = [full(0, count) for _ in range(3)]
        named = dist.irecv(parts[0], 1, tag=tag)
        unnamed = dist.irecv(parts[1], tag=tag)
        assert dist.recv(parts[2], tag=tag) == 1
        assert named.wait() and unnamed.wait() and unnamed._source_rank() == 1
        assert [int(part[-1]) for part in parts] == [1, 2, 3]
    group = dist.new_group(timeout=timedelta(seconds=0.2))
    if rank == 0:
        with pytest.raises(RuntimeError, match=r"any rank timed out after 0\.2 s"):
            dist.recv(full(0), group=group)


def reductions_that_hccl_lacks(rank):
    for op, result in (("BAND", 4), ("BOR", 7), ("BXOR", 3)):
        op, mine = getattr(dist.ReduceOp, op), torch.tensor([[5, 6][rank]] * 4)
        everywhere, at_root, part = mine.clone(), mine.clone(), torch.zeros(2, dtype=torch.int64)
        dist.all_reduce(everywhere, op), dist.reduce(at_root, 1, op)
        dist.reduce_scatter(part, list(mine.chunk(2)), op)
        assert (everywhere.tolist(), part.tolist()) == ([result] * 4, [result] * 2)
        assert (at_root.tolist(), mine[0]) == ([[5, result][rank]] * 4, 5 + rank)
    uneven = full(0, rank + 1)
    dist.reduce_scatter(uneven, [full(rank + 1, 1), full(4 * rank, 2)], dist.ReduceOp.AVG)
    assert uneven.tolist() == [[1.5], [2, 2]][rank]
    sparse = torch.sparse_coo_tensor([[0, 2 + rank, 0]], [[1.0, 2]] * 3, (4, 2))
    dist.all_reduce(sparse)
    assert sparse.to_dense().tolist() == [[4, 8], [0, 0], [1, 2], [1, 2]]


def monitored_barrier_and_profile(rank):
    group = dist.new_group()
    group.monitored_barrier(timedelta(seconds=60))
    with torch.autograd.profiler.profile() as profile:
        for _ in range(30):
            time.sleep(0.002 * rank)
            dist.all_reduce(full(1))
    assert [event.name for event in profile.function_events].count("tutti:all_reduce") == 30
    if rank == 0:
        with pytest.raises(RuntimeError, match="Rank 1 failed to pass"):
            group.monitored_barrier(timedelta(seconds=0.01))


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
