"""sweep --draws and --mend, and the cluster's fields behind them.

In a ring of sends over one NIC a node, 1 GB takes 0.1 s over the factor of the slowest NIC."""

import csv
import io
import json
from math import sqrt

import pytest
from pytest import approx

RING = ("--op", "sendrecv", "--bytes", "1GB")
PERFECT = 1e5


@pytest.fixture
def ring(cluster):
    def write(nodes=4, **fields):
        nic = {"per_node": 1, "bandwidth": "10 GB/s"}
        return ("--cluster", cluster(nodes, 1, intra=None, nic=nic, **fields), *RING)

    return write


def sweep(tutti, *words, command="sim"):
    return json.loads(tutti("sweep", command, *words, "--format", "json").stdout)["results"]


def binomial(n, p):
    """Within three standard deviations."""
    return approx(n * p, abs=3 * sqrt(n * p * (1 - p)))


def test_slow_and_failed_parts_come_at_their_rates(tutti, ring, unsanitized):
    options = ring(fault_rates={"nic": {"slow": 0.1, "factor": 0.25}, "device": {"failed": 0.02}})
    (row,) = sweep(tutti, *options, "--draws", 100)
    times = [time and round(time) for time in row["all_time_us"]]
    runs = 0.98**4
    assert set(times) == {PERFECT, 4 * PERFECT, None}
    assert times.count(None) == row["stopped"] == binomial(100, 1 - runs)
    assert times.count(4 * PERFECT) == binomial(100, runs * (1 - 0.9**4))
    assert row["perfect_time_us"] == row["median_time_us"] == approx(PERFECT)
    assert row["p99_time_us"] is None
    assert "has failed" in tutti.refuses("sim", *options, "--set", f"draw={row['p99_draw']}")


def test_percentiles_are_draws_that_can_be_repeated(tutti, ring, unsanitized):
    """The least of four uniform factors has its median 1 - 0.5^(1/4) of the way up their range."""
    options = ring(fault_rates={"nic": {"slow": 1, "factor": {"low": 0.5}}})
    (row,) = sweep(tutti, *options, "--draws", 100)
    times = sorted(row["all_time_us"])
    names = ("best", "median", "p90", "p99", "worst")
    assert [row[f"{name}_time_us"] for name in names] == [times[i] for i in (0, 49, 89, 98, 99)]
    assert sum(time < PERFECT / (1 - 0.5 * 0.5**0.25) for time in times) == binomial(100, 0.5)
    for name in ("median", "p99"):
        alone = tutti.result("sim", *options, "--set", f"draw={row[f'{name}_draw']}")
        assert alone["time_us"] == row[f"{name}_time_us"]
    done = tutti("sim", *options, "--format", "json")
    assert json.loads(done.stdout)["results"][0]["time_us"] == approx(PERFECT)
    assert "only in a draw" in done.stderr


def test_hashing_and_placement_are_drawn(tutti, ring, tmp_path, unsanitized):
    """Two sends from one leaf to another take the same one of two uplinks half of the time. A ring
    of four nodes leaves a leaf of two twice in one placement of three."""
    (tmp_path / "counts").write_text("0 0 250000000 0\n0 0 0 250000000\n0 0 0 0\n0 0 0 0\n")
    hashed = ring(fabric={"nodes_per_leaf": 2, "ecmp": {"uplinks": 2}})[:-2]
    scattered = ring(fabric={"nodes_per_leaf": 2, "oversubscription": 2, "scatter": 0})
    for options, chance in ((*hashed, "--counts", "counts"), 1 / 2), (scattered, 1 / 3):
        (row,) = sweep(tutti, *options, "--draws", 50)
        times = [round(time) for time in row["all_time_us"]]
        assert set(times) == {PERFECT, 2 * PERFECT}
        assert times.count(2 * PERFECT) == binomial(50, chance)


