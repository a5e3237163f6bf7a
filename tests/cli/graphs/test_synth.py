"""Synthesised schedules through the command: their times, their plans, and running them."""

import json

import pytest
from pytest import approx


@pytest.fixture
def torus(tutti):
    """Nine devices, each with four links of 25 GB/s."""
    tutti("topo", "generate", "torus", "3x3", "-o", "torus.json")
    return "torus.json"


@pytest.fixture
def plan(tutti, torus, tmp_path):
    ops = "broadcast,allgatherv,allreduce"
    tutti("tune", "--cluster", torus, "--op", ops, "--bytes", "4MiB", "-o", "plan.json")
    return tmp_path / "plan.json"


# Seconds for 1 GB. A device has four peers at one hop, and four at two.
@pytest.mark.parametrize(
    ("op", "optimum"),
    [
        ("allgather", 8 / 9 / 100),
        ("reducescatter", 8 / 9 / 100),
        ("allreduce", 16 / 9 / 100),
        ("broadcast", 1 / 100),
        ("alltoall", 12 / 9 / 100),
    ],
)
def test_a_torus_is_tuned_to_its_optimum(tutti, torus, op, optimum):
    row = tutti.result("tune", "--cluster", torus, "--op", op, "--bytes", "1GB")
    assert 1 <= row["time_us"] / 1e6 / optimum <= 1.04
    assert row["bound_us"] / 1e6 == approx(optimum, rel=0.005)


def test_rounds_keep_all_links_busy(tutti, torus):
    """Sends that waited for a sum of their own loop would take a round to themselves."""
    call = ["--op", "allreduce", "--bytes", "1GB", "--algo", "synth", "--set", "library=nccl"]
    row = tutti.result("sim", "--cluster", torus, *call)
    assert 1 <= row["time_us"] / 1e6 / (16 / 9 / 100) <= 1.05


def test_a_symmetric_network_needs_the_trees_of_one_device(tutti, tmp_path):
    """A node takes in 15/16 of the data, through 4 NICs of 50 GB/s."""
    tutti("topo", "generate", "rails", "16x4", "-o", "rails.json")
    call = ["--op", "allgather", "--bytes", "4GB"]
    tuned = tutti.result(
        "tune", "--cluster", "rails.json", "--algo", "synth", *call, "-o", "p.json"
    )
    (forest,) = json.loads((tmp_path / "p.json").read_text())["forests"]
    assert 1 <= tuned["time_us"] / (4e6 * 15 / 16 / 200) <= 1.03
    assert forest["shifts"] == [{"stride": 1, "radix": 4}, {"stride": 4, "radix": 16}]
    assert {tree["root"] for tree in forest["trees"]} == {0}

    stored = tutti.result("sim", "--plan", "p.json", *call)
    assert (stored["time_us"], stored["simulated_ranks"]) == (approx(tuned["time_us"]), 4)


def test_a_fault_ends_the_symmetry_of_a_plan(tutti, torus):
    """The trees still send a quarter of all that d5 gets on the slow link."""
    call = ["--op", "allgather", "--bytes", "9MB"]
    tutti("tune", "--cluster", torus, "--algo", "synth", *call, "-o", "plan.json")
    fault = 'faults=[{"link": ["d4", "d5"], "factor": 0.5}]'
    row = tutti.result("sim", "--plan", "plan.json", *call, "--set", fault)
    assert (row["algo"], row["simulated_ranks"]) == ("synth", 9)
    assert row["time_us"] == approx(2e6 / 12.5e3, rel=0.03)


def test_a_send_takes_all_nics_of_its_node(tutti, cluster):
    path = cluster(intra={"kind": "switch", "bandwidth": "450 GB/s"})
    done = tutti(
        "tune", "--cluster", path, "--op", "sendrecv", "--bytes", "1GB", "--format", "json"
    )
    (row,) = json.loads(done.stdout)["results"]
    assert row["time_us"] == approx(1e6 / (4 * 25), rel=0.01)
    assert "names its paths" in done.stderr


def test_the_bound_counts_both_links_of_a_detour(tutti, cluster):
    """Each of 4 sends has a link of its own, and the other 8 links carry 4 more at two hops."""
    row = tutti.result("tune", "--cluster", cluster(nodes=1), "--op", "sendrecv", "--bytes", "1GB")
    optimum = 1e6 / (2 * 28)
    assert 0.97 * optimum <= row["bound_us"] <= optimum + 1
    assert row["time_us"] <= 1.05 * optimum


def test_a_failed_nic_costs_only_its_share(tutti, cluster):
    fault = {"node": 0, "nic": 1, "failed": True}
    path = cluster(intra={"kind": "switch", "bandwidth": "450 GB/s"}, faults=[fault])
    row = tutti.result("tune", "--cluster", path, "--op", "allgather", "--bytes", "1GB")
    assert row["time_us"] == approx(0.5e6 / (3 * 25), rel=0.04)


@pytest.mark.parametrize("op", ["allgather", "reducescatter"])
def test_the_bound_knows_that_a_switch_cannot_copy(tutti, cluster, op):
    """Two devices each need 7/8 of the data, through their ports and the one NIC left to them."""
    fault = {"node": 0, "nic": 1, "failed": True}
    path = cluster(intra={"kind": "switch", "bandwidth": "25 GB/s"}, faults=[fault])
    row = tutti.result("tune", "--cluster", path, "--op", op, "--bytes", "1GB")
    optimum = 2 * 7 / 8 * 1e6 / (3 * 25)
    assert row["bound_us"] == approx(optimum, rel=0.001)
    assert row["time_us"] <= 1.03 * optimum


