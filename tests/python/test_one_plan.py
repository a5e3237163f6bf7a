"""One plan gives one choice and one schedule, whichever command or library follows it."""

import json
import re

import pytest
from test_python_hccl import ROOT, launch  # noqa: F401 - a fixture

RANKS = 4
EVEN = ("--bytes", RANKS * 4096)
COUNTS = "100 200 300 400"
MATRIX = "\n".join(" ".join(str(10 * (a + 2 * b)) for b in range(RANKS)) for a in range(RANKS))
# None is what `auto` takes, so a caller that ignored the plan would show.
ENTRIES = {
    "allreduce": {"algo": "parallel", "split": 0.25, "loop_bytes": 4096},
    "reduce": {"algo": "chain"},
    "broadcast": {"algo": "tree"},
    "scatter": {"algo": "nhr"},
    "allgather": {"algo": "ring"},
    "reducescatter": {"algo": "rhd"},
    "alltoall": {"algo": "bruck"},
    "barrier": {"algo": "tree"},
    "allgatherv": {"algo": "ring"},
    "reducescatterv": {"algo": "nhr"},
    "alltoallv": {"algo": "pairwise", "min_bytes": "1 MiB"},
    "alltoallvc": {"algo": "pairwise", "min_bytes": "1 MiB"},
}


@pytest.fixture
def plan(tutti, cluster):
    entries = [{"op": op} | entry for op, entry in ENTRIES.items()]
    # Ranks that know only their own sizes must all take the entry for the largest.
    entries += [
        {"op": op, "algo": "mesh", "max_bytes": 99999} for op in ("alltoallv", "alltoallvc")
    ]
    entries += [{"op": "sendrecv", "algo": "pairwise"}]
    content = {"version": 1, "cluster": json.loads(cluster(2, 2).read_text()), "entries": entries}
    (tutti.folder / "plan.json").write_text(json.dumps(content))
    (tutti.folder / "counts").write_text(COUNTS)
    (tutti.folder / "matrix").write_text(MATRIX)
    return ("--plan", "plan.json")


def sizes_of(op):
    if op.startswith("alltoallv"):
        return ("--counts", "matrix")
    return ("--counts", "counts") if op.endswith("v") else EVEN


def test_sim_run_replay_and_the_library_agree(tutti, plan, launch):  # noqa: F811
    pytest.importorskip("numpy")
    env = {"TUTTI_PLAN": "plan.json", "TUTTI_LOG": "1", "TUTTI_RECORD": "calls"}
    log = launch(RANKS, ROOT / "tests/python/programs/each_operator.py", nodes=2, **env).stderr
    lines = [dict(re.findall(r"(\w+)=(\S+)", line)) for line in log.splitlines() if " op=" in line]
    replayed = {c["op"]: c for c in tutti.result("replay", "calls", *plan)["choices"]}

    for op, entry in ENTRIES.items():
        logged = [line for line in lines if line["op"] == op]
        executed = sum(int(line["rank_hash"], 16) for line in logged) % 2**64
        answers = {(line["algo"], f"{executed:016x}") for line in logged}
        answers |= {(c["algo"], c["schedule_hash"]) for c in logged if "schedule_hash" in c}
        answers.add((replayed[op]["algo"], replayed[op]["schedule_hash"]))
        for command in [("sim",), ("verify",), ("run", "--iters", 1, "--warmup", 0)]:
            result = tutti.result(*command, *plan, "--op", op, *sizes_of(op))
            answers.add((result["algo"], result["schedule_hash"]))
        assert [algo for algo, _ in answers] == [entry["algo"]], (op, answers)

    simulated = tutti.result("sim", *plan, "--op", "sendrecv", *EVEN)["algo"]
    assert {line["algo"] for line in lines if line["op"] == "sendrecv"} == {simulated} == {"mesh"}


@pytest.mark.parametrize("op", ["broadcast", "reduce"])
def test_the_argument_check_is_simulated(tutti, cluster, op):
    path = cluster(2, 1, device={"operation": "10 us"})
    result = tutti.result("sim", "--cluster", path, "--algo", "tree", "--op", op, "--bytes", 16)
    # A rank issues its one transfer, and a send and a receive of the barrier.
    assert result["time_us"] >= 3 * 10


def test_a_split_that_has_no_effect_is_named(tutti, cluster):
    common = ("sim", "--cluster", cluster(), "--bytes", "1MiB", "--split", 0.3)
    assert "--split has no effect on allreduce" in tutti(*common, "--algo", "ring").stderr
    assert "no effect on alltoall " in tutti(*common, "--op", "allreduce,alltoall").stderr
    assert tutti(*common, "--algo", "parallel").stderr == ""


def test_repeated_loops_stay_above_the_bound(tutti):
    cluster = ("--cluster", "dgx-h100", "--nodes", 2)
    result = tutti.result("sim", *cluster, "--for", "tutti", "--bytes", "64GiB")
    assert "repeated loops" in result["approximations"]
    assert result["bound_us"] <= result["time_us"] < 1.01 * result["bound_us"]
