"""Makes groups of ranks, and tells a rank its place in them."""

from hccl import _groups
from hccl._checks import check_int, check_list, check_name
from hccl._groups import WORLD

__all__ = [
    "create_group",
    "destroy_group",
    "get_group_rank_from_world_rank",
    "get_local_rank_id",
    "get_local_rank_size",
    "get_rank_id",
    "get_rank_size",
    "get_world_rank_from_group_rank",
]


def _check_not_world(group: str) -> None:
    check_name(group)
    if group == WORLD:
        raise ValueError(f"{WORLD} can be neither created nor destroyed")


def create_group(group: str, rank_num: int, rank_ids: list[int]) -> None:
    """Makes the world rank `rank_ids[k]` rank k of `group`. Its members call it, and no others."""
    _check_not_world(group)
    check_int("rank_num", rank_num, least=1)
    check_list("rank_ids", rank_ids)
    for rank in rank_ids:
        check_int("each of rank_ids", rank)
    if len(rank_ids) != rank_num:
        raise ValueError(f"rank_num is {rank_num}, but rank_ids has {len(rank_ids)} entries")
    if len(set(rank_ids)) != rank_num:
        raise ValueError("rank_ids holds a rank twice")
    _groups.create(group, rank_ids)


def destroy_group(group: str) -> None:
    """Ends a group from `create_group`, whose name is then free again."""
    _check_not_world(group)
    _groups.destroy(group)


def get_rank_size(group: str = WORLD) -> int:
    """Returns the number of ranks in the group."""
    return _groups.find(group).size


def get_local_rank_size(group: str = WORLD) -> int:
    """Returns the number of the group's ranks on the caller's server."""
    return _groups.find(group).local_size


def get_rank_id(group: str = WORLD) -> int:
    """Returns the caller's rank in the group."""
    return _groups.find(group).rank


def get_local_rank_id(group: str = WORLD) -> int:
    """Returns the caller's index among the group's ranks on its server."""
    return _groups.find(group).local_rank


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    """Returns the world rank of one of the group's ranks."""
    check_int("group_rank_id", group_rank_id)
    found = _groups.find(group)
    check_int("group_rank_id", group_rank_id, most=found.size - 1)
    return found.members[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    """Returns the rank in the group of one of the world's ranks."""
    check_int("world_rank_id", world_rank_id)
    members = _groups.find(group).members
    if world_rank_id not in members:
        raise ValueError(f"world rank {world_rank_id} is not in the group {group!r}")
    return members.index(world_rank_id)
