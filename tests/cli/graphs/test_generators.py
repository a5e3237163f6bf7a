"""tutti topo generate, against the textbook figures of each network."""

from collections import defaultdict

import pytest
from pytest import approx

# Devices, switches, links, the diameter in hops, and the links of a bisection.
TEXTBOOK = {
    "torus 4x4": (16, 0, 2 * 16, 2 + 2, 2 * 4),
    "torus 3x2x6": (36, 0, 36 + 18 + 36, 1 + 1 + 3, 2 * 6),
    "mesh 3x6": (18, 0, 2 * 6 + 5 * 3, 2 + 5, 3),
    "hypercube 4": (16, 0, 4 * 16 // 2, 4, 16 // 2),
    "hyperx 4x4": (16, 0, 16 * (3 + 3) // 2, 2, 16 * 4 // 4),
    "hyperx 2x3 --per-switch 4": (24, 6, 24 + 6 * (1 + 2) // 2, 2 + 2, 3),
    "dragonfly 3x1": (12, 0, 4 * 3 + 4 * 3 // 2, 3, 2 * 2),
    "dragonfly 4x2 --per-switch 2": (72, 36, 72 + 9 * 6 + 9 * 8 // 2, 3 + 2, None),
    "fat-tree 4": (4**3 // 4, 5 * 4**2 // 4, 3 * 4**3 // 4, 6, 16 // 2),
    "fat-tree 2x8x3": (16, 5, 16 + 2 * 3, 4, 3),
    "rails 4x2x2": (8, 4 + 2 + 2, 2 * 8 + 2 * 2, 4, None),
}


def diameter(graph):
    neighbours = defaultdict(set)
    for link in graph["links"]:
        neighbours[link["from"]].add(link["to"])
        neighbours[link["to"]].add(link["from"])
    devices = {f"d{i}" for i in range(graph["devices"])}

    def farthest(reached):
        wider = reached.union(*(neighbours[vertex] for vertex in reached))
        return 0 if devices <= reached else 1 + farthest(wider)

    return max(farthest({device}) for device in devices)


@pytest.mark.parametrize("network", TEXTBOOK)
def test_textbook_figures(tutti, network):
    devices, switches, links, hops, bisection = TEXTBOOK[network]
    words = ("generate", *network.split(), "--latency", "0us")
    graph = tutti.json("topo", *words)["graph"]
    assert (graph["devices"], graph["switches"], len(graph["links"])) == (devices, switches, links)
    assert diameter(graph) == hops
    assert tutti("topo", *words).stdout.splitlines()[-1].split()[2] == str(hops)
    if bisection is None:
        return
    tutti("topo", *words, "-o", "made.json")
    call = ("--cluster", "made.json", "--op", "alltoall", "--bytes", devices * 1000)
    # Each half sends a block to each device of the other. In a full fat tree, one link is tighter.
    seconds = max((devices / 2) ** 2 / bisection, (devices - 1) * (switches > 0)) * 1000 / 25e9
    assert tutti.result("sim", *call)["bound_us"] == approx(seconds * 1e6)


def test_each_tier_has_its_rate(tutti):
    words = ("generate", "rails", "4x2x2", "--bandwidth", "400GB/s,50GB/s,25GB/s")
    links = tutti.json("topo", *words, "--latency", "1us,3us")["graph"]["links"]
    found = {(k["from"], k["to"]): (k["bandwidth"], k["latency"]) for k in links}
    assert found["d3", "s1"] == ("400 GB/s", "1 us")
    assert found["d3", "s5"] == ("50 GB/s", "3 us")
    assert found["s5", "s7"] == ("50 GB/s", "3 us")  # 4 nodes of 25, over 2 spines


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("generate", "name a network"),
        ("generate tours 4", "torus"),
        ("generate torus", "as in 4x4x4"),
        ("generate torus 4x0", "from 1 to 4096"),
        ("generate torus 4096x4096x4096", "past a graph's limits"),
        ("generate hyperx 1000", "499500 links"),
        ("generate hypercube 64", "number of dimensions"),
        ("generate fat-tree 5", "even number"),
        ("generate fat-tree 4 --per-switch 2", "drop --per-switch"),
        ("generate mesh 4 --bandwidth 25", "--bandwidth"),
        ("generate mesh 4 --bandwidth 1GB/s,2GB/s", "tiers of links are 1"),
        ("dgx-h100 --latency 1us", "belongs to"),
    ],
)
def test_bad_requests(tutti, words, message):
    assert message in tutti.refuses("topo", *words.split())
