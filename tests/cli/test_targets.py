"""What executes the calls decides the default, the price of a schedule, and what is tuned."""

import json
import math

import pytest
from conftest import ROOT

PRESETS = sorted(path.stem for path in (ROOT / "topologies/presets").glob("*.json"))
OPERATORS = "allreduce,allgather,reducescatter,broadcast,reduce,alltoall,alltoallv,sendrecv,barrier"
WAYS = ("library", "preload", "tuner", "export")
SIZES = "1KiB,1MiB,64MiB"

# Microseconds, and bytes a microsecond.
LAUNCH, GROUP, PEER, LATENCY = 5, 2, 0.5, 1
LINK, REDUCE, COPY = 100e3, 400e3, 800e3


@pytest.fixture
def switch(cluster):
    """One node of four GPUs with round costs."""
    return cluster(
        1,
        4,
        library="nccl",
        intra={"kind": "switch", "bandwidth": "100 GB/s", "latency": f"{LATENCY} us"},
        device={"launch": f"{LAUNCH} us", "reduce": "400 GB/s", "copy": "800 GB/s"},
        vendor={"p2p": {"launch": f"{GROUP} us", "per_peer": f"{PEER} us"}},
    )


def group_us(peers, each):
    return LAUNCH + GROUP + peers * PEER + LATENCY + peers * each / LINK


def test_a_ring_pays_for_each_round_and_each_kernel(tutti, switch):
    row = tutti.result("sim", "--cluster", switch, "--algo", "ring", "--bytes", "4MB")
    assert row["engine"] == "rounds"
    assert row["time_us"] == pytest.approx(6 * group_us(1, 1e6) + 3 * (LAUNCH + 1e6 / REDUCE))


def test_a_mesh_takes_two_rounds_and_one_kernel(tutti, switch):
    row = tutti.result("sim", "--cluster", switch, "--algo", "mesh", "--bytes", "4MB")
    assert row["time_us"] == pytest.approx(2 * group_us(3, 1e6) + LAUNCH + 3e6 / REDUCE)


def test_a_strided_message_is_packed_and_unpacked(tutti, switch):
    """NHR's second round moves two blocks that lie apart."""
    call = ("--op", "allgather", "--in-place", "--algo", "nhr", "--bytes", "4MB")
    row = tutti.result("sim", "--cluster", switch, *call)
    packing = LAUNCH + 2e6 / COPY
    assert row["time_us"] == pytest.approx(group_us(1, 1e6) + group_us(1, 2e6) + 2 * packing)


def test_a_round_that_outgrows_the_staging_buffer_is_repeated(tutti, switch):
    """Half of the buffer holds 0.6 MB, so each message of 1 MB goes in two parts."""
    call = ("--algo", "ring", "--bytes", "4MB", "--buffer", "1.2MB")
    row = tutti.result("sim", "--cluster", switch, *call)
    assert row["time_us"] == pytest.approx(12 * group_us(1, 5e5) + 6 * (LAUNCH + 5e5 / REDUCE))
    assert tutti.result("verify", "--cluster", switch, *call)["correct"]


def test_the_fused_kernel_pays_one_launch(tutti, switch):
    call = ("sim", "--cluster", switch, "--algo", "ring", "--bytes", "4MB")
    fused, ours = tutti.result(*call, "--engine", "fused"), tutti.result(*call, "--for", "tutti")
    expected = LAUNCH + 6 * (LATENCY + 1e6 / LINK) + 3e6 / REDUCE
    assert fused["time_us"] == ours["time_us"] == pytest.approx(expected)
    assert fused["schedule_hash"] == tutti.result(*call)["schedule_hash"]
    assert (
        tutti.result("sim", "--cluster", switch, "--engine", "fused", "--bytes", 8)["algo"]
        != "vendor"
    )


@pytest.mark.parametrize("preset", ["dgx-h100", "dgx-a100", "mi300x", "pcie-box"])
def test_one_round_costs_what_the_librarys_own_group_does(tutti, preset):
    call = ("sim", "--cluster", preset, "--bytes", "8KiB,16MiB", "--set", "device.copy=1e9GB/s")
    call += ("--set", f"device.launch={LAUNCH}us")
    # An alltoall's own block takes a kernel.
    for op, extra in (("sendrecv", 0), ("alltoall", LAUNCH)):
        theirs = tutti.results(*call, "--op", op)
        ours = tutti.results(*call, "--op", op, "--algo", "mesh")
        for one, other in zip(ours, theirs, strict=True):
            assert one["time_us"] == pytest.approx(other["time_us"] + extra, rel=0.01)


