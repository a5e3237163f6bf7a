"""Usage: torch_job.py BACKEND DEVICE

One rank of an even number, which knows nothing of tutti but the back-end's name. Every expected
value is computed by the rank alone."""

import copy
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

BACKEND, DEVICE = sys.argv[1], torch.device(sys.argv[2])
COUNT = 3001


def numbers(rank, count=COUNT, dtype=torch.float32):
    """So small that every type sums them exactly."""
    return ((torch.arange(count, device=DEVICE) + 3 * rank) % 11).to(dtype)


def total(ranks, count=COUNT, dtype=torch.float32):
    return sum(numbers(rank, count, dtype) for rank in ranks)


def reductions(rank, size):
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64):
        for count in (1, COUNT, 1_000_003):
            data = numbers(rank, count, dtype)
            dist.all_reduce(data)
            assert torch.equal(data, total(range(size), count, dtype)), (dtype, count)
    data = numbers(rank)
    dist.reduce(data, 1, dist.ReduceOp.MAX)
    assert rank != 1 or torch.equal(data, torch.stack([*map(numbers, range(size))]).amax(0))
    dist.reduce_scatter_tensor(data, numbers(rank, size * COUNT), dist.ReduceOp.AVG)
    assert torch.equal(data, total(range(size), size * COUNT).chunk(size)[rank] / size)


def an_average_whose_sum_would_overflow(rank, size):
    data = torch.full([COUNT], 40000, dtype=torch.float16, device=DEVICE)
    dist.all_reduce(data, dist.ReduceOp.AVG)
    assert data.unique().tolist() == [40000]


def moves(rank, size):
    data = numbers(rank)
    dist.broadcast(data, size - 1)
    assert torch.equal(data, numbers(size - 1))
    whole = torch.empty(size * COUNT, device=DEVICE)
    dist.all_gather_into_tensor(whole, numbers(rank))
    assert torch.equal(whole, torch.cat([*map(numbers, range(size))]))
    dist.all_to_all_single(whole, numbers(rank, size * COUNT))
    blocks = [numbers(peer, size * COUNT).chunk(size)[rank] for peer in range(size)]
    assert torch.equal(whole, torch.cat(blocks))
    sends = dist.P2POp(dist.isend, numbers(rank), (rank + 1) % size)
    for work in dist.batch_isend_irecv([sends, dist.P2POp(dist.irecv, data, (rank - 1) % size)]):
        work.wait()
    assert torch.equal(data, numbers((rank - 1) % size))


def subgroups(rank, size):
    halves = [list(range(first, size, 2)) for first in (0, 1)]
    groups = [dist.new_group(half) for half in halves]
    data = numbers(rank)
    dist.all_reduce(data, group=groups[rank % 2])
    assert torch.equal(data, total(halves[rank % 2]))


def calls_in_flight_on_two_streams(rank, size):
    vectors = [numbers(rank + i) for i in range(8)]
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    for i, vector in enumerate(vectors):
        with torch.cuda.stream(side if i % 2 else None):
            torch.cuda._sleep(1_000_000 * ((i + rank) % 3))
            vector *= 2
            dist.all_reduce(vector)
            vector += 1
    torch.cuda.synchronize()
    for i, vector in enumerate(vectors):
        assert torch.equal(vector, 2 * total(range(i, i + size)) + 1)


def a_graph(rank, size):
    data, graph = numbers(rank), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        data *= 2
        dist.all_reduce(data)
        dist.all_reduce(data, async_op=True).wait()
    for shift in range(3):
        data.copy_(numbers(rank + shift))
        graph.replay()
        dist.all_reduce(data)
        assert torch.equal(data, 2 * size * size * total(range(shift, shift + size)))


def training(rank, size):
    def train(model, batch):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        return model(batches[0]).detach()

    torch.manual_seed(1)
    layers = (torch.nn.Linear(64, 256), torch.nn.Tanh(), torch.nn.Linear(256, 8))
    model = torch.nn.Sequential(*layers).to(DEVICE, torch.float64)
    batches = torch.randn(size, 16, 64, dtype=torch.float64).to(DEVICE)
    expected = train(copy.deepcopy(model), batches)
    replicated = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(model))
    torch.testing.assert_close(train(replicated, batches[rank]), expected)
    sharded = fully_shard(model, mesh=init_device_mesh(DEVICE.type, (size,)))
    torch.testing.assert_close(train(sharded, batches[rank]), expected)


if BACKEND == "tutti":
    import tutti_torch  # noqa: F401
checks = [reductions, moves, subgroups, training]
if DEVICE.type == "cuda":
    torch.cuda.set_device(DEVICE)
    checks.append(calls_in_flight_on_two_streams)
if BACKEND == "nccl":
    checks += [a_graph, an_average_whose_sum_would_overflow]
# With a device, PyTorch connects at once, and makes sub-groups by splitting.
eagerly = {"device_id": DEVICE} if "eager" in sys.argv else {}
dist.init_process_group(BACKEND, timeout=timedelta(seconds=40), **eagerly)
for check in checks:
    check(dist.get_rank(), dist.get_world_size())
    print("passed", check.__name__, flush=True)
dist.barrier()
dist.destroy_process_group()
print("right")
