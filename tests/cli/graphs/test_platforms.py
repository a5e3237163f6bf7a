"""SimGrid's platform XML, read and written."""

import json

import pytest
from pytest import approx

HOSTS = '<host id="a" speed="1Gf"/><host id="b" speed="1Gf"/><host id="c" speed="1Gf"/>'


def platform(*parts):
    head = '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "simgrid.dtd">\n'
    return head + f'<platform version="4.1"><zone id="z">{"".join(parts)}</zone></platform>'


def link(name, rate="1GBps", policy="SHARED"):
    return f'\n<link id="{name}" bandwidth="{rate}" latency="1us" sharing_policy="{policy}"/>'


def route(src, dst, *hops, symmetrical="YES"):
    inner = "".join(
        f'<link_ctn id="{hop.strip("-")}" direction="{"DOWN" if "-" in hop else "UP"}"/>'
        for hop in hops
    )
    return f'\n<route src="{src}" dst="{dst}" symmetrical="{symmetrical}">{inner}</route>'


def flat(name, more=""):
    return (
        f'<cluster id="c" prefix="{name}" suffix=".x" radical="0-1,5" speed="1Gf" bw="8Gbps" '
        f'lat="1us" {more}/>'
    )


def star(policy, *middle):
    pairs = ("ab", "ac", "bc")
    return platform(
        HOSTS,
        *(link(name, policy=policy) for name in ("la", "lb", "lc")),
        link("bus", "1.5e9"),
        *(route(x, y, f"l{x}", *middle, f"-l{y}") for x, y in pairs),
    )


# The time in microseconds in which each host sends 1 MB to the next.
CASES = {
    "line": (
        platform(HOSTS, link(1), link(2, "500MBps"), route("a", "b", "1"), route("c", "b", "2")),
        2002,
    ),
    "full routes": (
        platform(
            *(HOSTS, link(1), link(2, "500MBps"), route("a", "c", "1", "2")),
            *(route("a", "b", "1"), route("b", "c", "2")),
        ),
        2002,
    ),
    "loopback": (platform(flat("n"), link(1, policy="FATPIPE"), route("n0.x", "n0.x", "1")), 1002),
    "star": (star("SPLITDUPLEX"), 1002),
    "shared star": (star("SHARED"), 1002),
    "bus": (star("SHARED", "bus"), 2003),
    "cluster": (platform(flat("n")), 1002),
    "backbone": (platform(flat("n", 'bb_bw="1GBps" bb_lat="5us"')), 3007),
    "zones": (
        platform(
            flat("n"),
            flat("m", 'router_id="r"'),
            link("wan", "100MBps", "SPLITDUPLEX"),
            '<zoneRoute gw_src="nc_router.x" gw_dst="r"><link_ctn id="wan"/></zoneRoute>',
        ),
        10003,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_platform_takes_its_textbook_time(tutti, tmp_path, case):
    text, time = CASES[case]
    (tmp_path / "in.xml").write_text(text)
    tutti("topo", "in.xml", "-o", "out.json")
    result = tutti.result("sim", "--cluster", "out.json", "--op", "sendrecv", "--bytes", "1MB")
    assert result["time_us"] == approx(time)


def test_a_graph_survives_the_round_trip(tutti, tmp_path):
    links = [
        {"from": "d0", "to": "d1", "bandwidth": "50 GB/s", "latency": "2 us", "one_way": True},
        {"from": "d0", "to": "s0", "bandwidth": "25 GB/s", "latency": "1 us"},
        {"from": "d1", "to": "s0", "bandwidth": "7 GB/s", "latency": "300 ns"},
    ]
    graph = {"devices": 2, "switches": 1, "links": links}
    (tmp_path / "in.json").write_text(json.dumps({"graph": graph}))
    tutti("topo", "in.json", "-o", "out.xml")
    assert tutti.json("topo", "out.xml")["graph"] == graph


def test_an_ordinary_cluster_keeps_its_links(tutti, cluster):
    tutti("topo", cluster(2, 4), "-o", "out.xml")
    rates = sorted(k["bandwidth"] for k in tutti.json("topo", "out.xml")["graph"]["links"])
    assert rates == ["25 GB/s"] * 8 + ["28 GB/s"] * 2 * 6


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ((), "no hosts"),
        ((HOSTS, link(1), route("a", "b", "1")), "not connected"),
        ((HOSTS, link(1), route("a", "b", "2")), 'line 5: there is no link "2"'),
        ((HOSTS, link(1), route("a", "x", "1")), 'no host or router "x"'),
        ((HOSTS, link(1), route("a", "b", "1"), route("a", "c", "1")), "form no graph"),
        ((HOSTS, link(1, "fast")), "line 4: bandwidth"),
        ((HOSTS, link(1, policy="FATPIPE"), route("a", "b", "1")), "FATPIPE"),
        ((HOSTS, HOSTS), "given twice"),
        ((flat("n", 'topology="TORUS"'),), "topo generate"),
        ((flat("n").replace("0-1,5", "0-99999999"),), "radical"),
        (('<peer id="p"/>',), "<peer> is not read"),
    ],
)
def test_faults_are_named(tutti, tmp_path, parts, message):
    (tmp_path / "bad.xml").write_text(platform(*parts))
    assert message in tutti.refuses("topo", "bad.xml")