def test_a_draw_keeps_its_faults_at_a_higher_rate_and_in_a_larger_cluster(tutti, ring):
    axes = ("--nodes", "3,6", "--set", "fault_rates.nic.slow=0.2,0.5")
    rows = sweep(tutti, *ring(), *axes, "--draws", 10)
    assert [(row["nodes"], row["fault_rates.nic.slow"]) for row in rows] == [
        (3, 0.2),
        (3, 0.5),
        (6, 0.2),
        (6, 0.5),
    ]
    slow = [{i for i, time in enumerate(row["all_time_us"]) if time > 1.5e5} for row in rows]
    assert set() < slow[0] <= slow[1] <= slow[3] and slow[0] <= slow[2] < slow[3]


def test_mending_ranks_by_gain_and_then_by_harm(tutti, ring):
    faults = [
        {"node": node, "nic": 0, "factor": factor} for node, factor in enumerate((0.8, 0.2, 0.5))
    ]
    rows = sweep(tutti, *ring(faults=[*faults, {"device": 3, "factor": 0.5}]), "--mend")
    assert [row["mended"] for row in rows] == [
        "nothing",
        *(f"node {node} nic 0" for node in (1, 2, 0)),
        "device 3",
    ]
    assert [row["time_us"] / PERFECT for row in rows] == approx([5, 2, 5, 5, 5])
    assert [row["speedup"] for row in rows[1:]] == approx([2.5, 1, 1, 1])
    assert [row["slowdown_alone"] for row in rows[1:]] == approx([5, 2, 1.25, 1])


def test_a_part_that_stops_the_job_comes_first(tutti, ring):
    faults = [{"node": 0, "nic": 0, "factor": 0.5}, {"device": 1, "failed": True}]
    done = tutti("sweep", *ring(faults=faults), "--mend", "--format", "csv")
    nothing, device, nic = csv.DictReader(io.StringIO(done.stdout))
    assert (nothing["time_us"], device["mended"], device["speedup"]) == ("inf", "device 1", "inf")
    assert [float(device["time_us"]), float(nic["slowdown_alone"])] == approx([2 * PERFECT, 2])
    assert "count as stopped" in done.stderr and "device 1 has failed" in done.stderr


def test_mending_hashing_keeps_what_is_left_of_the_uplinks(tutti, ring):
    fabric = {"nodes_per_leaf": 1, "ecmp": {"uplinks": 4}}
    options = ring(2, fabric=fabric, faults=[{"leaf": 0, "uplink": 1, "failed": True}])
    times = {row["mended"]: row["time_us"] / PERFECT for row in sweep(tutti, *options, "--mend")}
    assert times == approx({"nothing": 4, "hashing": 4 / 3, "leaf 0 uplink 1": 4})


def test_over_draws_the_kinds_of_part_are_ranked(tutti, ring):
    rates = {"device": {"slow": 1}, "nic": {"slow": 1, "factor": 0.25}}
    rows = sweep(tutti, *ring(fault_rates=rates), "--mend", "--draws", 2)
    assert [(row["mended"], row["median_time_us"] / PERFECT) for row in rows] == [
        ("nothing", approx(4)),
        ("any slow nic", approx(1)),
        ("any slow device", approx(4)),
    ]


def test_a_straggler_slows_a_training_step(tutti, cluster):
    """With one device and no other cost, a step is all computation."""
    path = cluster(1, 1, device={"flops": "100 TFLOP/s"}, fault_rates={"device": {"slow": 1}})
    job = ("--cluster", path, "--model", "llama3-8b", "--dp", 1, "--global-batch", 1)
    (row,) = sweep(tutti, *job, "--draws", 1, command="capacity")
    assert row["median_step_time_s"] == approx(2 * row["perfect_step_time_s"])


PAIR = [{"from": "d0", "to": "s0"}, {"from": "s0", "to": "d1"}]
PAIR += [{"from": "d1", "to": "d0", "one_way": True}]
GRAPH = {"devices": 2, "switches": 1, "links": [link | {"bandwidth": "1 GB/s"} for link in PAIR]}
SWITCHES = {"kind": "pcie", "bandwidth": "9 GB/s", "devices_per_switch": 2, "uplink": "9 GB/s"}
LEAVES = {"nodes_per_leaf": 1, "nodes_per_pod": 2}


