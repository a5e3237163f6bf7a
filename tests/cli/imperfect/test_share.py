"""tutti share, against arithmetic, by whole calls and rank by rank.

There are two leaves, and a node has one device with a NIC of 10 GB/s. Unless a test says otherwise,
a leaf's uplink has 10 GB/s too."""

import json

import pytest
from pytest import approx

both_ways = pytest.mark.parametrize("fold", ["auto", "off"])
DEVICE = {"flops": "100 TFLOP/s"}
STEP = "capacity --model llama3-8b --tp 1 --global-batch 2 --seq-len 512"


def ring(nodes, size="1GB"):
    return f"{nodes} sim --op sendrecv --bytes {size}"


@pytest.fixture
def leaves(cluster):
    def write(per_leaf=2, **fields):
        fabric = {"nodes_per_leaf": per_leaf, "oversubscription": per_leaf}
        nic = {"per_node": 1, "bandwidth": "10 GB/s"}
        return ("--cluster", cluster(2 * per_leaf, 1, intra=None, nic=nic, fabric=fabric, **fields))

    return write


def times(tutti, *words):
    """Returns the seconds of each job alone, and then those beside the others."""
    rows = tutti.results("share", "--iterations", 2, *words)
    assert [row["slowdown"] for row in rows] == approx(
        [row["iteration_s"] / row["alone_s"] for row in rows]
    )
    return [row[key] for key in ("alone_s", "iteration_s") for row in rows]


@both_ways
def test_jobs_that_cross_the_same_uplinks_halve_them(tutti, leaves, fold):
    seen = times(tutti, *leaves(), "--fold", fold, ring("0,2"), ring("1-3:2", "250MB"))
    assert seen == approx([0.1, 0.025, 0.2, 0.05], rel=1e-4)


@pytest.mark.parametrize("algo", ["ring", "mesh", "nhr"])
def test_all_loops_of_a_call_count(tutti, leaves, algo):
    """Between two ranks, these send the whole buffer each way, both ways at once."""
    call = f"sim --algo {algo} --bytes 450MB --loop 20MB"
    assert times(tutti, *leaves(), f"0,2 {call}", f"1,3 {call}")[2:] == approx([0.09] * 2, rel=0.05)


@both_ways
def test_jobs_under_leaves_of_their_own_never_meet(tutti, leaves, fold):
    seen = times(tutti, *leaves(), "--fold", fold, ring("0-1"), ring("2-3", "250MB"))
    assert seen == approx([0.1, 0.025, 0.1, 0.025])


@both_ways
def test_an_uplink_is_shared_by_connections_and_ranks_follow_the_list(tutti, leaves, fold):
    """In the second order, the ring leaves each leaf twice."""
    options = (*leaves(3), "--fold", fold, ring("0,3"))
    assert times(tutti, *options, ring("1,2,4,5")) == approx([0.1, 0.1, 0.2, 0.2], rel=1e-4)
    assert times(tutti, *options, ring("1,4,2,5")) == approx([0.1, 0.2, 0.3, 0.3], rel=1e-4)


@both_ways
def test_a_job_with_a_slow_nic_leaves_the_rest_to_the_other(tutti, leaves, fold):
    options = leaves(faults=[{"node": 2, "nic": 0, "factor": 0.25}])
    seen = times(tutti, *options, "--fold", fold, ring("0,2"), ring("1,3"))
    assert seen == approx([0.4, 0.1, 0.4, 1 / 7.5], rel=1e-4)


@both_ways
def test_a_job_that_computes_disturbs_only_while_it_sends(tutti, leaves, tmp_path, fold):
    """It computes for 0.3 s, and then sends 1 GB each way at half the rate. In those 0.5 s the
    other job sends 3 GB and then 1 GB."""
    (tmp_path / "my step.txt").write_text(
        "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 all_gpus: 2\n1\n"
        "layer -1 300000000 ALLGATHER 2000000000 0 NONE 0 0 NONE 0 0"
    )
    jobs = ("0,2 replay 'my step.txt' --algo mesh", ring("1,3", "10MB"))
    step, calls = tutti.results("share", *leaves(), "--fold", fold, "--iterations", 2, *jobs)
    assert (step["alone_s"], step["iteration_s"]) == approx((0.4, 0.5), rel=1e-3)
    assert (calls["slowdown"], calls["worst_s"]) == approx((5 / 4, 0.002), rel=5e-3)
    assert (step["iterations"], calls["iterations"]) == (2, approx(800, abs=2))


def test_a_very_short_call_is_counted_in_batches(tutti, leaves):
    long, short = tutti.results("share", *leaves(), ring("0,2", "10GB"), ring("1,3", "1KB"))
    assert (long["slowdown"], short["slowdown"]) == approx((2, 2), rel=1e-3)
    assert short["iterations"] == approx(5 * 10**7, rel=1e-3)


def test_twin_steps_take_what_half_the_uplinks_would_give_one(tutti, leaves):
    options = leaves(device=DEVICE)
    half = ("--nodes", 2, "--set", "fabric.nodes_per_leaf=1", "--set", "fabric.oversubscription=1")
    alone, twin = (
        tutti.result(*STEP.split(), *options, *half, "--set", f"fabric.jobs={n}")["step_time_s"]
        for n in (1, 2)
    )
    assert twin > 1.5 * alone
    seen = times(tutti, *options, f"0,2 {STEP}", f"1,3 {STEP}")
    assert seen == approx([alone, alone, twin, twin], rel=0.01)


