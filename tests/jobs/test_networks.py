"""Jobs on awkward machines: among strangers, across hosts, and short of shared memory."""

import json
import random
import re
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from processes import free_port, listeners, run_on_rig, slow, wait_until

SMALL = ("--bytes", "64KiB", "--iters", 3, "--format", "json")
JOB = "WORLD_SIZE=4 MASTER_ADDR=h0 MASTER_PORT=29500 TUTTI_TOKEN=secret"


def only_row(output):
    (row,) = json.loads(output)["results"]
    assert row["wrong"] == 0
    return row


def pester(listeners):
    """Returns the connections that stay open. More are silent than a listener keeps."""
    junk = random.Random(1).randbytes(5000)
    strangers = []
    for family, address in listeners:
        for words in [None, junk[:3], junk, b"GET / HTTP/1.0\r\n\r\n", *[b""] * 300]:
            stranger = socket.socket(family)
            stranger.settimeout(10)
            stranger.connect(address)
            if words is None:
                stranger.close()
            elif words:
                stranger.send(words)
            strangers.append(stranger)
    return strangers


@pytest.fixture
def rank(tutti):
    """Starts one rank of `tutti run` on loopback, as torchrun would."""
    started = []

    def start(number, size, port, *args, **env):
        env |= {"RANK": number, "WORLD_SIZE": size, "MASTER_PORT": port - 1}
        env = tutti.env | {"MASTER_ADDR": "127.0.0.1"} | {k: str(v) for k, v in env.items()}
        command = tutti.command("run", *(args or SMALL))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        started.append(subprocess.Popen(command, env=env, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(ranks):
    outputs = [process.communicate(timeout=60) for process in ranks]
    assert [process.returncode for process in ranks] == [0] * len(ranks), outputs
    return only_row(outputs[0][0])


@pytest.mark.parametrize("target", [0, 1])
def test_strangers_on_every_port_disturb_nobody(rank, target):
    port = free_port()
    ranks = [rank(i, 3, port, TUTTI_HOST_ID=i // 2, TUTTI_TOKEN="a") for i in range(2)]
    wait_until(lambda: len(listeners(ranks[target].pid)) == 3 - target)
    strangers = pester(listeners(ranks[target].pid))
    ranks.append(rank(2, 3, port, TUTTI_HOST_ID=1, TUTTI_TOKEN="a"))
    assert finish(ranks)["transport"] == "shm+tcp"
    for stranger in strangers:
        stranger.close()


def test_a_rank_of_another_job_is_refused(rank):
    port = free_port()
    first = rank(0, 2, port, TORCHELASTIC_RUN_ID="ours")
    other = rank(1, 2, port, TORCHELASTIC_RUN_ID="theirs")
    assert "another TUTTI_TOKEN" in other.communicate(timeout=30)[1]
    clash = rank(0, 2, port, TORCHELASTIC_RUN_ID="theirs")
    assert "TUTTI_PORT chooses another" in clash.communicate(timeout=30)[1]
    assert (other.returncode, clash.returncode) == (1, 1)
    assert finish([first, rank(1, 2, port, TORCHELASTIC_RUN_ID="ours")])["ranks"] == 2


def test_jobs_follow_each_other_on_one_port(tutti):
    run = shlex.join(tutti.command("run", "--bytes", 8, "--iters", 1, "--format", "csv"))
    done = tutti("launch", "-n", 3, "--", "sh", "-ec", f"for i in $(seq 10); do {run}; done")
    assert done.stdout.count("allreduce") == 10


def test_a_late_rank_learns_who_was_lost(rank):
    port = free_port()
    first, victim = (rank(i, 3, port) for i in range(2))
    state = Path(f"/proc/{victim.pid}/stat")
    wait_until(lambda: len(listeners(victim.pid)) == 2 and ") S " in state.read_text())
    victim.kill()
    victim.wait()
    for survivor in (rank(2, 3, port), first):
        assert "rank 1 was lost" in survivor.communicate(timeout=5)[1]


@pytest.mark.parametrize("victim", [0, 2])
def test_a_rank_that_dies_before_it_calls_is_named(tutti, victim):
    script = f'[ $RANK != {victim} ] || kill -9 $$; "$@" 2>said$RANK'
    tutti("launch", "-n", 3, "--", "sh", "-c", script, "-", tutti.binary, "run", status=1)
    for survivor in {0, 1, 2} - {victim}:
        assert f"cannot start: rank {victim} " in (tutti.folder / f"said{survivor}").read_text()


def test_torchrun(tutti):
    """Where PyTorch is installed. The rig keeps its store off the real network."""
    pytest.importorskip("torch")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--no_python"]
    torchrun += ["--redirects=2", "--tee=2"]  # PyTorch 1.13 fails on its defaults in Python 3.11
    done = run_on_rig(tutti, "hosts", 0, *torchrun, *tutti.command("run", *SMALL))
    assert only_row(done.stdout)["transport"] == "shm"


def across_hosts(tutti, *settings, status=0, options=(*SMALL, "--timeout", 20), meanwhile=""):
    """Runs two ranks on each of two hosts, with a host's settings before its command."""
    run = shlex.join(tutti.command("run", *options))
    lines = [
        f"on h{i // 2} {shlex.quote(f'{JOB} RANK={i} {settings[i // 2]} {run}')} & p{i}=$!"
        for i in range(4)
    ]
    lines += [meanwhile, "for p in $p0 $p1 $p2 $p3; do wait $p || s=$?; done; exit $s"]
    return run_on_rig(tutti, "hosts", 2, "sh", "-c", "\n".join(lines), status=status)


@pytest.mark.parametrize(
    "settings",
    [
        ("", ""),
        ("HCCL_SOCKET_IFNAME=eth,ni", "HCCL_SOCKET_IFNAME=^dead,lo"),
        ("HCCL_SOCKET_IFNAME==nic", "HCCL_IF_IP=10.0.0.2 HCCL_SOCKET_IFNAME=dead"),
    ],
)
def test_hosts_find_the_interface_that_leads_somewhere(tutti, settings):
    row = only_row(across_hosts(tutti, *settings).stdout)
    assert (row["nodes"], row["devices_per_node"], row["transport"]) == (2, 2, "shm+tcp")


@pytest.mark.parametrize("setting", ["HCCL_SOCKET_IFNAME==dead", "HCCL_IF_IP=10.9.1.1"])
def test_an_address_that_leads_nowhere_is_named(tutti, setting):
    said = across_hosts(tutti, "", setting, status=1).stderr
    assert len(re.findall(r"10\.9\.1\.1:\d+ \(HCCL_SOCKET_IFNAME or HCCL_IF_IP", said)) == 4


@slow
def test_a_host_that_vanishes_is_named(tutti):
    endless = ("--bytes", "64KiB", "--iters", 10**7, "--timeout", 1000)
    unplug = "sleep 1; ip link set port1 nomaster"
    began = time.monotonic()
    said = across_hosts(tutti, "", "", status=1, options=endless, meanwhile=unplug).stderr
    assert time.monotonic() - began < 45
    cut = "rank . is lost|rank [01] to rank [23] failed|rank [23] to rank [01] failed"
    assert len(re.findall(cut, said)) == 4, said


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HCCL_SOCKET_IFNAME", "absent"),
        ("HCCL_SOCKET_IFNAME", "=l"),
        ("HCCL_IF_IP", "192.0.2.1"),
        ("HCCL_IF_IP", "localhost"),
        ("HCCL_SOCKET_FAMILY", "4"),
    ],
)
def test_an_interface_that_is_not_there_is_refused(tutti, name, value):
    assert name in tutti.refuses("run", "--ranks", 2, env={name: value})


def test_a_full_dev_shm_is_no_obstacle(tutti):
    fill = "mount -t tmpfs -o size=4k none /dev/shm; head -c 4096 /dev/zero >/dev/shm/full"
    command = ["sh", "-ec", fill + '; "$@"; ls /dev/shm >&2', "-"]
    done = run_on_rig(tutti, "hosts", 0, *command, *tutti.command("run", "--ranks", 4, *SMALL))
    assert (only_row(done.stdout)["transport"], done.stderr) == ("shm", "full\n")


def test_a_limit_on_shared_memory_gives_the_bytes_needed(tutti):
    script = 'ulimit -f 100; "$0" run --bytes 8 2>said$RANK'
    tutti("launch", "-n", 2, "--", "sh", "-c", script, tutti.binary, status=1)
    for said in ("said0", "said1"):
        assert re.search(r"reserve \d+ bytes of shared memory", (tutti.folder / said).read_text())


def test_a_root_info_leads_past_dead_and_common_addresses(tutti):
    """With no launcher to name the network. Both hosts have 172.17.0.1, as under docker."""
    program = shlex.quote(f"{shlex.quote(str(tutti.binary.parent))}/tests/jobs/survivor root 9 6")
    script = f"""
        for k in 0 1; do
            on h$k ip address add 172.17.0.1/16 dev dead
            on h$k RANK=$k WORLD_SIZE=2 {program} &
        done; wait
    """
    assert run_on_rig(tutti, "hosts", 2, "sh", "-c", script).stdout.count("finished") == 2
