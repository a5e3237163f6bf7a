"""Makes each call once, with the sizes of tests/python/test_one_plan.py."""

import numpy as np
from hccl import collectives as hccl
from hccl.manage.api import get_rank_id, get_rank_size

rank, size = get_rank_id(), get_rank_size()
whole = np.ones(size * 1024, np.float32)
block = whole[:1024].copy()
counts = [100 * (peer + 1) for peer in range(size)]
matrix = np.array([[10 * (a + 2 * b) for b in range(size)] for a in range(size)])

hccl.all_reduce(whole)
hccl.reduce(whole)
hccl.broadcast(whole)
hccl.scatter(whole, block)
hccl.all_gather(block)
hccl.reduce_scatter(whole)
hccl.all_to_all(whole)
hccl.barrier()
hccl.all_gather_v(np.ones(counts[rank], np.float32), counts)
hccl.reduce_scatter_v(np.ones(sum(counts), np.float32), counts)
hccl.all_to_all_v(np.ones(matrix[rank].sum(), np.float32), matrix[rank], matrix[:, rank])

sent, received = np.ones(matrix[rank].sum(), np.float32), np.ones(matrix[:, rank].sum(), np.float32)
FP32 = 4
group = hccl._groups.find(hccl.WORLD)
group.run("HcclAlltoAllVC", sent.ctypes, matrix.ctypes, FP32, received.ctypes, FP32)

for turn in range(2):
    if rank % 2 == turn:
        hccl.send(whole, (rank + 1) % size)
    else:
        hccl.recv(whole, (rank - 1) % size)
