"""The probe and the rig. Other work may slow any run, so times have lower bounds only."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT

UNAVAILABLE = 77


def in_rig(tutti, rig, *args):
    command = [sys.executable, ROOT / "scripts/rigs/rig.py", *rig.split(), "--"]
    command += tutti.command(*args, "--transport", "tcp", "--format", "json")
    done = subprocess.run(
        command, cwd=tutti.folder, env=tutti.env, capture_output=True, text=True, timeout=300
    )
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_plan_tuned_on_the_probed_file_runs(tutti):
    printed = tutti.json("probe", "--ranks", 2, "-o", "here.json", timeout=300)
    assert printed == json.loads((tutti.folder / "here.json").read_text())
    assert (printed["nodes"], printed["devices_per_node"]) == (1, 2)
    assert "nic" not in printed
    assert printed["host"]["intra"]["eager"] == "16 KiB"
    tuned = tutti.result("tune", "--cluster", "here.json", "--bytes", "1MiB", "-o", "plan.json")
    ran = tutti.result("run", "--plan", "plan.json", "--bytes", "1MiB", "--iters", 1)
    assert (ran["wrong"], ran["schedule_hash"]) == (0, tuned["schedule_hash"])


def test_the_probe_gives_the_eager_limit_of_tcp(tutti):
    cluster = tutti.json("probe", "--ranks", 2, "--transport", "tcp", timeout=300)
    assert cluster["host"]["intra"]["eager"] == "64 KiB"


def test_senders_on_a_host_may_finish_before_their_receives(tutti, cluster):
    host = cluster(1, 4, host={"intra": {"message": "0.05 us", "rate": "30 GB/s"}})
    call = ("--cluster", host, "--op", "reduce", "--bytes", "1KiB,64KiB")
    tuned = tutti.results("tune", *call, "-o", "plan.json")
    pairwise = tutti.results("sim", *call, "--algo", "pairwise")
    for best, other in zip(tuned, pairwise, strict=True):
        assert best["bound_us"] <= best["time_us"] <= other["time_us"]


def test_one_rank_has_a_device_and_no_links(tutti):
    cluster = tutti.json("probe", "--ranks", 1, "-o", "one.json")
    assert {"intra", "nic"}.isdisjoint(cluster)
    assert set(cluster["device"]) == {"launch", "operation", "copy", "reduce"}
    tutti("topo", "one.json")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--ranks 3 --nodes 2", "3 ranks cannot be divided among 2 nodes"),
        ("--ranks 4 --nodes 2 --devices-per-node 4", "4 does not fit 4 ranks"),
        ("--nodes 1000000 --devices-per-node 1000000", "more than the 1024"),
        ("--transport pigeon", "--transport"),
        ("-o nowhere/here.json", "cannot write"),
        ("--format csv", "no CSV form"),
    ],
)
def test_bad_options_are_refused(tutti, words, cause):
    assert cause in tutti.refuses("probe", *words.split())


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ({"cores": 0}, "host.cores"),
        ({"intra": {"rate": 5}}, "host.intra.rate"),
        ({"nic": {"eager": "0 B"}}, "host.nic.eager"),
        ({"caches": [{"size": "1 MiB"}]}, "refill"),
        ({"caches": [{"size": "1 MiB", "refill": "1 GB/s"}] * 5}, "more than 4 levels"),
    ],
)
def test_a_faulty_host_is_refused(tutti, cluster, host, cause):
    assert cause in tutti.refuses("sim", "--cluster", cluster(host=host))


def test_the_rig_holds_each_level_to_its_rate(tutti):
    call = ("run", "--op", "sendrecv", "--bytes", "1MB", "--group", "2:1,2:2", "--iters", 1)
    rig = "--devices-per-node 2 --intra-mbit 100 --nic-mbit 25"
    inside, between = in_rig(tutti, rig, *call, "--warmup", 0)["results"]
    assert inside["wrong"] == between["wrong"] == 0
    assert inside["time_us"] > 0.8 * 8e6 / 100
    assert between["time_us"] > 0.8 * 8e6 / 25


def test_the_probe_finds_no_link_faster_than_it_is(tutti):
    found = in_rig(tutti, "--devices-per-node 1 --nic-mbit 20", "probe", "-o", "rig.json")
    assert (found["nodes"], found["devices_per_node"]) == (2, 1)
    call = ("--op", "sendrecv", "--bytes", "10MB")
    assert tutti.result("sim", "--cluster", "rig.json", *call)["time_us"] > 0.8 * 80e6 / 20
