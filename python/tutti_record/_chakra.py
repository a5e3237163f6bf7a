"""Writes Chakra's protobuf by hand, since the script's Python need not have that library."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache

from tutti_record._trace import METADATA, Attributes, Node, Trace

_VERSION = b"0.0.4"
_INT32 = ("comm_src", "comm_dst", "comm_tag")


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*digits, number))


def _number(field: int, number: int) -> bytes:
    return _varint(field << 3) + _varint(number)


def _sized(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _nested(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | 2) + _sized(data)


@cache
def _attribute(name: str, value: int | str | tuple[int, ...]) -> bytes:
    if isinstance(value, str):
        encoded = _nested(29, value.encode())
    elif isinstance(value, tuple):
        encoded = _nested(10, _nested(1, b"".join(map(_varint, value))))
    else:
        encoded = _number(27 if name == "is_cpu_op" else 7 if name in _INT32 else 9, value)
    return _nested(10, _nested(1, name.encode()) + encoded)


def _node(identity: int, node: Node, inputs: str = "") -> bytes:
    parts = [_number(1, identity), _nested(2, node.name.encode()), _number(3, node.type)]
    if node.needs:
        parts.append(_nested(5, b"".join(map(_varint, node.needs))))
    if inputs:
        parts.append(_nested(8, _nested(1, inputs.encode())))
    parts += [_attribute(*item) for item in ({"is_cpu_op": 0} | node.attributes).items()]
    return _sized(b"".join(parts))


def encode(trace: Trace, layout: Attributes) -> Iterator[bytes]:
    """The first node lists the groups as PyTorch's own traces do."""
    groups = [{"pg_name": name, "ranks": ranks} for name, ranks in trace.groups.items()]
    job = layout | {
        "tutti_peak_memory": trace.peak_memory,
        "tutti_compiled": int(trace.was_compiled),
    }
    first = Node(METADATA, "## process_group:init ##", (), job)
    yield _sized(_nested(1, _VERSION))
    yield _node(0, first, f"['{json.dumps(groups)}']")
    for identity, node in enumerate(trace.nodes, 1):
        yield _node(identity, node)
