"""One switch that joins several nodes (intra.nodes)."""

import json

import pytest

# Microseconds, and bytes a microsecond.
INSIDE, BETWEEN = 1, 2
PORT, NIC = 900e3, 25e3
OPERATORS = "allreduce,allgather,reducescatter,broadcast,reduce,alltoall"


@pytest.fixture
def racks(cluster):
    def write(nodes, devices, joined, **fields):
        intra = {"kind": "switch", "bandwidth": "900 GB/s", "latency": "1 us", "nodes": joined}
        return cluster(nodes, devices, intra=intra, **fields)

    return write


def sim(tutti, cluster, *words):
    return tutti.results("sim", "--cluster", cluster, *words)


def test_only_a_transfer_between_domains_takes_nics(tutti, racks):
    """Five nodes of one device, in domains of three and two."""
    call = ("--op", "broadcast", "--algo", "mesh-oneshot", "--bytes", "9MB")
    (inside,) = sim(tutti, racks(3, 1, 3), *call)
    (across,) = sim(tutti, racks(5, 1, 3), *call)
    assert inside["time_us"] == pytest.approx(INSIDE + 2 * 9e6 / PORT)
    assert across["time_us"] == pytest.approx(BETWEEN + 2 * 9e6 / NIC)


@pytest.mark.parametrize("library", ["none", "nccl"])
@pytest.mark.parametrize("algo", ["auto", "ring", "parallel", "pipeline"])
@pytest.mark.parametrize("n_domains", [1, 3])
def test_a_domain_is_like_one_large_node(tutti, racks, n_domains, algo, library):
    call = ("--op", "allreduce,allgather,broadcast", "--algo", algo, "--bytes", "36KB,36MB")
    joined = sim(tutti, racks(3 * n_domains, 2, 3, library=library), *call)
    large = sim(tutti, racks(n_domains, 6, 1, library=library), *call)
    for ours, theirs in zip(joined, large, strict=True):
        assert ours["schedule_hash"] == theirs["schedule_hash"]
        assert ours["time_us"] == pytest.approx(theirs["time_us"])
        assert ours["bound_us"] == pytest.approx(theirs["bound_us"])


@pytest.mark.parametrize(("n_domains", "choice"), [(1, "NVLS/Simple"), (2, "NVLSTree/Simple")])
def test_nccl_takes_a_domain_for_a_node(tutti, racks, n_domains, choice):
    call = ("--op", OPERATORS, "--bytes", "1KiB,64MiB")
    joined = sim(tutti, racks(3 * n_domains, 4, 3, library="nccl"), *call)
    large = sim(tutti, racks(n_domains, 12, 1, library="nccl"), *call)
    assert joined[1]["vendor_choice"] == choice
    for ours, theirs in zip(joined, large, strict=True):
        assert ours["schedule_hash"] == theirs["schedule_hash"]
        assert ours["time_us"] == pytest.approx(theirs["time_us"])


def test_the_last_domain_has_only_its_own_nics(tutti, racks):
    """Its two devices take in the blocks of the six others, on two rings."""
    call = ("--op", "allgather", "--bytes", "800MB", "--algo", "vendor", "--param", "protocol=2")
    (row,) = sim(tutti, racks(4, 2, 3, library="nccl"), *call)
    assert row["bound_us"] == pytest.approx(INSIDE + 600e6 / (2 * NIC))
    assert row["time_us"] == pytest.approx(700e6 / (2 * NIC), rel=0.01)


def test_a_leaf_inside_a_domain_bounds_nothing(tutti, racks):
    fabric = {"nodes_per_leaf": 2, "oversubscription": 10}
    call = ("--op", "alltoall", "--algo", "mesh", "--bytes", "8MB")
    (one,) = sim(tutti, racks(8, 1, 8, fabric=fabric), *call)
    (two,) = sim(tutti, racks(8, 1, 4, fabric=fabric), *call)
    assert one["bound_us"] == pytest.approx(INSIDE + 7e6 / PORT)
    assert two["bound_us"] == pytest.approx(INSIDE + 16e6 / (4 * NIC / 10))


