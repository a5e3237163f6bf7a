"""The findings of `tutti calibrate`, on times that `tutti sim` gives for a known fault."""

import pytest

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = [256, KIB, 4 * KIB, 64 * MIB, 256 * MIB, GIB]
# Rings of four devices a node are quick to simulate, and their rates are plain.
CLUSTER = ("--cluster", "dgx-h100", "--devices-per-node", 4, "--set", "nic.per_node=4")
CLUSTER += ("--set", "vendor.nvls.enabled=false", "--set", "vendor.ll128.enabled=true")
CLUSTER += ("--set", "vendor.cpu=intel")


def measure(tutti, nodes, *faults, op="allgather", sizes=SIZES):
    call = ("--algo", "vendor", "--op", op, "--bytes", ",".join(map(str, sizes)), "--nodes", nodes)
    sets = [word for fault in faults for word in ("--set", fault)]
    results = tutti.results("sim", *CLUSTER, *call, *sets)
    return [[op, nodes, 4, row["bytes"], row["time_us"]] for row in results]


@pytest.fixture
def check(tutti, tmp_path):
    def findings_of(rows, *args):
        lines = ["op,nodes,devices_per_node,bytes,time_us", *(",".join(map(str, r)) for r in rows)]
        (tmp_path / "times.csv").write_text("\n".join(lines) + "\n")
        fit = (*CLUSTER, *args, "--no-cross-validation")
        return tutti.json("calibrate", *fit, "times.csv")["findings"]

    return findings_of


def place_of(finding):
    return tuple(finding[key] for key in ("kind", "nodes", "from_bytes", "to_bytes"))


def test_a_healthy_cluster_with_noise_gives_none(tutti, check):
    rows = measure(tutti, 1) + measure(tutti, 2)
    for index, row in enumerate(rows):
        row[-1] *= (1.25, 0.95, 1.1)[index % 3]
    assert check(rows) == []
    assert "far from" not in tutti("calibrate", *CLUSTER, "times.csv").stdout


def test_a_spike_is_named_with_its_line(tutti, check):
    rows = measure(tutti, 1)
    rows[4][-1] *= 5
    (finding,) = check(rows)
    assert place_of(finding) == ("spike", 1, 256 * MIB, 256 * MIB)
    assert (finding["file"], finding["line"]) == ("times.csv", 6)
    assert "256 MiB" in tutti("calibrate", *CLUSTER, "times.csv").stdout.split("far from")[1]


@pytest.mark.parametrize(
    ("fault", "share", "cause"),
    [
        ("nic.per_node=2", 1 / 2, "NICs are unused"),
        ("nic.per_node=1", 1 / 4, "NICs are unused"),
        ("nic.bandwidth=25Gb/s", 1 / 16, "sockets"),
    ],
)
def test_a_slow_network_gets_its_share(tutti, check, fault, share, cause):
    (finding,) = check(measure(tutti, 1) + measure(tutti, 2, fault))
    assert place_of(finding) == ("network-rate", 2, 64 * MIB, GIB)
    assert finding["link_share"] == pytest.approx(share, rel=0.15) and cause in finding["cause"]


def test_without_a_single_node_the_network_is_not_blamed_alone(tutti, check):
    (finding,) = check(measure(tutti, 2, "intra.efficiency=0.05"))
    assert "measure one node" in finding["cause"]


def test_a_node_at_the_rate_of_pcie_is_not_blamed_on_the_network(tutti, check):
    fault = ("intra.efficiency=0.05",)
    findings = check(measure(tutti, 1, *fault) + measure(tutti, 2, *fault))
    assert [place_of(each) for each in findings] == [
        ("node-rate", nodes, 64 * MIB, GIB) for nodes in (1, 2)
    ]
    assert all("PCIe" in each["cause"] for each in findings)


def test_nodes_on_one_switch_use_no_network(tutti, check):
    rows = measure(tutti, 2, "intra.nodes=2", "intra.efficiency=0.3")
    (finding,) = check(rows, "--set", "intra.nodes=2")
    assert place_of(finding) == ("node-rate", 2, 64 * MIB, GIB)


def test_a_fabric_that_slows_only_more_nodes(tutti, check):
    fabric = ("fabric.nodes_per_leaf=2", "fabric.oversubscription=8", "fabric.rail_optimized=false")
    (finding,) = check(measure(tutti, 2, *fabric) + measure(tutti, 4, *fabric))
    assert place_of(finding)[:2] == ("network-rate", 4) and "oversubscribed" in finding["cause"]


def test_a_high_latency(tutti, check):
    (finding,) = check(measure(tutti, 2, "nic.latency=100us"))
    assert place_of(finding) == ("latency", 2, 256, 4 * KIB) and "sockets" in finding["cause"]


def test_milliseconds_taken_for_microseconds(tutti, check):
    rows = [[*row[:-1], row[-1] / 1000] for row in measure(tutti, 1, sizes=SIZES[3:])]
    (finding,) = check(rows)
    assert place_of(finding) == ("too-fast", 1, 64 * MIB, GIB) and finding["points"] == 3
