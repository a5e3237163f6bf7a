"""`sim --reference`, against arithmetic and against the fast simulator."""

import subprocess
import sys

import pytest
from conftest import ROOT
from pytest import approx

LATENCY_US, BYTES_PER_US = 10, 1000


@pytest.fixture
def pair(cluster):
    return cluster(1, 2, intra={"kind": "mesh", "bandwidth": "1 GB/s", "latency": "10 us"})


def reference(tutti, path, *options):
    return tutti.result("sim", "--reference", "--cluster", path, *options)


def test_a_ring_takes_the_textbook_time(tutti, cluster):
    row = reference(tutti, cluster(5, 1), "--algo", "ring", "--bytes", "5MB")
    assert row["time_us"] == approx(2 * 4 * (2 + 1e6 / 25e3), rel=1e-9)
    assert (row["network_model"], row["time_over_fast"]) == ("fluid", approx(1))


@pytest.mark.parametrize(
    ("model", "latency_factor", "share"),
    [
        ("fluid", 1, 1),
        ("raw", 1, 1),
        # Each direction also carries the other's acknowledgements, which are 5 % of its bytes.
        ("cm02", 1, 1 / 1.05),
        ("LV08", 13.01, 0.97 / 1.05),
        ("SMPI", 11.6436, 0.940694 / 1.05),
    ],
)
def test_each_model_has_simgrids_constants(tutti, pair, model, latency_factor, share):
    call = ("--op", "allgather", "--algo", "ring", "--bytes", "2MB")
    row = reference(tutti, pair, *call, "--network-model", model)
    assert row["time_us"] == approx(latency_factor * LATENCY_US + 1e6 / BYTES_PER_US / share)
    assert row["fast_time_us"] == approx(LATENCY_US + 1e6 / BYTES_PER_US)


def test_a_device_pays_for_its_work(tutti, cluster):
    """Each of two devices launches, gets the other's vector, and adds it to its own."""
    path = cluster(1, 2, device={"launch": "5 us", "reduce": "100 GB/s"})
    row = reference(tutti, path, "--algo", "doubling", "--bytes", "1MB")
    assert row["time_us"] == approx(5 + 1 + 1e6 / 28e3 + 1e6 / 100e3)


@pytest.mark.parametrize("options", ["--algo vendor", "--algo nhr", "--algo ring --group 2:8"])
def test_the_library_and_rounds_agree_with_the_fast_simulator(tutti, options):
    row = reference(tutti, "dgx-h100", "--nodes", 2, "--bytes", "4MiB", *options.split())
    assert row["time_us"] == approx(row["fast_time_us"], rel=0.01)


def test_messages_that_are_ready_together_take_a_connection_in_the_same_order(tutti, cluster):
    """In the order in which SimGrid happens to wake its actors, this takes a fifth longer."""
    path = cluster(
        6,
        intra={"kind": "switch", "bandwidth": "128 GB/s", "latency": "4557 ns"},
        nic={"per_node": 2, "bandwidth": "34 GB/s", "latency": "2227 ns"},
        fabric={
            "hop_latency": "300 ns",
            "nodes_per_leaf": 2,
            "oversubscription": 3,
            "rail_optimized": True,
        },
    )
    call = (
        "--algo",
        "pipeline{mesh,mesh,mesh}",
        "--split",
        1,
        "--loop",
        "256KiB",
        "--bytes",
        "3MiB",
    )
    assert reference(tutti, path, *call)["time_over_fast"] == approx(1, rel=0.01)


def test_a_seeded_call_on_every_form_of_cluster_agrees(tutti, unsanitized):
    script = [sys.executable, ROOT / "scripts/validate/reference.py", "--tutti", tutti.binary]
    done = subprocess.run(
        [*script, "--calls", "1"], env=tutti.env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("| 1 |") == 14


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--network-model LV08", "needs --reference"),
        ("--reference --network-model ns-3", "use one of fluid, raw, CM02, LV08, SMPI"),
        ("--reference --explain", "--explain shows what the fast simulator does"),
        ("--reference --trace out.json", "--trace shows"),
        ("--reference --report out.html", "--report shows"),
        ("--reference --set host.cores=2", "no model of hosts' processors"),
        ("--reference --nodes 300", "at most 1024 devices, and this cluster has 1200"),
        ('--reference --set faults=[{"device":3,"failed":true}]', "device 3 has failed"),
        (
            '--reference --set fabric.nodes_per_leaf=1 --set faults=[{"leaf":0,"failed":true}]',
            "cannot reach device",
        ),
    ],
)
def test_what_cannot_be_played_is_refused(tutti, cluster, options, cause):
    call = ("--algo", "ring", "--bytes", "1MiB")
    assert cause in tutti.refuses("sim", "--cluster", cluster(), *call, *options.split())
