"""One of three ranks: each collective, against NumPy's arithmetic on all ranks' inputs."""

import numpy as np
from hccl import collectives as c
from hccl.manage.api import create_group, get_rank_id
from numpy.testing import assert_array_equal
from refusals import refuses

rank = get_rank_id()
everyone = np.random.default_rng(1).integers(1, 6, (3, 6, 5))
counts = [4, 0, 2]
starts = [0, 4, 4]

for dtype in ("int8", "int16", "int32", "int64", "float16", "float32", "float64"):
    for op in ("sum", "max", "min"):
        result = c.all_reduce(everyone[rank].astype(dtype), op)
        assert result.dtype == dtype
        assert_array_equal(result, getattr(everyone, op)(axis=0))
for dtype in ("uint8", "uint16", "uint32", "uint64"):
    assert_array_equal(c.all_gather(everyone[rank].astype(dtype)), everyone)

everyone = everyone.astype("float32")
own, total = everyone[rank], everyone.sum(axis=0)
assert_array_equal(c.all_reduce(own.T, "prod"), everyone.prod(axis=0).T)
assert c.all_reduce(rank + 0.5).item() == 4.5
assert c.all_reduce(np.empty((0, 2))).shape == (0, 2)
buffer = own.copy()
assert c.all_reduce(buffer, out=buffer) is buffer
assert_array_equal(buffer, total)
assert_array_equal(c.reduce(own, root=1), total if rank == 1 else None)

buffer = own.copy()
c.broadcast(buffer, root=2)
assert_array_equal(buffer, everyone[2])
c.scatter(everyone[::-1] if rank == 1 else None, buffer, root=1)
assert_array_equal(buffer, everyone[2 - rank])

assert_array_equal(c.reduce_scatter(own), total[2 * rank : 2 * rank + 2])
assert_array_equal(c.reduce_scatter_v(own, counts), total[starts[rank] :][: counts[rank]])
joined = np.concatenate([everyone[i, : counts[i]] for i in range(3)])
assert_array_equal(c.all_gather_v(own[: counts[rank]], counts), joined)
assert_array_equal(c.all_to_all(own), np.concatenate(everyone[:, 2 * rank : 2 * rank + 2]))
mine = np.concatenate(everyone[:, starts[rank] : starts[rank] + counts[rank]])
assert_array_equal(c.all_to_all_v(own, counts, [counts[rank]] * 3), mine)

if rank != 1:
    create_group("ends", 2, [2, 0])
    if rank == 2:
        c.send(own, 1, "ends")
    else:
        c.recv(buffer, 0, "ends")
        assert_array_equal(buffer, everyone[2])
    assert_array_equal(c.all_gather(rank, group="ends"), [2, 0])
c.barrier()

refuses("no type", c.all_reduce, own.astype("complex64"))
refuses("no type", c.all_reduce, own.astype(own.dtype.newbyteorder()))
refuses("op must be", c.all_reduce, own, "mean")
refuses("shape", c.all_reduce, own, out=buffer[1:])
refuses("C-contiguous", c.recv, buffer.T, 0)
refuses("root", c.broadcast, buffer, 3)
refuses("divide", c.reduce_scatter, own[1:])
refuses("add up", c.reduce_scatter_v, own, [1, 1, 1])
refuses("disagree", c.all_reduce, own[: rank + 1])