@pytest.mark.parametrize("op", ["allreduce", "alltoall", "alltoallv", "sendrecv"])
def test_a_plan_runs_with_the_hash_of_its_simulation(tutti, cluster, op):
    path = cluster(devices=2, nic={"per_node": 2, "bandwidth": "5 GB/s"})
    call = ["--op", op, "--bytes", "2MiB"]
    tuned = tutti.result("tune", "--cluster", path, "--algo", "synth", *call, "-o", "plan.json")
    simulated = tutti.result("sim", "--plan", "plan.json", *call)
    ran = tutti.result("run", "--plan", "plan.json", *call, "--iters", 2, "--warmup", 0)
    assert (ran["algo"], ran["wrong"]) == ("synth", 0)
    assert ran["schedule_hash"] == simulated["schedule_hash"] == tuned["schedule_hash"]


def test_a_schedule_for_gpus_has_one_hash_on_hosts_too(tutti):
    call = ["--op", "allgather", "--bytes", "64MiB"]
    cluster = ["--cluster", "mi300x", "--nodes", 2, "--devices-per-node", 3]
    tuned = tutti.result("tune", *cluster, "--algo", "synth", *call, "-o", "plan.json")
    on_hosts = tutti.result("sim", "--plan", "plan.json", "--for", "tutti", *call)
    assert tuned["deploy"] == "preload"
    assert on_hosts["schedule_hash"] == tuned["schedule_hash"]


@pytest.mark.parametrize(
    ("op", "other"),
    [
        ("broadcast", ["--root", 4]),
        ("allgatherv", ["--skew", 2]),
        ("allreduce", ["--set", 'faults=[{"link": ["d0", "d1"], "failed": true}]']),
    ],
)
def test_another_call_takes_the_general_schedule(tutti, plan, op, other):
    (entry,) = [each for each in json.loads(plan.read_text())["entries"] if each["op"] == op]
    call = ["sim", "--plan", plan, "--op", op, "--bytes", "4MiB"]
    assert tutti.result(*call)["algo"] == "synth"
    general = tutti.result(*call, *other)["algo"]
    assert general != "synth"
    assert entry["general"]["algo"].startswith(general)


def test_the_plan_decides_and_nothing_is_solved_again(tutti, plan):
    """One tree of a torus has a link of 25 GB/s into each device."""
    stored = json.loads(plan.read_text())
    (forest,) = [each for each in stored["forests"] if each["op"] == "broadcast"]
    del forest["trees"][1:]
    plan.write_text(json.dumps(stored))
    row = tutti.result("sim", "--plan", plan, "--op", "broadcast", "--bytes", "4MiB")
    assert row["time_us"] > 2**22 / 25e3


def test_a_damaged_forest_is_refused_with_its_place(tutti, plan):
    def tree(stored):
        return stored["forests"][0]["trees"][0]

    damages = {
        "trees[0].out: has 7 edges": lambda stored: tree(stored)["out"].pop(),
        "trees[0].in[0]": lambda stored: tree(stored)["in"].reverse(),
        "in the tree already": lambda stored: tree(stored).update(out=tree(stored)["out"][:1] * 8),
        "trees[0].weight": lambda stored: tree(stored).update(weight=0),
        "serve 0 blocks": lambda stored: stored["forests"][0].update(trees=[]),
        "shifts: they are no symmetry": lambda stored: stored["forests"][0].update(
            shifts=[{"radix": 9}]
        ),
        "passes 's7', which": lambda stored: stored["forests"][1]["edges"][0].insert(1, "s7"),
        "edges: item 0": lambda stored: stored["forests"][0]["edges"].insert(0, [0, 9]),
        "entries[0].forest: forests[1] is for": lambda stored: stored["entries"][0].update(
            forest=1
        ),
        "entries[0].forest: synth needs": lambda stored: stored["entries"][0].pop("forest"),
    }
    text = plan.read_text()
    for message, damage in damages.items():
        stored = json.loads(text)
        damage(stored)
        plan.write_text(json.dumps(stored))
        assert message in tutti.refuses("sim", "--plan", plan)


def test_msccl_gets_a_right_program(tutti, torus, plan):
    tutti("export", "--plan", plan, "--to", "msccl", "--op", "allreduce", "-o", "trees.xml")
    tutti("verify", "--cluster", torus, "--algo", "trees.xml", "--bytes", "1MiB")


def test_what_cannot_be_synthesised_is_refused(tutti, cluster):
    synth = ["sim", "--algo", "synth", "--cluster"]
    assert "at most 1024 devices" in tutti.refuses(*synth, cluster(nodes=257))
    slow = cluster(nodes=256, faults=[{"node": 0, "nic": 1, "factor": 0.5}])
    assert "too little symmetry" in tutti.refuses(*synth, slow)
    assert "does not do barrier" in tutti.refuses(*synth, cluster(), "--op", "barrier")
    cut = cluster(faults=[{"node": 0, "mesh": [0, 1], "failed": True}])
    assert "no way between device" in tutti.refuses(*synth, cut, "--group", 2)