@pytest.mark.parametrize(
    ("nodes", "group", "fabric"),
    [
        (12, "24", {}),
        (12, "24", {"nodes_per_leaf": 2, "oversubscription": 2}),
        (12, "8", {}),
        (8, "16", {}),
        (8, "16", {"kind": "ring"}),
        (8, "4:4", {"nodes_per_leaf": 2, "oversubscription": 2}),
    ],
)
def test_folding_and_the_bound_hold(tutti, racks, nodes, group, fabric):
    cluster = racks(nodes, 2, 3, library="nccl", fabric=fabric)
    for algo in ("vendor", "rhd", "sequence"):
        call = ("--algo", algo, "--group", group, "--op", "allgather", "--bytes", "4800KB")
        (folded,), (whole,) = (sim(tutti, cluster, *call, "--fold", way) for way in ("auto", "off"))
        assert folded["time_us"] == pytest.approx(whole["time_us"], rel=1e-3)
        assert whole["bound_us"] <= whole["time_us"]


@pytest.mark.parametrize("group", ["20", "10", "4:5"])
def test_nccl_is_right_on_unequal_domains(tutti, racks, group):
    common = ("verify", "--cluster", racks(5, 4, 3, library="nccl"), "--group", group)
    tutti(*common, "--op", OPERATORS, "--bytes", "4KB,4MB")
    tutti(*common, "--algo", "vendor", "--param", "pattern=0", "--bytes", "4MB")
    if group == "20":
        tutti(*common, "--algo", "vendor", "--param", "pattern=3", "--bytes", "4MB")


def test_a_sampled_switch_stays_near_the_whole_simulation(tutti):
    call = ("--nodes", 11, "--set", "intra.nodes=8", "--bytes", "64MiB")
    (sampled,), (whole,) = (sim(tutti, "gb200-nvl72", *call, "--fold", f) for f in ("auto", "off"))
    assert sampled["approximations"] == "sampled switch"
    assert sampled["time_us"] == pytest.approx(whole["time_us"], rel=0.01)


def test_a_fault_names_a_port_of_a_node(tutti, racks):
    cluster = racks(2, 1, 2, faults=[{"node": 1, "port": 0, "factor": 0.5}])
    (row,) = sim(tutti, cluster, "--op", "allgather", "--algo", "mesh", "--bytes", "18MB")
    assert row["time_us"] == pytest.approx(INSIDE + 9e6 / (PORT / 2))


def test_topo_shows_the_domains(tutti, racks, tmp_path):
    cluster = racks(6, 2, 3)
    groups = next(iter(tutti.json("topo", cluster, "--matcher", "multilevel").values()))
    assert [group["ranks"] for group in groups[:2]] == [list(range(6)), list(range(6, 12))]
    assert "another domain" in tutti("topo", cluster).stdout
    tutti("topo", cluster, "-o", "racks.svg")
    assert "one switch joins 3 nodes" in (tmp_path / "racks.svg").read_text()


def test_run_and_sim_agree(tutti, racks):
    call = ("--cluster", racks(3, 2, 2), "--algo", "sequence", "--bytes", "48KB")
    ran, simulated = tutti.result("run", *call), tutti.result("sim", *call)
    assert ran["schedule_hash"] == simulated["schedule_hash"]


def test_what_a_domain_needs(tutti, racks, tmp_path):
    cluster = racks(2, 2, 2)
    assert "only the kind switch" in tutti.refuses("topo", cluster, "--set", "intra.kind=mesh")
    assert "intra.nodes" in tutti.refuses("topo", cluster, "--set", "intra.nodes=0")
    description = json.loads(cluster.read_text())
    del description["nic"]
    cluster.write_text(json.dumps(description))
    tutti("sim", "--cluster", cluster, "--bytes", "1MB")
    assert "nic" in tutti.refuses("topo", cluster, "--nodes", "3")