@pytest.mark.parametrize(
    ("kind", "count", "fields"),
    [
        ("device", 9, {}),
        ("nic", 9, {}),
        ("mesh", 9, {}),
        ("port", 9, {"intra": SWITCHES}),
        ("pcie_uplink", 6, {"intra": SWITCHES}),
        ("leaf", 3, {"fabric": LEAVES}),
        ("leaf", 6, {"fabric": {"rail_optimized": True, "ecmp": {"uplinks": 2}}}),
        ("pod", 2, {"fabric": LEAVES}),
        ("torus", 3, {"fabric": {"kind": "ring"}}),
        ("link", 3, {"graph": GRAPH}),
        ("switch", 1, {"graph": GRAPH}),
    ],
)
def test_every_part_is_drawn_once(tutti, cluster, kind, count, fields):
    path = cluster(3, 3, **fields)
    if "graph" in fields:
        path.write_text(json.dumps(fields))
    luck = ("--set", f"fault_rates.{kind}.slow=1", "--set", "draw=1")
    rows = sweep(tutti, "--cluster", path, *RING, *luck, "--mend")
    parts = [row["mended"] for row in rows if kind in row["mended"]]
    assert len(parts) == len(set(parts)) == count


def test_a_listed_fault_wins_over_the_draw(tutti, ring):
    faults = [{"node": node, "nic": 0, "factor": 0.8} for node in range(2)]
    options = ring(2, faults=faults, fault_rates={"nic": {"failed": 1}}, draw=1)
    rows = sweep(tutti, *options, "--mend")
    assert [row["time_us"] for row in rows] == approx([1.25 * PERFECT] * 3)


def test_tasks_of_a_job_array_share_the_draws(tutti, ring, tmp_path):
    words = ("sweep", *ring(), "--set", "fault_rates.nic.slow=0.2", "--draws", 7)
    array = {"SLURM_ARRAY_TASK_COUNT": "2", "SLURM_ARRAY_TASK_MIN": "1"}
    array |= {"SLURM_ARRAY_TASK_MAX": "2", "SLURM_ARRAY_TASK_STEP": "1"}
    for task in "12":
        assert not (tmp_path / "out.csv").exists()
        tutti(*words, "-o", "out.csv", env=array | {"SLURM_ARRAY_TASK_ID": task})
    assert (tmp_path / "out.csv").read_text() == tutti(*words, "--format", "csv").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--draws 5", "leaves nothing to chance"),
        ("--mend", "nothing to mend"),
        ("--draws 0", "--draws"),
        ("--draws 100000 --set fabric.scatter=1", "the limit is 100000"),
        ("--draws 5 --set fabric.scatter=1 --set draw=1", "sets the cluster's `draw` itself"),
        ("--mend --set fault_rates.nic.slow=0.1", "only in a draw"),
        (
            "--mend --set fabric.scatter=1,null --set draw=1 --set fault_rates.nic.slow=1",
            "the same imperfections",
        ),
        ("--mend --set fault_rates.nic.slow=1 --set draw=1 --nodes 300", "the limit is 256"),
        ("--draws 5 --set fault_rates.nic.slow=2", "fault_rates.nic.slow"),
        ("--draws 5 --set fault_rates.nics.slow=1", "nic"),
        ("--draws 5 --set fault_rates.torus.slow=1", "no such parts"),
        ("--draws 5 --set fault_rates.nic.factor.high=0.5", "fault_rates.nic.factor.low"),
        ("--draws 2 --set fabric.scatter=1 --algo unheard", "unheard"),
        ('--set mended=["hashing"]', 'no imperfection "hashing"'),
        ("--set mended=hashing", "mended: expected"),
    ],
)
def test_refusals(tutti, ring, words, message):
    assert message in tutti.refuses("sweep", *ring(), *words.split())
