"""Tensor- and data-parallel groups in one job.

tutti launch -n 4 --nodes 2 -- python3 examples/groups.py
"""

from hccl.collectives import all_gather
from hccl.manage.api import create_group, get_local_rank_size, get_rank_id, get_rank_size

rank, size, per_node = get_rank_id(), get_rank_size(), get_local_rank_size()
first = rank - rank % per_node
create_group("tensor", per_node, list(range(first, first + per_node)))
create_group("data", size // per_node, list(range(rank % per_node, size, per_node)))

tensor, data = all_gather(rank, group="tensor"), all_gather(rank, group="data")
print(f"rank {rank}: tensor-parallel with {tensor}, data-parallel with {data}\n", end="")
