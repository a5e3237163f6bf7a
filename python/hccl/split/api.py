"""Sets how `hccl.collectives.all_reduce_gradients` fuses a group's gradients into calls."""

import math

from hccl import _groups
from hccl._checks import check_int, check_list
from hccl._groups import WORLD

__all__ = ["set_split_strategy_by_idx", "set_split_strategy_by_size"]


def set_split_strategy_by_idx(idxList: list[int], group: str = WORLD) -> None:
    """`idxList` gives the last gradient of each segment: [9, 29] is 0 to 9, and 10 to 29."""
    check_list("idxList", idxList)
    for index in idxList:
        check_int("each of idxList", index)
    if idxList != sorted(set(idxList)):
        raise ValueError(f"idxList must be strictly increasing, unlike {idxList}")
    _groups.find(group).strategy.last_indices = tuple(idxList)


def set_split_strategy_by_size(dataSizeList: list[float], group: str = WORLD) -> None:
    """`dataSizeList` gives each segment's percentage of the bytes. It wins over indices."""
    check_list("dataSizeList", dataSizeList)
    for share in dataSizeList:
        if not isinstance(share, (int, float)) or isinstance(share, bool) or not 0 <= share <= 100:
            raise ValueError(f"each of dataSizeList must be a number from 0 to 100, not {share!r}")
    if not math.isclose(math.fsum(dataSizeList), 100, rel_tol=1e-14):
        raise ValueError(f"dataSizeList must add up to 100, not {math.fsum(dataSizeList)}")
    _groups.find(group).strategy.percentages = tuple(dataSizeList)
