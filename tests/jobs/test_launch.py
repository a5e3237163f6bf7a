"""`tutti launch`: what its ranks are told, and how the job ends."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from processes import is_alive, wait_until

REPORT = """
import json, os, socket, sys
if os.environ["RANK"] == "0":
    socket.socket().bind((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
table = json.load(open(os.environ["RANK_TABLE_FILE"]))
with open(os.environ["RANK"], "w") as report:
    json.dump({"env": dict(os.environ), "table": table, "arguments": sys.argv[1:]}, report)
"""

# A rank with a child in a session of its own, which a signal to the job's group would miss.
LINGER = 'setsid sleep 600 & echo $$ $! "$RANK_TABLE_FILE" > new$RANK; mv new$RANK rank$RANK; '


def reports(tutti, size, *options):
    tutti("launch", "-n", size, *options, "--", sys.executable, "-c", REPORT, "-n", "a b", "--")
    return [json.loads((tutti.folder / str(rank)).read_text()) for rank in range(size)]


def leftovers(folder):
    found = []
    for record in folder.glob("rank*"):
        *pids, table = record.read_text().strip().split(" ", 2)
        found += [pid for pid in pids if is_alive(pid)] + [table] * Path(table).exists()
    return found


def start_two(tutti, script, *options):
    command = tutti.command("launch", "-n", 2, *options, "--", "sh", "-c", LINGER + script)
    job = subprocess.Popen(command, cwd=tutti.folder, env=tutti.env, start_new_session=True)
    wait_until(lambda: len(list(tutti.folder.glob("rank*"))) == 2)
    return job


def test_each_rank_learns_its_place(tutti):
    ranks = reports(tutti, 6, "--nodes", 2)
    names = ("RANK", "RANK_ID", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    for rank, report in enumerate(ranks):
        env = report["env"]
        assert [int(env[name]) for name in names] == [rank, rank, 6, rank % 3, 3]
        assert report["arguments"] == ["-n", "a b", "--"]
        server = report["table"]["server_list"][rank // 3]
        device = server["device"][rank % 3]
        assert (device["rank_id"], device["device_id"]) == (str(rank), str(rank % 3))
        assert (server["server_id"], server["host_ip"]) == (env["TUTTI_HOST_ID"], "127.0.0.1")
        assert not Path(env["RANK_TABLE_FILE"]).exists()
    counts = {"TUTTI_HOST_ID": 2, "TUTTI_TOKEN": 1, "MASTER_ADDR": 1, "MASTER_PORT": 1}
    assert {name: len({report["env"][name] for report in ranks}) for name in counts} == counts


def test_each_job_has_its_own_token(tutti):
    first, second = (reports(tutti, 1)[0]["env"]["TUTTI_TOKEN"] for _ in range(2))
    assert first != second
    assert len(first) >= 32


def test_run_is_a_rank_under_it(tutti):
    run = tutti.command("run", "--bytes", "64KiB", "--iters", 3, "--format", "json")
    (row,) = json.loads(tutti("launch", "-n", 4, "--nodes", 2, "--", *run).stdout)["results"]
    assert (row["ranks"], row["nodes"], row["transport"], row["wrong"]) == (4, 2, "shm+tcp", 0)


def test_only_rank_0_reads_the_input(tutti):
    command = tutti.command("launch", "-n", 3, "--", "sh", "-c", 'echo "$RANK:$(cat)"')
    done = subprocess.run(command, input=b"text", capture_output=True, timeout=30, check=True)
    assert sorted(done.stdout.split()) == [b"0:text", b"1:", b"2:"]


@pytest.mark.parametrize(("fault", "words"), [("exit 7", "status 7"), ("kill -9 $$", "signal 9")])
def test_survivors_may_finish(tutti, fault, words):
    script = f"if [ $RANK = 1 ]; then {fault}; fi; sleep 0.3; echo survived"
    done = tutti("launch", "-n", 3, "--", "sh", "-c", script, status=1, timeout=7)
    assert done.stdout.split() == ["survived"] * 2
    last = done.stderr.splitlines()[-1]
    assert "rank 1 " in last
    assert words in last


def test_survivors_are_ended_after_the_grace_period(tutti):
    script = LINGER + "if [ $RANK = 0 ]; then exit 1; fi; trap '' TERM; wait"
    began = time.monotonic()
    done = tutti("launch", "-n", 2, "--grace", 0.3, "--", "sh", "-c", script, status=1, timeout=20)
    assert time.monotonic() - began > 0.3
    assert "rank 0 " in done.stderr.splitlines()[-1]
    assert leftovers(tutti.folder) == []


def test_a_good_job_leaves_no_process(tutti):
    assert start_two(tutti, "true").wait(timeout=20) == 0
    assert leftovers(tutti.folder) == []


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_launcher_leaves_nothing(tutti, kill):
    job = start_two(tutti, "trap '' TERM; wait")
    kill(job.pid, signal.SIGKILL)
    assert job.wait(timeout=20) == -signal.SIGKILL
    wait_until(lambda: leftovers(tutti.folder) == [], 10)


def test_nor_does_a_killed_parent_of_the_ranks(tutti):
    job = start_two(tutti, "until [ -e go ]; do sleep 0.05; done; kill -9 $PPID; wait")
    (tutti.folder / "go").touch()
    assert job.wait(timeout=20) == 1
    assert leftovers(tutti.folder) == []


def test_a_killed_run_leaves_no_rank(tutti):
    job = subprocess.Popen(tutti.command("run", "--ranks", 2, "--iters", 10**7), env=tutti.env)
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children")
    wait_until(lambda: len(children.read_text().split()) == 2)
    ranks = children.read_text().split()
    job.kill()
    job.wait()
    wait_until(lambda: not any(map(is_alive, ranks)), 10)


def test_a_second_signal_ends_the_grace(tutti):
    script = "trap 'touch heard$RANK' TERM; touch ready$RANK; while :; do wait; done"
    job = start_two(tutti, script, "--grace", 600)
    for marks in ("ready*", "heard*"):
        wait_until(lambda marks=marks: len(list(tutti.folder.glob(marks))) == 2)
        job.terminate()
    assert job.wait(timeout=20) == -signal.SIGTERM


def test_a_child_from_before_the_job_is_spared(tutti):
    script = 'exec > >(sleep 0.3; cat); exec "$@"'
    command = ["bash", "-c", script, "-", *tutti.command("launch", "-n", 1, "--", "echo", "kept")]
    assert subprocess.check_output(command, timeout=30) == b"kept\n"


@pytest.mark.parametrize("name", ["TERM", "HUP"])
def test_signals_reach_the_ranks(tutti, name):
    number = getattr(signal, "SIG" + name)
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip(f"SIG{name} is ignored here, and so by the job")
    job = start_two(tutti, f"trap 'touch heard$RANK; exit' {name}; touch ready$RANK; wait")
    wait_until(lambda: len(list(tutti.folder.glob("ready*"))) == 2)
    job.send_signal(number)
    assert job.wait(timeout=20) == -number
    assert len(list(tutti.folder.glob("heard*"))) == 2
    assert leftovers(tutti.folder) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--", "true"), "number of ranks"),
        (("-n", 2), "a program"),
        (("-n", 0, "--", "true"), "-n"),
        (("-n", 3, "--nodes", 2, "--", "true"), "divide evenly"),
        (("-n", 2, "--grace", "soon", "--", "true"), "--grace"),
        (("-n", 2, "--", "./absent"), "./absent"),
    ],
)
def test_bad_input(tutti, arguments, words):
    assert words in tutti.refuses("launch", *arguments)
