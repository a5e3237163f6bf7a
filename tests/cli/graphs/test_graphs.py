"""Clusters that list their links: reading them, their bounds, and every command on them."""

import csv
import itertools
import json
import random
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from pytest import approx

PUBLISHED = ROOT.parent / "shared/graphs"
OPERATORS = "allgather reducescatter broadcast reduce scatter allreduce alltoall".split()


def link(a, b, rate=25, **more):
    return {"from": a, "to": b, "bandwidth": f"{rate} GB/s"} | more


def ring(n, **more):
    return [link(f"d{i}", f"d{(i + 1) % n}", **more) for i in range(n)]


@pytest.fixture
def graph(tmp_path):
    def write(devices, links, top=None, **keys):
        description = {"graph": {"devices": devices, "links": links} | keys} | (top or {})
        (tmp_path / "graph.json").write_text(json.dumps(description))
        return "graph.json"

    return write


def random_links(rng, vertices):
    """A one-way ring in a random order keeps it connected."""
    order = rng.sample(vertices, len(vertices))
    pairs = [(a, b, True) for a, b in zip(order, order[1:] + order[:1])]
    pairs += [(*rng.sample(vertices, 2), rng.random() < 0.3) for _ in vertices]
    return [link(a, b, rng.choice([3, 10, 25, 200]), one_way=way) for a, b, way in pairs]


def share_out(op, inside, n, has_root):
    """Of the bytes, what must leave a set with so many of the devices."""
    return {
        "allgather": inside / n,
        "reducescatter": 1 - inside / n,
        "broadcast": has_root,
        "reduce": not has_root,
        "scatter": has_root * (1 - inside / n),
        "allreduce": 1,
        "alltoall": inside * (n - inside) / n,
    }[op]


def tightest_cut(op, vertices, n, links, root):
    """Seconds for 1 GB, over all sets."""
    edges = [(k["from"], k["to"], float(k["bandwidth"].split()[0])) for k in links]
    edges += [(b, a, rate) for (a, b, rate), k in zip(edges, links) if not k["one_way"]]
    times = [
        share_out(op, inside, n, root in chosen)
        / sum(rate for a, b, rate in edges if a in chosen and b not in chosen)
        for size in range(len(vertices))
        for chosen in itertools.combinations(vertices, size)
        if 0 < (inside := sum(name[0] == "d" for name in chosen)) < n
    ]
    return max(times)


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_is_the_tightest_cut_and_below_the_time(tutti, graph, seed):
    rng = random.Random(seed)
    n, switches = rng.choice([3, 4, 6]), rng.randrange(4)
    vertices = [f"d{i}" for i in range(n)] + [f"s{i}" for i in range(switches)]
    links, root = random_links(rng, vertices), rng.randrange(n)
    path = graph(n, links, switches=switches, routing=rng.choice(["hashed", "spread"]))
    options = ("--cluster", path, "--bytes", "12MB", "--root", root)
    for row in tutti.results("sim", *options, "--op", ",".join(OPERATORS)):
        cut = tightest_cut(row["op"], vertices, n, links, f"d{root}") * 12e3
        assert cut * (1 - 1e-5) <= row["bound_us"] <= row["time_us"] * (1 + 1e-9), row["op"]
        assert row["op"] in ("allreduce", "alltoall") or row["bound_us"] == approx(cut, rel=1e-5)
    others = "sendrecv,alltoallv,allgatherv,reducescatterv,allreduce,alltoall,broadcast"
    group = ("--group", "2:3" if n == 6 else n, "--set", "device.bandwidth=20GB/s")
    for row in tutti.results("sim", "--cluster", path, "--bytes", "12MB", "--op", others, *group):
        assert 0 < row["bound_us"] <= row["time_us"] * (1 + 1e-9), row["op"]


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the graphs with known optima are absent")
@pytest.mark.parametrize("name", ["dgx-a100-x2", "oneway-ring-chords-16", "mi250-x2"])
def test_bounds_meet_known_optima(tutti, name):
    rows = csv.DictReader((PUBLISHED / "optima.csv").read_text().splitlines())
    (optima,) = (row for row in rows if row["name"] == name)
    options = ("--cluster", PUBLISHED / f"{name}.json", "--bytes", "4GB", "--algo", "ring")
    for row in tutti.results("sim", *options, "--op", "allgather,reducescatter"):
        assert row["bound_us"] == approx(4e6 * float(optima[row["op"] + "_s_per_gb"]), rel=1e-3)