@pytest.mark.parametrize("algo", ["pipeline{mesh,nhr}", "sequence{mesh,rhd}", "ring"])
def test_folded_rounds_take_the_time_of_all_ranks(tutti, algo):
    call = ("sim", "--cluster", "dgx-h100", "--nodes", 8, "--algo", algo, "--bytes", "8MiB")
    call += ("--op", "allreduce,allgather,reducescatter", "--loop", "2MiB")
    for folded, whole in zip(
        tutti.results(*call), tutti.results(*call, "--fold", "off"), strict=True
    ):
        assert folded["simulated_ranks"] < whole["simulated_ranks"]
        assert folded["time_us"] == pytest.approx(whole["time_us"], rel=0.01)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_default_is_the_library_and_no_plan_is_slower(tutti, preset, request):
    if preset not in ("dgx-h100", "ascend-950"):
        request.getfixturevalue("unsanitized")
    calls = ("--op", OPERATORS, "--bytes", SIZES)
    cluster = ("--cluster", preset, "--nodes", 2, "--devices-per-node", 4)
    theirs = tutti.results("sim", *cluster, *calls, "--algo", "vendor")
    assert tutti.results("sim", *cluster, *calls) == theirs

    tuned = tutti.results("tune", *cluster, *calls, "-o", "plan.json")
    planned = tutti.results("sim", "--plan", "plan.json", *calls)
    for row, again, library in zip(tuned, planned, theirs, strict=True):
        assert again["time_us"] == row["time_us"] <= library["time_us"] == row["library_us"]
        assert row["speedup"] == pytest.approx(library["time_us"] / row["time_us"])
        lacks_function = row["op"] in ("alltoallv", "sendrecv", "barrier")
        assert row["deploy"] in (("library", "plan") if lacks_function else WAYS)
        assert (row["deploy"] == "library") == (row["speedup"] == 1)


def test_the_library_wins_small_calls_in_a_node(tutti):
    row = tutti.result("tune", "--cluster", "dgx-h100", "--nodes", 1, "--bytes", "1KiB")
    assert (row["algo"], row["deploy"]) == ("vendor", "library")
    assert (
        tutti.result(
            "sim", "--cluster", "dgx-h100", "--nodes", 1, "--bytes", "1KiB", "--algo", "auto"
        )["algo"]
        == "vendor"
    )


def test_rounds_beat_a_ring_of_512_ranks(tutti):
    call = ("--cluster", "dgx-h100", "--nodes", 64, "--op", "allgather", "--bytes", "8MiB")
    done = tutti("tune", *call, "-o", "plan.json", "--format", "json")
    (row,) = json.loads(done.stdout)["results"]
    assert (row["engine"], row["deploy"]) == ("rounds", "preload")
    assert 1.5 * row["time_us"] <= tutti.result("sim", *call)["time_us"]
    assert "libtutti-nccl.so" in done.stderr


def test_a_vendor_entry_keeps_a_schedule_for_hosts_and_for_msccl(tutti):
    call = ("--cluster", "dgx-h100", "--nodes", 1, "--devices-per-node", 4, "--bytes", "4KiB")
    general = tutti.result("tune", *call, "--for", "tutti")
    assert tutti.result("tune", *call, "-o", "plan.json")["algo"] == "vendor"

    plan = ("--plan", "plan.json")
    assert tutti.result("sim", *plan)["algo"] == "vendor"
    for row in (tutti.result("sim", *plan, "--for", "tutti"), tutti.result("run", *plan)):
        assert (row["algo"], row["schedule_hash"]) == (general["algo"], general["schedule_hash"])
    assert "<algo " in tutti("export", *plan, "--to", "msccl").stdout
    assert "--memory gpu" in tutti.refuses("run", *plan, "--for", "nccl")


