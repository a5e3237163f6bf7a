"""The torch.distributed back-end, under torchrun."""

import importlib.util
import re
import socket
import subprocess
import sys

import pytest
from conftest import ROOT

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="no torch")


@pytest.fixture
def where(tutti):
    if b"libasan" in tutti.binary.read_bytes():
        pytest.skip("torch does not load under AddressSanitizer")
    return {
        "PYTHONPATH": str(ROOT / "python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TUTTI_LIBRARY_DIR": str(tutti.binary.parent / "lib"),
        "HCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
    }


@pytest.fixture
def torchrun(tutti, where):
    def run(n_ranks, *command, env=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc_per_node={n_ranks}"]
        # Debian's torch cannot parse its own defaults for these two on Python 3.11.
        logs = ["--redirects=1", "--tee=1", f"--master_port={port}", "--monitor_interval=1"]
        done = subprocess.run(
            [*launcher, *logs, *map(str, command)],
            cwd=tutti.folder,
            env=tutti.env | where | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_every_call(torchrun):
    assert (
        torchrun(3, ROOT / "tests/python/programs/torch_collectives.py").stdout.count("checked")
        == 3
    )


def test_calls_in_flight(torchrun):
    checks = ["tags", "a_barrier_ends_earlier_calls", "calls_see_earlier_results"]
    checks += ["unusual_tensors", "collectives_inside_callbacks", "power_sgd", "a_wait_times_out"]
    checks += ["several_tensors_a_call", "a_refused_call_is_counted", "any_source"]
    checks += ["reductions_that_hccl_lacks", "monitored_barrier_and_profile"]
    done = torchrun(
        2, ROOT / "tests/python/programs/torch_ordering.py", *checks, "a_dead_peer_fails_ddp"
    )
    assert done.stdout.count("checked") == 2 * len(checks) + 1


def test_tensors_on_the_gpu_double_follow_a_plan(torchrun, tutti):
    options = ("--cluster", "dgx-h100", "--nodes", 2, "--devices-per-node", 2, "--buffer", "1MiB")
    tune = ("tune", *options, "--bytes", "4,1KiB")
    tutti(*tune, "--algo", "ring", "-o", "plan.json")
    tutti(*tune, "--algo", "pairwise", "--op", "alltoallv", "--plan", "plan.json")
    tutti(*tune, "--algo", "rhd", "--group", "2:2", "--plan", "plan.json")
    env = {"TUTTI_PLAN": "plan.json", "TUTTI_LOG": "1", "DOUBLE_COUNTS": "1"}
    env["DOUBLE"] = str(tutti.binary.parent / "tests/gpu/nccl/libnccl.so.2")
    done = torchrun(4, ROOT / "tests/python/programs/torch_gpu.py", env=env)

    assert done.stdout.count("checked") == 4
    assert len(re.findall(r"ranks=2 device=(\d) place=\1 group=2:2", done.stderr)) == 4
    assert len(re.findall(r"op=allreduce .* group=2:2 source=plan algo=rhd", done.stderr)) == 4
    assert len(re.findall(r"op=alltoallv .* source=plan algo=pairwise", done.stderr)) == 8
    assert re.findall(r"double: allreduce (\d+)", done.stderr) == ["0"] * 4


@pytest.mark.parametrize(
    ("driver", "double", "prefix"),
    [
        ("libcuda.so.1", "nccl/libnccl.so.2", "cuda"),
        ("libhsa-runtime64.so.1", "rccl/librccl.so.1", "hip"),
    ],
)
def test_libhccl_refuses_a_gpus_memory(tutti, where, tmp_path, driver, double, prefix):
    (tmp_path / driver).symlink_to(tutti.binary.parent / "tests/gpu" / double)
    program = (sys.executable, ROOT / "tests/python/programs/gpu_pointer.py", driver, prefix)
    env = where | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert tutti("launch", "-n", 1, "--", *program, env=env).stdout == "sixteen letters\n"


JOIN = """
import sys, torch, torch.distributed as dist, tutti_torch
group = tutti_torch.ProcessGroupTutti(
    dist.FileStore("store", -1), int(sys.argv[1]), 2, dist.default_pg_timeout
)
data = torch.ones(1)
group.allreduce([data]).wait()
print(int(data))
"""


def test_the_store_alone_lets_nobody_in(tutti, where, tmp_path):
    def start(rank, **env):
        command = [sys.executable, "-c", JOIN, str(rank)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=tmp_path, env=tutti.env | where | env, **pipes)

    ranks = [start(0)]
    try:
        assert "Set TUTTI_TOKEN" in start(1, HOME=str(tmp_path)).communicate(timeout=100)[1]
        ranks.append(start(1))
        assert [rank.communicate(timeout=100)[0] for rank in ranks] == ["2\n"] * 2
    finally:
        for rank in ranks:
            rank.kill()


def test_ddp_reaches_gloos_loss_and_follows_a_plan(torchrun, tutti):
    options = ("--cluster", "dgx-a100", "--nodes", 2, "--devices-per-node", 2, "--algo", "rhd")
    tutti("tune", *options, "--bytes", "4,1MiB", "-o", "plan.json")
    example = ROOT / "examples/train_ddp.py"
    ours = torchrun(4, example, "tutti", env={"TUTTI_PLAN": "plan.json", "TUTTI_LOG": "1"})
    theirs = torchrun(4, example, "gloo")

    loss, gloos = (float(done.stdout.split(":")[-1]) for done in (ours, theirs))
    assert loss == pytest.approx(gloos, rel=1e-4)
    assert loss < 1  # 16 before training
    assert "rhd" in ours.stderr
