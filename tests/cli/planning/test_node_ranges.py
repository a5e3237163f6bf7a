"""Nodes that differ. The bare cluster has meshes of 28 GB/s, and a NIC of 25 GB/s a device."""

import json

import pytest
from pytest import approx
from test_replay import COMP, node

OPERATORS = "allreduce,reduce,broadcast,scatter,allgather,reducescatter,alltoall,alltoallv,sendrecv"
SWITCH = {"kind": "switch", "bandwidth": "300 GB/s"}
RAILS = {"rail_optimized": True, "nodes_per_leaf": 2}
SMALL_MIDDLE = [{"from": 1, "devices_per_node": 2}]


def seconds(tutti, path, op, *options):
    """The time and the bound of 1.2 GB, beside which latencies vanish."""
    row = tutti.result("sim", "--cluster", path, "--op", op, "--bytes", "1.2GB", *options)
    return row["time_us"] / 1e6, row["bound_us"] / 1e6


@pytest.mark.parametrize(("nodes", "rate"), [({"from": 1}, 10), ({"from": 0, "to": 2}, 100)])
def test_a_send_takes_the_slower_of_its_two_nics(tutti, cluster, nodes, rate):
    path = cluster(3, 1, node_ranges=[nodes | {"nic": {"bandwidth": f"{rate} GB/s"}}])
    assert seconds(tutti, path, "sendrecv") == approx((1.2 / rate, 1.2 / rate), rel=1e-3)


@pytest.mark.parametrize("fabric", [None, RAILS])
@pytest.mark.parametrize(
    ("change", "ranks", "rate"),
    [
        ({"nic": {"per_node": 2}}, 12, 2 * 25),
        ({"nic": {"bandwidth": "10 GB/s"}}, 12, 4 * 10),
        ({"nic": {"per_node": 1, "bandwidth": "40 GB/s"}}, 12, 1 * 25),
        ({"devices_per_node": 2}, 10, 2 * 25),
    ],
)
def test_nccl_runs_the_fewest_rings_at_the_least_rate(tutti, cluster, fabric, change, ranks, rate):
    ranges = [{"from": 1} | change]
    path = cluster(3, 4, intra=SWITCH, fabric=fabric, library="nccl", node_ranges=ranges)
    time, _ = seconds(tutti, path, "allgather")
    assert time == approx(1.2 * (ranks - 1) / ranks / rate, rel=0.02)


def test_the_bound_is_that_of_the_weakest_node(tutti, cluster):
    # A node's four devices must get the blocks of the eight others, through two NICs.
    path = cluster(3, 4, node_ranges=[{"from": 2, "nic": {"per_node": 2}}])
    assert seconds(tutti, path, "allgather")[1] == approx(0.8 / 50, rel=1e-3)
    # A device of a small node gets nine blocks of ten through one NIC and one mesh link.
    path = cluster(3, 4, node_ranges=SMALL_MIDDLE)
    assert seconds(tutti, path, "allgather")[1] == approx(1.08 / (25 + 28), rel=1e-3)


def test_slower_links_inside_some_nodes(tutti, cluster):
    ranges = [{"from": 1, "intra": {"bandwidth": "6 GB/s"}}]
    options = ("allgather", "--group", 4, "--algo", "mesh")
    mesh, switch = cluster(node_ranges=ranges), cluster(intra=SWITCH, node_ranges=ranges)
    assert seconds(tutti, mesh, *options) == approx((0.3 / 6, 0.3 / 6), rel=1e-3)
    assert seconds(tutti, switch, *options) == approx((0.9 / 6, 0.9 / 6), rel=1e-3)


def test_slower_devices_and_a_fault_multiply(tutti, cluster, tmp_path):
    ranges = [{"from": 1, "device": {"flops": "25 TFLOP/s", "copy": "2 GB/s"}}]
    device = {"flops": "100 TFLOP/s", "copy": "8 GB/s"}
    faults = [{"node": 1, "device": 0, "factor": 0.5}]
    path = cluster(2, 1, device=device, node_ranges=ranges, faults=faults)
    assert seconds(tutti, path, "allgather", "--group", 1)[0] == approx(1.2 / 1)
    for rank in (0, 1):
        (tmp_path / f"t.{rank}.et").write_bytes(b"\0" + node(1, COMP, us=1000))
    assert tutti.result("replay", "--cluster", path, "t.0.et")["time_us"] == approx(8000)


