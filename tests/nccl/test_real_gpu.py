"""Whole programs on the real NCCL that PyTorch brings. All ranks share the first GPU, and each
claims a host of its own, so that NCCL joins them by sockets. scripts/test-gpu.sh runs this."""

import functools
import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT
from gpu_plans import entry, write_plan
from test_nccl_preload import INVALID_USAGE, LOWERED, SCHEDULES, Job, lowered, schedules, times

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="no NVIDIA GPU")

SOCKETS = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none"}
HOSTS = [{"NCCL_HOSTID": f"host{rank}"} for rank in range(4)]
ON_OWN_HOST = ("sh", "-c", 'NCCL_HOSTID=host$RANK exec "$0" "$@"')


@functools.cache
def real_libraries():
    show = "import torch; torch.cuda.nccl.version(); print(open('/proc/self/maps').read())"
    done = subprocess.run([sys.executable, "-c", show], capture_output=True, text=True, timeout=120)
    paths = set(re.findall(r"/\S+/lib(?:nccl|cudart)\.so\S*", done.stdout))
    return ":".join(sorted(paths)) or pytest.skip("no PyTorch for CUDA")


@pytest.fixture
def job(tutti, tmp_path):
    """The program's request for libnccl.so.2 is met by the one that is loaded already."""
    groups = ("4", "2:2", "2")
    write_plan(tmp_path / "plan.json", 4, 1, *(one for group in groups for one in schedules(group)))
    made = Job(tutti)
    made.env |= SOCKETS | {"LD_PRELOAD": f"{made.env['LD_PRELOAD']}:{real_libraries()}"}
    return made


@pytest.fixture
def torch_job(tutti, tmp_path):
    real_libraries()
    entries = [entry("4", op, algo, engine="rounds") for op, algo in SCHEDULES.items()]
    write_plan(tmp_path / "plan.json", 4, 1, *entries, *schedules("2:2"))

    def run(backend, *words, **env):
        program = (sys.executable, ROOT / "tests/nccl/torch_job.py", backend, "cuda:0", *words)
        settings = [f"{name}={value}" for name, value in env.items()]
        command = ("env", "TUTTI_PLAN=plan.json", "TUTTI_LOG=1", *settings, *program)
        done = tutti("launch", "-n", 4, "--", *ON_OWN_HOST, *command, env=SOCKETS, timeout=90)
        assert done.stdout.count("right") == 4
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "how", ["", "scalable non-blocking grouped", "split", "split non-blocking", "own-ids abort"]
)
def test_a_c_program_follows_the_plan(job, how):
    log = job.run_processes(f"operators {how}", *HOSTS)
    assert lowered(log) == times(4, LOWERED)
    assert "double:" not in log


@pytest.mark.parametrize(
    ("words", "n_lowered"),
    [
        ("mixed", 8),
        ("mixed non-blocking", 8),
        ("split only-even both", 6),
        ("graph", 4),
        ("graph non-blocking grouped", 4),
        ("shrink graph", 2),
    ],
)
def test_groups_and_graphs_keep_their_order(job, words, n_lowered):
    assert lowered(job.run_processes(words, *HOSTS)) == {"allreduce": n_lowered}


def test_ranks_with_different_plans_get_an_error(job):
    for status, log in job.processes("fails", HOSTS[0], HOSTS[1] | {"TUTTI_PLAN": ""}):
        assert status == INVALID_USAGE and "no plan" in log, log


@pytest.mark.parametrize(("how", "non_blocking"), [("lazy", 0), ("eager", 0), ("eager", 1)])
def test_pytorch_follows_the_plan_under_the_preload(tutti, torch_job, how, non_blocking):
    log = torch_job(
        *("nccl", how),
        LD_PRELOAD=tutti.binary.parent / "lib/libtutti-nccl.so",
        TORCH_NCCL_USE_COMM_NONBLOCKING=non_blocking,
        TUTTI_RECORD="calls",
    )
    assert {"allreduce", "reduce", "broadcast", "allgather", "reducescatter"} <= set(lowered(log))
    assert len(re.findall(r"op=allreduce .* group=2:2 source=plan algo=ring", log)) == 4
    assert tutti.results("replay", "--plan", "plan.json", "calls")


@pytest.mark.parametrize(("pattern", "name"), [(0, "TREE"), (1, "RING")])
def test_nccl_obeys_the_tuner(tutti, torch_job, tmp_path, pattern, name):
    """Left alone, NCCL takes the protocol LL for such a short message."""
    forced = entry("4", "allreduce", "vendor", parameters={"pattern": pattern, "protocol": 2})
    write_plan(tmp_path / "plan.json", 4, 1, forced)
    log = torch_job(
        "nccl",
        NCCL_TUNER_PLUGIN=tutti.binary.parent / "lib/libnccl-tuner-tutti.so",
        NCCL_DEBUG="INFO",
        NCCL_DEBUG_SUBSYS="TUNING",
    )
    assert set(re.findall(r"AllReduce: 4 Bytes -> Algo (\w+) proto (\w+)", log)) == {
        (name, "SIMPLE")
    }


def test_the_pytorch_back_end_follows_the_plan(tutti, torch_job):
    log = torch_job(
        "tutti", PYTHONPATH=ROOT / "python", TUTTI_LIBRARY_DIR=tutti.binary.parent / "lib"
    )
    assert {"allreduce", "reduce", "broadcast", "allgather", "alltoall"} <= set(lowered(log))


def test_validate_times_a_schedule_and_a_forced_choice(tutti, tmp_path):
    points = [{"bytes": 65536, "time_us": 10}]
    forced = {"parameters": {"protocol": 0}, "general": {"algo": "rhd"}}
    write_plan(
        tmp_path / "plan.json",
        *(2, 1),
        entry("2:1", "allgather", "ring", tuned=points, engine="rounds"),
        entry("2:1", "allreduce", "vendor", tuned=points, **forced),
    )
    command = tutti.command("validate", "--plan", "plan.json", "-o", "won.json")
    done = tutti("launch", "-n", 2, "--", *ON_OWN_HOST, *command, env=SOCKETS)
    assert "allgather" in done.stdout and "allreduce" in done.stdout
    assert tutti.results("sim", "--plan", "won.json", "--bytes", 65536)


def test_libhccl_refuses_the_gpus_memory(tutti):
    runtime = next(path for path in real_libraries().split(":") if "libcudart" in path)
    program = (sys.executable, ROOT / "tests/python/programs/gpu_pointer.py", runtime, "cuda")
    env = {
        "PYTHONPATH": str(ROOT / "python"),
        "TUTTI_LIBRARY_DIR": str(tutti.binary.parent / "lib"),
    }
    assert tutti("launch", "-n", 1, "--", *program, env=env).stdout == "sixteen letters\n"