def test_explain_names_the_cut(tutti, graph):
    links = [link("d0", "d1", 100), link("d2", "s0", 100), link("d3", "s0", 100)]
    path = graph(4, [*links, link("d1", "s0", 10, latency="2 us")], switches=1)
    options = ("sim", "--cluster", path, "--bytes", "1GB", "--explain", "--op")
    (cut,) = tutti.result(*options, "broadcast")["bound_cut"]
    assert (cut["kind"], cut["vertices"], cut["links"]) == ("out", ["d0", "d1"], [["d1", "s0"]])
    assert (cut["bytes"], cut["bandwidth_gbs"], cut["time_us"]) == (1e9, 10, approx(1e5))
    assert "out of d0, d1" in tutti(*options, "broadcast").stdout


def test_bounds_that_no_single_cut_gives(tutti, graph):
    options = ("sim", "--cluster", graph(5, ring(5, one_way=True, latency="1 us")), "--explain")
    summed, exchanged = tutti.results(*options, "--bytes", "1GB", "--op", "allreduce,alltoall")
    assert summed["bound_us"] == approx(1 + 1e6 * 2 * 4 / (5 * 25))
    assert exchanged["bound_us"] == approx(1 + 1e6 * (1 + 2 + 3 + 4) / 5 / 25)
    assert [row["bound_cut"][0]["kind"] for row in (summed, exchanged)] == ["parts", "hops"]


def test_groups_share_the_cut(tutti, graph):
    links = [link("d0", "d1", 100), link("d2", "d3", 100), link("d1", "d2", 10)]
    options = ("--cluster", graph(4, links), "--op", "allgather", "--bytes", "1GB")
    assert tutti.result("sim", *options, "--group", "2:2")["bound_us"] == approx(1e5)
    assert tutti.result("sim", *options, "--group", "2")["time_us"] == approx(5e3)
    moved = ("--group", "2:2", "--set", "graph.placement=[0,2,1,3]")
    assert tutti.result("sim", *options, *moved)["time_us"] == approx(5e3)


def test_a_plan_carries_its_graph(tutti, graph, tmp_path):
    faults = [{"link": ["d0", "d1"], "failed": True}, {"device": 2, "factor": 0.5}]
    path = graph(4, ring(4), {"faults": faults})
    tutti("tune", "--cluster", path, "--bytes", "1MB", "-o", "plan")
    (tmp_path / "graph.json").unlink()
    options = ("--plan", "plan", "--bytes", "1MB")
    rows = [tutti.result(command, *options) for command in ("sim", "verify", "run")]
    assert len({row["schedule_hash"] for row in rows}) == 1
    assert rows[0]["bound_us"] == approx(1e6 * 1e6 / 25e9)
    assert rows[2]["wrong"] == 0
    tutti("export", "--plan", "plan", "--to", "msccl", "-o", "plan.xml")
    assert ElementTree.parse(tmp_path / "plan.xml").getroot().get("ngpus") == "4"


def test_a_switch_as_a_graph_trains_as_fast_as_a_node(tutti, graph, cluster):
    device = {"flops": "900 TFLOP/s", "memory": "80 GB"}
    star = [link(f"d{i}", "s0", 300) for i in range(8)]
    paths = [
        graph(8, star, {"device": device}, switches=1, devices_per_node=8),
        cluster(1, 8, intra={"kind": "switch", "bandwidth": "300 GB/s"}, device=device),
    ]
    layout = ("--model", "llama3-8b", "--tp", 4, "--pp", 1, "--dp", 2, "--global-batch", 8)
    steps = [tutti.result("capacity", "--cluster", path, *layout)["step_time_s"] for path in paths]
    assert steps[0] == approx(steps[1], rel=0.02)


def test_a_workload_replays(tutti, graph, tmp_path):
    layer = "layer -1 0 NONE 0 0 NONE 0 0 ALLREDUCE 100000000 0"
    (tmp_path / "work.txt").write_text(f"DATA\n1\n{layer}\n")
    options = ("--cluster", graph(4, ring(4, one_way=True)), "--algo", "ring")
    assert tutti.result("replay", "work.txt", *options)["time_us"] == approx(2 * 3 / 4 * 4000)


def test_calibrate_finds_the_losses_of_the_links(tutti, graph, tmp_path):
    """A ring's AllGather takes three steps, each of 4 us and a quarter of the bytes at 15 GB/s."""

    def time_us(size):
        return 3 * (4 + size / 4 / 15e3)

    rows = [f"allgather,4,1,{4**k},{time_us(4**k)},ring,0" for k in range(5, 15)]
    (tmp_path / "m.csv").write_text(
        "\n".join(["op,nodes,devices_per_node,bytes,time_us,algo,schedule_hash", *rows])
    )
    tutti("calibrate", "m.csv", "--cluster", graph(4, ring(4, latency="1 us")), "-o", "fit.json")
    fitted = json.loads((tmp_path / "fit.json").read_text())
    assert fitted["graph"]["efficiency"] == approx(15 / 25, rel=0.05)
    for size in (6000, 3e6, 1e9):
        call = ("--op", "allgather", "--algo", "ring", "--bytes", int(size))
        row = tutti.result("sim", "--cluster", "fit.json", *call)
        assert row["time_us"] == approx(time_us(size), rel=0.05)