@pytest.mark.parametrize(
    "fields",
    [
        {"library": "nccl", "intra": SWITCH, "fabric": RAILS, "vendor": {"generation": "hopper"}},
        {"library": "rccl"},
        {"library": "hccl"},
        {"intra": {"kind": "pcie", "bandwidth": "32 GB/s"}, "fabric": {"kind": "ring"}},
    ],
    ids=["nccl", "rccl", "hccl", "none"],
)
def test_nodes_of_three_sizes_are_proved_and_timed(tutti, cluster, fields):
    ranges = [{"from": 0, "devices_per_node": 3}, {"from": 2, "devices_per_node": 1}]
    options = ("--cluster", cluster(4, 4, node_ranges=ranges, **fields), "--op", OPERATORS)
    options += ("--bytes", "1200,12MB", "--group", "12,6,4:3")
    assert all(row["correct"] for row in tutti.results("verify", *options))
    folded, whole = (tutti.results("sim", *options, "--fold", fold) for fold in ("auto", "off"))
    assert [row["time_us"] for row in folded] == approx([row["time_us"] for row in whole], rel=0.02)
    assert all(row["time_us"] >= row["bound_us"] * (1 - 1e-9) for row in whole)


def test_a_plan_for_them_runs_as_predicted(tutti, cluster):
    path = cluster(2, 3, node_ranges=SMALL_MIDDLE)
    tuned = tutti.result("tune", "--cluster", path, "--bytes", "60KB", "-o", "plan.json")
    ran = tutti.result("run", "--plan", "plan.json", "--iters", 1)
    assert (ran["ranks"], ran["wrong"], ran["schedule_hash"]) == (5, 0, tuned["schedule_hash"])


def test_topo_shows_and_draws_them(tutti, cluster, tmp_path):
    path = cluster(3, 4, node_ranges=SMALL_MIDDLE)
    lines = [line.split()[:6] for line in tutti("topo", path).stdout.splitlines()]
    assert ["1", "4..5", "2", "28.00", "2", "25.00"] in lines
    assert ["2", "6..9", "4", "28.00", "4", "25.00"] in lines
    tutti("topo", path, "-o", "c.svg")
    assert "nodes that differ" in (tmp_path / "c.svg").read_text()


def test_overrides_adjust_the_ranges(tutti, cluster):
    path = cluster(4, 4, node_ranges=[{"from": 1, "to": 3, "devices_per_node": 2}])
    for options, ranks in (((), 10), (("--nodes", 2), 6), (("--nodes", 5), 14)):
        assert tutti.result("sim", "--cluster", path, "--bytes", 8, *options)["ranks"] == ranks
    options = ("--bytes", 8, "--devices-per-node", 3)
    assert tutti.result("sim", "--cluster", path, *options)["ranks"] == 12


@pytest.mark.parametrize("hccls", [True, False])
def test_a_rank_table_keeps_its_servers_sizes(tutti, tmp_path, hccls):
    ranks = iter(range(24))
    servers = [
        {
            "server_id": f"s{9 - server}",
            "device": [
                {
                    "device_id": str(i),
                    "device_ip": f"127.0.{server}.{i + 1}",
                    "rank_id": str(next(ranks)),
                }
                for i in range(size)
            ],
        }
        for server, size in enumerate((4, 8, 8, 2, 2))
    ]
    table = {"status": "completed", "version": "1.0", "server_count": "5", "server_list": servers}
    (tmp_path / "t.json").write_text(json.dumps(table if hccls else {"a_device_list": servers}))
    tutti("topo", "import", "t.json", "--cluster", "ascend-910b", "-o", "c.json")
    assert json.loads((tmp_path / "c.json").read_text())["node_ranges"] == [
        {"from": 0, "to": 0, "devices_per_node": 4},
        {"from": 3, "to": 4, "devices_per_node": 2},
    ]
    assert tutti.result("sim", "--cluster", "c.json", "--bytes", "1MiB")["ranks"] == 24


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ([{"from": 2}], "there is no node 2"),
        ([{"from": 1, "to": 0}], "comes before"),
        ([{"to": 1, "devices_per_node": 2}], "from"),
        ([{"from": 0, "devices_per_node": 5}], "largest node at the top level"),
        ([{"from": 0, "nic": {"latency": "1 us"}}], "latency"),
        ([{"from": 0, "nic": {"per_node": 0}}], "per_node"),
        ([{"from": 0, "device": {"flops": "1 TFLOP/s"}}], "top level must too"),
        ([{"from": 0, "to": 1, "devices_per_node": 3}, *SMALL_MIDDLE], "for node 1 too"),
    ],
)
def test_faulty_ranges_are_refused(tutti, cluster, ranges, cause):
    message = tutti.refuses("sim", "--cluster", cluster(node_ranges=ranges))
    assert "node_ranges" in message and cause in message


def test_a_fault_must_name_a_part_of_its_own_node(tutti, cluster):
    path = cluster(node_ranges=SMALL_MIDDLE, faults=[{"node": 1, "nic": 2, "failed": True}])
    assert "faults" in tutti.refuses("sim", "--cluster", path)