def test_a_plan_of_the_first_format_runs_in_rounds(tutti, switch, tmp_path):
    """Such plans name the engine aicpu on any cluster, and hold no general schedule."""
    entries = [
        {"op": "allreduce", "algo": "ring", "engine": "aicpu"},
        {"op": "allgather", "algo": "vendor", "engine": "aicpu"},
    ]
    plan = {"version": 1, "cluster": json.loads(switch.read_text()), "entries": entries}
    (tmp_path / "plan.json").write_text(json.dumps(plan))

    call = ("--plan", "plan.json", "--bytes", "4MB", "--op", "allreduce,allgather")
    rows = tutti.results("sim", *call)
    assert [(row["algo"], row["engine"]) for row in rows] == [
        ("ring", "rounds"),
        ("vendor", "fused"),
    ]
    hashes = [row["schedule_hash"] for row in tutti.results("sim", *call, "--for", "tutti")]
    assert hashes == [row["schedule_hash"] for row in tutti.results("run", *call, "--iters", 1)]


def test_an_algorithm_that_is_asked_for_is_obeyed(tutti):
    call = (
        "tune",
        "--cluster",
        "ascend-910b",
        "--nodes",
        2,
        "--bytes",
        "16MiB",
        "--algo",
        "pipeline",
    )
    row = tutti.result(*call)
    assert row["algo"].startswith("pipeline")
    assert row["deploy"] == "none"
    assert "cannot be told" in tutti.refuses(*call, "--for", "hccl")

    row = tutti.result("tune", "--cluster", "dgx-h100", "--bytes", "1KiB", "--algo", "ring")
    assert row["algo"] == "ring"
    assert row["speedup"] < 1


@pytest.mark.parametrize("preset", [name for name in PRESETS if name.startswith("ascend")])
def test_the_export_gives_hccl_each_gain_that_tune_reports(tutti, preset):
    n_exported = 0
    for op in ("allreduce", "allgather", "broadcast"):
        for size in ("8MiB", "128MiB"):
            row = tutti.result(
                "tune",
                "--cluster",
                preset,
                "--nodes",
                2,
                "--op",
                op,
                "--bytes",
                size,
                "-o",
                "plan.json",
            )
            options = ("--to", "hccl", "--target-version", "9.2.0", "--allow-slower")
            done = tutti("export", "--plan", "plan.json", *options)
            assert "will not run as tuned" not in done.stderr
            n_exported += row["deploy"] == "export"
    assert n_exported > 0


def test_workloads_default_to_the_library_too(tutti):
    call = ("capacity", "--cluster", "dgx-h100", "--nodes", 2, "--model", "llama3-8b", "--tp", 8)
    default, theirs, ours, rounds = (
        tutti.results(*call, *options)[0]["step_time_s"]
        for options in ((), ("--algo", "vendor"), ("--for", "tutti"), ("--algo", "ring"))
    )
    assert default == theirs != ours
    assert math.isfinite(rounds)
    assert rounds > theirs


def test_a_bare_cluster_gets_the_library_with_a_plan_too(tutti, cluster):
    bare = ("--cluster", cluster(2, 2), "--bytes", "1MiB")
    tuned = tutti.result("tune", *bare, "--for", "nccl", "-o", "nccl.json")
    done = tutti("sim", *bare, "--for", "nccl", "--plan", "nccl.json", "--format", "json")
    assert json.loads(done.stdout)["results"][0]["time_us"] == tuned["time_us"]
    assert "overrides" not in done.stderr
    tutti("tune", *bare, "--for", "nccl", "--plan", "nccl.json", "--op", "allgather")

    tutti("tune", *bare, "-o", "own.json")
    theirs = ("--for", "nccl", "--algo", "vendor")
    done = tutti("sim", "--plan", "own.json", *theirs, "--format", "json")
    assert json.loads(done.stdout)["results"] == tutti.results("sim", *bare, *theirs)
    assert "cluster given" not in done.stderr
    assert "--for tutti" in tutti.refuses("tune", "--plan", "own.json", "--for", "nccl")


def test_a_split_that_is_asked_for_is_obeyed(tutti):
    call = ("tune", "--cluster", "ascend-910b", "--nodes", 2, "--bytes", "1MiB", "--split", 0.3)
    row = tutti.result(*call)
    assert (row["split"], row["deploy"]) == (0.3, "none")
    assert "cannot be told" in tutti.refuses(*call, "--for", "hccl")