@both_ways
def test_a_fault_inside_a_node_slows_only_its_own_job(tutti, cluster, fold):
    faults = [{"node": 2, "mesh": [0, 1], "factor": 0.5}, {"node": 3, "device": 1, "factor": 0.5}]
    intra = {"kind": "mesh", "bandwidth": "10 GB/s"}
    path = cluster(4, 2, intra=intra, faults=faults, device=DEVICE)
    options = ("--cluster", path, "--fold", fold)
    assert times(tutti, *options, ring(0), ring(2)) == approx([0.1, 0.2] * 2)
    quick = ("--set", "intra.bandwidth=1000TB/s")
    healthy, slow, *_ = times(tutti, *options, *quick, f"1 {STEP}", f"3 {STEP}")
    assert slow == approx(2 * healthy, rel=1e-3)


def test_jobs_on_a_graph_share_its_links(tutti, tmp_path):
    ends = [("d0", "s0"), ("d1", "s0"), ("s0", "s1"), ("d2", "s1"), ("d3", "s1")]
    links = [{"from": a, "to": b, "bandwidth": "10 GB/s"} for a, b in ends]
    graph = {"graph": {"devices": 4, "switches": 2, "links": links}}
    (tmp_path / "g.json").write_text(json.dumps(graph))
    seen = times(tutti, "--cluster", "g.json", ring("0,2"), ring("1,3", "500MB"))
    assert seen == approx([0.1, 0.05, 0.2, 0.1], rel=1e-4)


@both_ways
def test_nodes_of_one_domain_need_no_uplink(tutti, leaves, fold):
    """Nodes 0 to 2 share a switch of 50 GB/s, although node 2 hangs on the other leaf."""
    domain = ("--set", 'intra={"kind": "switch", "bandwidth": "50 GB/s", "nodes": 3}')
    seen = times(tutti, *leaves(), *domain, "--fold", fold, ring("0,2"), ring("1,3"))
    assert seen == approx([0.02, 0.1] * 2)


@pytest.mark.parametrize("tier", ["leaf", "pod"])
def test_a_preset_grows_by_whole_leaves_and_pods(tutti, tier):
    """Node 2 would else have the uplinks of one node, and not those of two."""
    ratio = "oversubscription" if tier == "leaf" else "pod_oversubscription"
    fabric = json.dumps({"nodes_per_leaf": 1, f"nodes_per_{tier}": 2, ratio: 4})
    words = ("--cluster", "dgx-h100", "--set", f"fabric={fabric}", "0,2 sim --op alltoall")
    assert times(tutti, *words) == times(tutti, *words, "--nodes", 4)
    assert times(tutti, *words)[0] < 0.6 * times(tutti, *words, "--nodes", 3)[0]


def test_draws_place_the_jobs_anew(tutti, leaves):
    """Either both jobs cross the uplinks, or neither does."""
    words = (*leaves(), "--set", "fabric.scatter=0", ring("0-1"), ring("2-3"))
    done = tutti("sweep", "share", "--draws", 10, "--format", "json", *words)
    first, second = json.loads(done.stdout)["results"]
    assert first["all_iteration_s"] == approx(second["all_iteration_s"])
    assert {round(time, 4) for time in first["all_iteration_s"]} == {0.1, 0.2}
    assert (second["job"], second["perfect_iteration_s"]) == ("2 sendrecv of 1 GB", approx(0.1))


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ("", "give 1 to 1024 jobs"),
        ("0-1|sim", "job 1: write its nodes and its command in one pair of quotes"),
        ("0-1 sim|3-2 sim", 'job 2: "3-2" is no list of nodes'),
        ("0-3:0 sim", "no list of nodes"),
        ("0-9999999 sim", "at most 1048576 nodes"),
        ("0-1 sim|1-2 sim", "job 2: node 1 is taken by job 1"),
        ("3-4 sim", "there is no node 4"),
        ("0-1 tune", "tune"),
        ("0-1 sim --nodes 2", "--nodes is for all jobs"),
        ("0-1 sim --explain", "--explain is not for a job"),
        ("0-1 sim --algo synth", "--algo synth is not for a job"),
        ("0-1 sim --bytes 1,2", "repeats one call"),
        ("0-1 sim --for nccl", "--set library=nccl"),
        ("0 sim --op barrier", "job 1: it takes no time"),
        ("0-1 capacity --model llama3-8b", "give the layout"),
        ("0-1 capacity --model llama3-8b --serve", "--serve is not for a job"),
        ("0-2 capacity --model llama3-8b --tp 2", "the cluster has 3"),
        ("0-1 replay", "name the workload"),
        ('0-1 sim|--set=faults=[{"device":1,"failed":true}]', "has failed"),
        ('0,2 sim|--set=faults=[{"leaf":1,"failed":true}]', "no way round"),
        ("0-1 sim --bytes 8|2-3 sim|--fold=off", "too long to simulate rank by rank"),
    ],
)
def test_refusals(tutti, leaves, jobs, message):
    words = [word for word in jobs.split("|") if word]
    assert message in tutti.refuses("share", *leaves(device=DEVICE), *words)
