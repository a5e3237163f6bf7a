"""What tune prints and writes."""

import json
import os
import pty
import subprocess

import pytest

CHOICE = ("op", "bytes", "group", "algo", "split", "loop_bytes", "time_us", "schedule_hash")


def choices(rows):
    return [[row[key] for key in CHOICE] for row in rows]


def test_sim_repeats_what_was_tuned(tutti, cluster, tmp_path):
    args = ("tune", "--cluster", cluster(2, 3), "--op", "allreduce,allgather")
    tuned = tutti.results(*args, "--bytes", "7,1000,1MB", "-o", "plan.json")
    assert choices(tutti.results("sim", "--plan", "plan.json")) == choices(tuned)
    assert all(row["bound_us"] <= row["time_us"] for row in tuned)
    for dtype in ("int8", "fp64"):
        tutti("sim", "--plan", "plan.json", "--bytes", "7,1000,5000,1MB", "--dtype", dtype)
    tutti(*args, "--bytes", "1MB,7,1000,1000", "--jobs", 1, "-o", "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "plan.json").read_bytes()


def test_tuning_is_compared_with_hccls_splits(tutti, cluster):
    links = {
        "intra": {"kind": "mesh", "bandwidth": "28 GB/s"},
        "nic": {"per_node": 8, "bandwidth": "25 GB/s"},
    }
    args = ("tune", "--cluster", cluster(4, 8, **links), "--algo", "parallel", "--bytes", "1GB")
    row = tutti.result(*args)

    def microseconds(split):
        outer = max(split / (8 * 28), (1 - split) * 3 / (4 * 25))
        inner = max(split * 3 / (32 * 25), (1 - split) / (32 * 28))
        return 2e6 * (outer + inner)

    # u = 1.05 / (8 * 28) and v = 3 / (4 * 25), so v / (u + v) = 0.865
    assert row["hccl_formula_split"] == 7 / 8
    assert row["hccl_default_us"] == pytest.approx(microseconds(0.5), rel=0.01)
    assert row["hccl_formula_us"] == pytest.approx(microseconds(7 / 8), rel=0.01)
    assert row["speedup"] == pytest.approx(row["hccl_formula_us"] / row["time_us"])


def test_only_parallels_operators_are_compared(tutti, cluster):
    args = ("tune", "--cluster", cluster(2, 2), "--bytes", "1KiB")
    assert tutti.result(*args, "--op", "alltoall")["hccl_default_us"] is None
    assert "HCCL" not in tutti(*args, "--op", "alltoall", "--wide").stdout
    assert "HCCL 0.5 (us)" in tutti(*args, "--wide").stdout


def test_a_plan_is_extended_in_place_or_into_another(tutti, cluster, tmp_path):
    def planned(name):
        rows = tutti.results("sim", "--plan", name)
        return [(row["group"], row["bytes"], row["algo"]) for row in rows]

    tutti("tune", "--cluster", cluster(), "--algo", "ring", "--bytes", "64..256", "-o", "a.json")
    tutti("tune", "--plan", "a.json", "--algo", "nhr", "--bytes", 128)
    tutti("tune", "--plan", "a.json", "--algo", "rhd", "--bytes", 8, "--group", 4, "-o", "b.json")
    world = [(None, 64, "ring"), (None, 128, "nhr"), (None, 256, "ring")]
    assert planned("a.json") == world
    assert planned("b.json") == [*world, ("4:1", 8, "rhd")]

    before = (tmp_path / "a.json").read_bytes()
    assert "--buffer" in tutti.refuses("tune", "--plan", "a.json", "--buffer", "1MiB")
    assert "cluster" in tutti.refuses("tune", "--plan", "a.json", "--set", "nic.latency=1us")
    assert "--deterministic" in tutti.refuses("tune", "--plan", "a.json", "--deterministic")
    assert (tmp_path / "a.json").read_bytes() == before


def test_a_plan_holds_its_cluster_and_limits(tutti, cluster, tmp_path):
    described = cluster()
    args = ("--nodes", 3, "--buffer", "1MiB", "--deterministic", "--bytes", "4KiB")
    tutti("tune", "--cluster", described, *args, "-o", "plan.json")
    described.unlink()
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert (plan["buffer_bytes"], plan["deterministic"]) == (1 << 20, True)
    assert tutti.result("verify", "--plan", "plan.json")["ranks"] == 12
    assert "deterministic" in tutti.refuses("sim", "--plan", "plan.json", "--algo", "ring")


@pytest.mark.parametrize("path", ["missing/plan.json", ".", ""])
def test_the_output_is_checked_before_the_search(tutti, cluster, path):
    assert "-o: cannot write" in tutti.refuses("tune", "--cluster", cluster(512, 8), "-o", path)


def test_only_a_terminal_gets_a_progress_bar(tutti, cluster):
    args = ("tune", "--cluster", cluster(2, 2), "--bytes", "1KiB")
    assert tutti(*args).stderr == ""
    reader, terminal = pty.openpty()
    subprocess.run(
        tutti.command(*args), stdout=subprocess.DEVNULL, stderr=terminal, timeout=60, check=True
    )
    shown = os.read(reader, 1 << 16)
    os.close(terminal)
    os.close(reader)
    assert b"0% searching" in shown
