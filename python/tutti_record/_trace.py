"""What one rank has done. This file, _roles and _chakra need no torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

# Chakra's types of node, and of collective.
METADATA, COMPUTATION, SEND, RECEIVE, COLLECTIVE = 1, 4, 5, 6, 7
COLLECTIVES = (
    "all_reduce",
    "reduce",
    "all_gather",
    "gather",
    "scatter",
    "broadcast",
    "all_to_all",
    "reduce_scatter",
    "reduce_scatter_block",
    "barrier",
)

Attributes = dict[str, "int | str | tuple[int, ...]"]


class RecordError(Exception):
    """The script does something that cannot be recorded."""


class Node(NamedTuple):
    """Its id is its place in the trace, from 1."""

    type: int
    name: str
    needs: tuple[int, ...]
    attributes: Attributes


@dataclass
class Trace:
    nodes: list[Node] = field(default_factory=list)
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)
    step_ends: list[int] = field(default_factory=list)  # the number of nodes up to each
    peak_memory: int = 0
    was_stopped: bool = False
    was_compiled: bool = False
    warnings: list[str] = field(default_factory=list)

    def calls(self) -> list[Node]:
        return [node for node in self.nodes if node.type >= SEND]

    def keep_steps(self, n_steps: int) -> None:
        del self.step_ends[n_steps:]
        if self.step_ends:
            del self.nodes[self.step_ends[-1] :]


def peer_of(node: Node) -> int:
    return int(node.attributes["comm_dst" if node.type == SEND else "comm_src"])  # type: ignore[arg-type]
