"""One of six ranks on two nodes: the ten calls of HCCL's Python interface."""

import os
import sys

from hccl.manage import api
from hccl.split.api import set_split_strategy_by_idx, set_split_strategy_by_size
from refusals import refuses

rank = int(os.environ["RANK"])
assert (api.get_rank_id(), api.get_rank_size()) == (rank, 6)
assert (api.get_local_rank_id(), api.get_local_rank_size()) == (rank % 3, 3)
assert api.get_world_rank_from_group_rank("hccl_world_group", 4) == 4

members = [5, 0, 3]
if rank in members:
    # A name is free again once its group is destroyed.
    for name in ("some", "some", "é" * 127):
        assert api.create_group(group=name, rank_num=3, rank_ids=members) is None
        refuses("exists", api.create_group, name, 3, members)
        assert (api.get_rank_size(name), api.get_rank_id(name)) == (3, members.index(rank))
        local = (api.get_local_rank_id(group=name), api.get_local_rank_size(group=name))
        assert local == {5: (0, 2), 0: (0, 1), 3: (1, 2)}[rank]
        assert api.get_world_rank_from_group_rank(group=name, group_rank_id=0) == 5
        assert api.get_group_rank_from_world_rank(world_rank_id=3, group=name) == 2
        refuses("from 0 to 2", api.get_world_rank_from_group_rank, name, 3)
        refuses("not in the group", api.get_group_rank_from_world_rank, 1, name)
        assert set_split_strategy_by_idx(idxList=[9, 29], group=name) is None
        assert set_split_strategy_by_size(dataSizeList=[33.3, 33.3, 33.4], group=name) is None
        assert api.destroy_group(group=name) is None
        refuses("no group", api.get_rank_size, name)
else:
    refuses("only members", api.create_group, "some", 3, members)
refuses("has 6 ranks", api.create_group, "big", 2, [rank, 6])
refuses("no group", set_split_strategy_by_idx, [1], "absent")
assert "numpy" not in sys.modules
