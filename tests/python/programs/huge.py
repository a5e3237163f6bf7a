"""One of two ranks: messages of 3 GiB, in which no two stretches of a MiB are alike."""

import numpy as np
from hccl import collectives
from hccl.manage.api import get_rank_id

ROWS, ROW = 3072, 1 << 20
rank = get_rank_id()
pattern = (np.arange(ROW + 2 * ROWS) ** 2 % 8191 % 61).astype("int8")
buffer = np.empty((ROWS, ROW), "int8")


def row(of_rank, index):
    return pattern[of_rank * ROWS + index :][:ROW]


def fill():
    for index in range(ROWS):
        buffer[index] = row(rank, index)


fill()
if rank == 0:
    collectives.send(buffer, 1)
else:
    collectives.recv(buffer, 0)
assert all((buffer[index] == row(0, index)).all() for index in range(ROWS))

fill()
collectives.all_reduce(buffer, out=buffer)
assert all((buffer[index] == row(0, index) + row(1, index)).all() for index in range(ROWS))

# The second block ends 16 bytes past offset 2^31.
buffer = np.resize(row(rank, 0)[:8191], 2**30 + 8)
for other, block in enumerate(collectives.all_gather(buffer)):
    whole = len(block) // 8191 * 8191
    assert all((part == row(other, 0)[:8191]).all() for part in block[:whole].reshape(-1, 8191))
    assert (block[whole:] == row(other, 0)[: len(block) - whole]).all()
