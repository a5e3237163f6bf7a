"""Programs against tutti/gpu.h follow a plan, on the double of tests/gpu."""

import re
import subprocess
from collections import Counter

import pytest
from gpu_plans import entry, write_plan

INVALID_USAGE, TIMEOUT = 7, 9
SCHEDULES = {
    "allreduce": "ring",
    "reduce": "tree",
    "broadcast": "tree",
    "allgather": "ring",
    "allgatherv": "ring",
    "reducescatter": "mesh",
    "scatter": "mesh",
    "alltoall": "pairwise",
    "alltoallv": "pairwise",
}


@pytest.fixture
def run(tutti):
    built = tutti.binary.parent / "tests/gpu"
    double = {"TUTTI_NCCL_LIBRARY": str(built / "nccl/libnccl.so.2"), "DOUBLE_COUNTS": "1"}

    def run_program(program, *arguments, status=0, **env):
        done = subprocess.run(
            [built / program, *arguments],
            cwd=tutti.folder,
            env=tutti.env | double | env,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run_program


def librarys_calls(done, name):
    return sum(map(int, re.findall(rf"^double: {name} (\d+)$", done.stderr, re.M)))


@pytest.mark.parametrize("mode", [{}, {"DOUBLE_POLLS": "2"}], ids=["blocking", "non-blocking"])
def test_threads_follow_the_plan_in_every_operator(run, tmp_path, mode):
    write_plan(tmp_path / "plan.json", 2, 4, *(entry("8:1", *pair) for pair in SCHEDULES.items()))
    done = run("gpu_client", "threads", TUTTI_PLAN="plan.json", TUTTI_LOG="1", **mode)

    lowered = Counter(re.findall(r" op=(\w+) .* source=plan algo=(?!vendor)", done.stderr))
    assert lowered == dict.fromkeys(SCHEDULES, 8) | {"allreduce": 5 * 8}
    for name in ("allreduce", "reduce", "reducescatter", "broadcast"):
        assert librarys_calls(done, name) == 0


@pytest.mark.parametrize(("most", "n_passed"), [(16384, 0), (16383, 4)])
def test_the_example_follows_the_plan_that_it_names(run, tmp_path, most, n_passed):
    write_plan(tmp_path / "plan.json", 1, 4, entry("4:1", "allreduce", "ring", most=most))
    done = run("gpu_example", "plan.json", TUTTI_PLAN="ignored.json")
    assert done.stdout.splitlines() == [f"GPU {gpu} has 10" for gpu in range(4)]
    assert librarys_calls(done, "allreduce") == n_passed


def test_a_plan_that_does_not_load_is_an_error(run):
    assert "gone.json" in run("gpu_example", "gone.json", status=1).stderr
    assert "TUTTI_PLAN: " in run("gpu_example", TUTTI_PLAN="gone.json", status=1).stderr


@pytest.mark.parametrize(("plan", "n_passed"), [("plan.json", 0), ("", 8)])
def test_two_processes_drive_four_gpus_each(run, tmp_path, plan, n_passed):
    write_plan(tmp_path / "plan.json", 2, 4, entry("8:1", "allreduce", "rhd"))
    done = run("gpu_client", "halves", TUTTI_PLAN=plan)
    assert done.stdout.splitlines()[2:] == ["right"] * 2
    assert librarys_calls(done, "allreduce") == n_passed


def test_processes_with_different_plans_all_fail(run, tmp_path):
    write_plan(tmp_path / "a.json", 2, 4, entry("8:1", "allreduce", "rhd"))
    write_plan(tmp_path / "b.json", 2, 4, entry("8:1", "allreduce", "ring"))
    lines = run("gpu_client", "halves", TUTTI_PLAN="a.json", SECOND_PLAN="b.json").stdout
    assert len(re.findall(rf"^{INVALID_USAGE} .*need the same TUTTI_PLAN", lines, re.M)) == 2


def test_a_rank_that_never_joins_is_a_timeout(run):
    last = run("gpu_client", "alone", ASAN_OPTIONS="detect_leaks=0").stdout.splitlines()[-1]
    assert last == f"{TIMEOUT} not all of the 2 ranks have joined within 0.2 s"
