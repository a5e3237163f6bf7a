"""What `vendor` predicts on the presets."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize("nodes", [4, 16])
def test_a_long_broadcast_takes_at_most_twice_the_allreduce(tutti, nodes):
    call = ("sim", "--cluster", "dgx-h100", "--nodes", nodes, "--bytes", "1GiB")
    broadcast, allreduce = tutti.results(*call, "--op", "broadcast,allreduce")
    assert broadcast["bound_us"] < broadcast["time_us"] <= 2 * allreduce["time_us"]


def test_twice_the_bytes_are_not_faster(tutti, unsanitized):
    """The script's own defaults cover more, and take minutes."""
    command = [sys.executable, ROOT / "scripts/validate/monotonic.py", "--tutti", tutti.binary]
    command += ["--nodes", "1,2", "--bytes", "64KiB..128MiB"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_a_rack_of_72_reduces_in_the_switch(tutti):
    """github.com/coreweave/nccl-tests reports about 20.3 ms for a GB200 NVL72."""
    rack = ("--cluster", "dgx-b200", "--nodes", 1, "--devices-per-node", 72)
    row = tutti.result("sim", *rack, "--bytes", "8GiB")
    assert row["vendor_choice"] == "NVLS/Simple"
    assert row["time_us"] == pytest.approx(20300, rel=0.25)


def test_a_small_allgather_on_two_nodes_is_no_slower_than_on_a100s(tutti):
    """github.com/argonne-lcf/alcf-nccl-tests reports 78 us on two DGX A100."""
    call = ("--cluster", "dgx-h100", "--nodes", 2, "--op", "allgather", "--bytes", "1MiB")
    assert tutti.result("sim", *call)["time_us"] < 1.1 * 78


def sheet(cluster, nodes, devices, **fields):
    """Hopper's links with no latency, so that only the given costs count."""
    links = {"intra": {"kind": "switch", "bandwidth": "450 GB/s"}}
    links["nic"] = {"per_node": devices, "bandwidth": "50 GB/s"}
    return cluster(nodes, devices, library="nccl", **links, **fields)


@pytest.mark.parametrize(
    ("nodes", "devices", "size", "channels", "chunk"),
    [
        (1, 8, 64 << 10, 1, 64 << 10),  # a channel for each 64 KiB,
        (1, 8, 32 << 20, 4, 512 << 10),  # up to an eighth of the 32,
        (1, 8, 256 << 20, 16, 512 << 10),  # or more where each would have over 16 MiB
        (2, 8, 1 << 30, 4, 128 << 10),  # one for each 14 GB/s of the NIC,
        (10, 4, 1 << 30, 2, 128 << 10),  # but five batches of peers must fit in 16 channels,
        (10, 8, 1 << 30, 1, 128 << 10),  # or ten
    ],
)
def test_a_send_takes_nccls_channels(tutti, cluster, nodes, devices, size, channels, chunk):
    p2p = {"intra": {"channel": "10 GB/s"}, "nic": {"channel": "10 GB/s"}}
    path = sheet(cluster, nodes, devices, vendor={"p2p": p2p})
    row = tutti.result("sim", "--cluster", path, "--op", "sendrecv", "--bytes", size)
    assert row["time_us"] == pytest.approx((size / channels + chunk) / 10e3, rel=1e-3)


@pytest.mark.parametrize(
    ("rate", "seconds"),
    [
        (10, 15 * (1 << 27) / (24 * 10e9)),  # the channels copy 15 slices,
        (40, 14 * (1 << 27) / 450e9 + (2 << 20) / 40e9),  # or the links pass 14, after one chunk
    ],
)
def test_a_ring_is_bound_by_its_channels_or_its_links(tutti, cluster, rate, seconds):
    vendor = {"simple": {"copy": f"{rate} GB/s"}, "nvls": {"enabled": False}}
    row = tutti.result("sim", "--cluster", sheet(cluster, 1, 8, vendor=vendor), "--bytes", "1GiB")
    assert row["time_us"] == pytest.approx(seconds * 1e6, rel=1e-3)


def test_a_data_sheet_with_named_costs_is_predicted_as_its_preset(tutti, cluster):
    call = ("sim", "--op", "allreduce,alltoall", "--bytes", "1KiB,1MiB,1GiB", "--nodes", 1)
    named = tutti.results(*call, "--cluster", sheet(cluster, 1, 8, costs="Hopper"))
    preset = tutti.results(*call, "--cluster", "dgx-h100")
    assert [row["time_us"] for row in named] == [row["time_us"] for row in preset]


def test_a_files_own_value_wins_over_named_costs(tutti, cluster):
    path = sheet(cluster, 1, 8, costs="hopper", device={"launch": "1 ms"})
    assert 1000 < tutti.result("sim", "--cluster", path, "--bytes", 8)["time_us"] < 1050
    assert "hopper" in tutti.refuses("sim", "--cluster", path, "--set", "costs=hoper")


def test_a_library_without_costs_is_pointed_out(tutti, cluster):
    assert '"costs": "hopper"' in tutti("sim", "--cluster", sheet(cluster, 1, 8)).stderr
    assert tutti("sim", "--cluster", "dgx-h100", "--bytes", 8).stderr == ""


def test_a_method_that_is_slower_than_the_next_at_twice_the_size_gives_way(tutti, cluster):
    path = sheet(cluster, 1, 8, vendor={"ll": {"launch": "1 ms"}})
    call = ("sim", "--cluster", path, "--bytes", "64KiB")
    assert tutti.result(*call)["vendor_choice"] == "Ring/LL"
    assert tutti.result(*call, "--set", "vendor.monotonic=true")["time_us"] < 1000


def test_an_uneven_exchange_with_late_rates_agrees_with_the_exact_one(tutti):
    call = ("sim", "--cluster", "gb200-nvl72", "--nodes", 12, "--op", "alltoallv")
    call += ("--bytes", "1GiB")
    quick, exact = tutti.result(*call), tutti.result(*call, "--fold", "off")
    assert "late rates" in quick["approximations"] and not exact["approximations"]
    assert quick["time_us"] == pytest.approx(exact["time_us"], rel=0.02)


def test_calls_on_several_cores_give_the_same_rows_and_refusals(tutti):
    call = ("sim", "--cluster", "dgx-h100", "--op", "allreduce,alltoall", "--bytes", "1KiB,1MiB")
    assert tutti.results(*call, "--jobs", 3) == tutti.results(*call, "--jobs", 1)
    refused = subprocess.run(
        [tutti.binary, *call, "--jobs=3", "--root=99", "--op=broadcast"],
        capture_output=True, text=True, timeout=60, check=False,
    )  # fmt: skip
    assert refused.returncode == 2 and "99" in refused.stderr


def test_the_hash_of_a_wide_domain_is_that_of_the_proved_schedule(tutti):
    call = ("--cluster", "gb200-nvl72", "--nodes", 5, "--op", "reducescatter", "--bytes", "80KiB")
    rows = [
        tutti.result(command, *call, "--loop", loop)
        for loop in ("20KiB", "10KiB")
        for command in ("sim", "verify")
    ]
    hashes = [row["schedule_hash"] for row in rows]
    assert rows[0]["loops"] > 1
    assert hashes[0] == hashes[1] != hashes[2] == hashes[3]