@pytest.mark.parametrize("op", ["allgather", "alltoall"])
def test_the_library_takes_rails_in_a_graph_as_in_nodes(tutti, tmp_path, op):
    """Two descriptions of one network. Its spine is too narrow to change rails on."""
    rates = ("--bandwidth", "450GB/s,50GB/s,5GB/s", "--latency", "0us")
    tutti("topo", "generate", "rails", "4x4", *rates, "-o", "rails.json")
    nodes = {
        "nodes": 4,
        "devices_per_node": 4,
        "intra": {"kind": "switch", "bandwidth": "450 GB/s"},
        "nic": {"per_node": 4, "bandwidth": "50 GB/s"},
        "fabric": {"rail_optimized": True, "oversubscription": 10},
    }
    (tmp_path / "nodes.json").write_text(json.dumps(nodes))
    call = ("sim", "--set", "library=nccl", "--op", op, "--bytes", "1GB", "--cluster")
    expected = tutti.result(*call, "nodes.json")["time_us"]
    assert tutti.result(*call, "rails.json")["time_us"] == approx(expected, rel=0.01)


def test_a_job_may_take_the_first_devices(tutti, graph):
    options = ("--cluster", graph(6, ring(6, one_way=True, latency="1 ms")), "--op", "sendrecv")
    rows = tutti.results("sweep", *options, "--bytes", "1KB", "--nodes", "2,6")
    assert [row["time_us"] for row in rows] == approx([5000, 1000], rel=1e-3)
    assert "a graph cannot grow" in tutti.refuses("sim", *options, "--nodes", 7)


@pytest.mark.parametrize(("switches", "n_paths"), [(0, 6 + 6), (1, 6 + 6 + 1)])
def test_a_picture_has_every_vertex_and_link(tutti, graph, tmp_path, switches, n_paths):
    links = ring(6, one_way=True) + [link("d0", "s0")] * switches
    tutti("topo", graph(6, links, switches=switches), "-o", "graph.svg")
    parts = list(ElementTree.parse(tmp_path / "graph.svg").getroot())
    classes = [part.get("class") for part in parts]
    assert (classes.count("device"), classes.count("switch")) == (6, switches)
    assert sum(part.tag.endswith("path") for part in parts) == n_paths  # with the arrows


def failed(*ends):
    return {"top": {"faults": [{"link": pair, "failed": True} for pair in ends]}}


REFUSALS = {
    "graph.links: the graph is not connected: no path leads from d0 to d2": (3, ring(2), {}),
    "no path leads from d1 to d0": (2, [link("d0", "d1", one_way=True)], {}),
    "faults: without the failed parts": (3, ring(3), failed(["d0", "d1"], ["d2", "d1"])),
    "no link between those two": (4, ring(4), failed(["d0", "d2"])),
    "name two of the graph's": (4, ring(4), failed([0, 1])),
    "this cluster is a graph; name": (2, ring(2), {"top": {"faults": [{"nic": 0, "factor": 1}]}}),
    'links[2].to: there is no "s0"': (2, [*ring(2), link("d0", "s0")], {}),
    "links[0]: it joins d0 to itself": (1, ring(1), {}),
    "links[0].bandwidth: missing": (2, [{"from": "d0", "to": "d1"}], {}),
    "links[0].bandwith": (2, [{"from": "d0", "to": "d1", "bandwith": "1 GB/s"}], {}),
    "graph.devices: missing": (None, ring(2), {}),
    "graph.links: missing": (2, None, {}),
    "from 1 to 4096": (4097, [], {}),
    "limit of 65536": (2, [{}] * 65537, {}),
    "limit of 1024 links": (1026, ring(1026, one_way=True), {}),
    "the device 1 has two ranks": (3, ring(3), {"placement": [1, 1]}),
    "2 does not divide the 3": (3, ring(3), {"devices_per_node": 2}),
    "nodes: this cluster is a graph": (2, ring(2), {"top": {"nodes": 2}}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_graph_is_refused_with_the_cause(tutti, graph, message):
    devices, links, keys = REFUSALS[message]
    assert message in tutti.refuses("sim", "--cluster", graph(devices, links, **keys))
