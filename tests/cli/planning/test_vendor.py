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


def test_twice_the_bytes_are_not_faster(tutti):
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
