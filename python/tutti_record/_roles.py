"""Which ranks can stand for the others.

The roles are rank 0 and those that it reaches by sends and receives, such as a pipeline's stages.
They must lie along one dimension of a mesh, whose other dimensions then repeat them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from tutti_record._trace import COLLECTIVE, Node, Trace, peer_of

Traces = dict[int, Trace]


def find(traces: Traces) -> list[int]:
    roles = [0]
    for rank in roles:
        peers = {peer_of(node) for node in traces[rank].calls() if node.type != COLLECTIVE}
        roles += peers.difference(roles)
    return sorted(roles)


def spacing(ranks: list[int], n_ranks: int) -> int | None:
    """The stride of ranks whose copies tile the job, if they do."""
    stride = ranks[1] - ranks[0] if len(ranks) > 1 else n_ranks
    tile = stride * len(ranks)
    is_even = ranks == list(range(ranks[0], ranks[0] + tile, stride))
    return stride if is_even and n_ranks % tile == 0 and ranks[0] % tile < stride else None


def _outline(trace: Trace, rank: int, n_ranks: int, with_sizes: bool) -> Iterator[str]:
    """A rank's calls in words that do not depend on its place."""
    groups = {}
    for name, ranks in trace.groups.items():
        stride = spacing(sorted(ranks), n_ranks) if len(ranks) > 1 else 1
        groups[name] = f"among {len(ranks)} ranks, {stride} apart"
    for node in trace.calls():
        has_size = with_sizes and node.name != "all_to_all"
        size = f" of {node.attributes['comm_size']} bytes" if has_size else ""
        if node.type == COLLECTIVE:
            yield f"{node.name}{size} {groups[str(node.attributes['pg_name'])]}"
        else:
            yield f"{node.name}{size} with the rank {peer_of(node) - rank:+d} from it"


def objection(traces: Traces, n_ranks: int, with_sizes: bool = True) -> str | None:
    """Why the roles cannot stand for all ranks, as far as the other recorded ranks show."""
    roles = find(traces)
    stride = spacing(roles, n_ranks)
    if stride is None:
        return f"the ranks {roles}, which send to each other, are not evenly spaced"
    for rank, trace in sorted(traces.items()):
        for name in {
            node.attributes["pg_name"] for node in trace.calls() if node.type == COLLECTIVE
        }:
            ranks = sorted(trace.groups[str(name)])
            present = {roles[member // stride % len(roles)] for member in ranks}
            if spacing(ranks, n_ranks) is None and len(ranks) > 1:
                return f"the ranks of the group {ranks} are not evenly spaced"
            if rank in roles and present != set(roles).intersection(ranks):
                return f"the group {ranks} cuts across the ranks that send to each other"
        role = roles[rank // stride % len(roles)]
        outlines = (_outline(traces[each], each, n_ranks, with_sizes) for each in (role, rank))
        for place, (first, second) in enumerate(zip_longest(*outlines, fillvalue="missing"), 1):
            if first != second:
                return f"call {place} is {first} on rank {role}, but {second} on rank {rank}"
    return None


def even_out(traces: Traces) -> None:
    """Chakra gives a collective one size, so an uneven AlltoAll gets that of its busiest rank."""
    calls: dict[tuple[object, int], list[Node]] = defaultdict(list)
    for trace in traces.values():
        counts: dict[object, int] = defaultdict(int)
        for node in trace.calls():
            if node.name == "all_to_all":
                group = node.attributes["pg_name"]
                counts[group] += 1
                calls[group, counts[group]].append(node)
    for nodes in calls.values():
        size = max(node.attributes["comm_size"] for node in nodes)
        for node in nodes:
            node.attributes["comm_size"] = size
