"""`tutti run` as processes: under launchers, and when ranks die or freeze."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from processes import free_port, is_alive, wait_until

ENDLESS = ("--bytes", "256KiB", "--algo", "ring", "--iters", 1000000, "--warmup", 0)


def is_working(pid):
    """A rank maps shared memory once it is in its first call."""
    return "memfd:tutti" in Path(f"/proc/{pid}/maps").read_text()


@pytest.fixture
def start(tutti):
    """Starts `tutti run`, and ends whatever is left of it after the test."""
    processes = []

    def start_one(*args, env=None):
        process = subprocess.Popen(
            tutti.command("run", "--format", "json", *args),
            env=tutti.env | {name: str(value) for name, value in (env or {}).items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            # A stopped process in an orphaned group gets SIGHUP when another test's rank ends.
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start_one
    for process in processes:
        process.kill()
        process.communicate()


def start_family(start, *args):
    parent = start("--nodes", 2, "--devices-per-node", 2, *ENDLESS, *args)
    listing = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
    wait_until(lambda: len(listing.read_text().split()) == 4)
    ranks = [int(pid) for pid in listing.read_text().split()]
    wait_until(lambda: all(map(is_working, ranks)))
    return parent, ranks


def start_ranks(start, size, *args):
    """Two ranks a host, and rank 0 last."""
    job = {"WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port() - 1}
    return [
        start(*args, env=job | {"RANK": rank, "TUTTI_HOST_ID": rank // 2})
        for rank in reversed(range(size))
    ][::-1]


def only_result(ranks):
    outputs = [rank.communicate(timeout=60) for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * len(ranks), outputs
    assert [output for output, _ in outputs[1:]] == [""] * (len(ranks) - 1)
    (row,) = json.loads(outputs[0][0])["results"]
    assert (row["wrong"], row["ranks"]) == (0, len(ranks))
    return row


def test_hosts_of_unequal_size_stay_nodes(start):
    row = only_result(start_ranks(start, 5, "--bytes", "1KiB", "--iters", 1))
    assert (row["nodes"], row["devices_per_node"]) == (3, 2)


@pytest.mark.parametrize("victim", [0, 3])
def test_a_killed_rank_ends_the_run(start, victim):
    parent, ranks = start_family(start)
    for pid in ranks:
        assert "/dev/shm" not in Path(f"/proc/{pid}/maps").read_text()
    os.kill(ranks[victim], signal.SIGKILL)
    output, message = parent.communicate(timeout=5)
    assert (parent.returncode, output) == (1, "")
    assert f"rank {victim} " in message
    assert not any(map(is_alive, ranks))


def test_no_rank_outlives_its_parent(start):
    parent, ranks = start_family(start)
    parent.kill()
    wait_until(lambda: not any(map(is_alive, ranks)), seconds=5)


@pytest.mark.parametrize("victim", [0, 2])
def test_a_frozen_rank_is_named_at_the_timeout(start, victim):
    parent, ranks = start_family(start, "--timeout", 1)
    os.kill(ranks[victim], signal.SIGSTOP)
    _, message = parent.communicate(timeout=20)
    assert parent.returncode == 1
    assert f"rank {victim} is frozen" in message
    assert not any(map(is_alive, ranks))


@pytest.mark.parametrize("victim", [0, 3])
def test_every_survivor_names_a_killed_rank(start, victim):
    ranks = start_ranks(start, 6, *ENDLESS)
    wait_until(lambda: all(is_working(rank.pid) for rank in ranks))
    ranks.pop(victim).kill()
    deadline = time.monotonic() + 5
    for rank in ranks:
        _, message = rank.communicate(timeout=deadline - time.monotonic())
        assert rank.returncode == 1
        assert f"rank {victim} is lost" in message


def test_two_jobs_share_a_host(start):
    first = start_ranks(start, 4, "--bytes", "1MiB", "--iters", 20)
    second = start_ranks(start, 3, "--bytes", "1KiB", "--iters", 200)
    row = only_result(first)
    assert (row["nodes"], row["devices_per_node"], row["transport"]) == (2, 2, "shm+tcp")
    assert only_result(second)["bytes"] == 1024


@pytest.mark.parametrize(
    ("rank", "job"),
    [
        ("OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_LOCAL_SIZE": 2}),
        ("PMI_RANK", {"PMI_SIZE": 2, "MPI_LOCALNRANKS": 2}),
        ("SLURM_PROCID", {"SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NUM_NODES": 1}),
    ],
)
def test_the_variables_of_mpirun_and_srun(start, rank, job):
    job = job | {"PMIX_NAMESPACE": os.getpid(), "SLURM_JOB_ID": os.getpid()}
    ranks = [start("--bytes", 8, "--iters", 5, env=job | {rank: i}) for i in range(2)]
    assert only_result(ranks)["transport"] == "shm"


def test_unfit_launches_are_refused(tutti):
    job = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}
    assert "MASTER_PORT" in tutti.refuses("run", env=job)
    job["TUTTI_PORT"] = str(free_port())
    assert "RANK" in tutti.refuses("run", env=job | {"RANK": "1"})
    assert "started 1 ranks" in tutti.refuses("run", "--cluster", "dgx-a100", env=job)


def test_shared_memory_cannot_cross_hosts(start):
    for rank in start_ranks(start, 3, "--transport", "shm"):
        assert "another host" in rank.communicate(timeout=30)[1]
        assert rank.returncode == 2
