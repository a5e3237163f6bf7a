"""Tables fit into 100 columns, and --wide, CSV and JSON keep what they leave out."""

import pytest

H100 = "--cluster dgx-h100 --nodes 2"


@pytest.mark.parametrize(
    "line",
    [
        f"sim {H100} --op allreduce,reducescatterv --bytes 1GB",
        "sim --cluster dgx-h100 --nodes 64 --algo vendor --group 64 --bytes 1GiB",
        f"sim {H100} --bytes 1MiB --explain",
        f"tune {H100} --op reducescatter --bytes 1MiB",
        f"verify {H100} --bytes 100MB",
        f"capacity {H100} --model llama3-8b --global-batch 16 --tp 8",
        f"sweep {H100} --algo ring,nhr --set nic.latency=1us,2us --bytes 1MiB",
        "run --ranks 2 --op reducescatter --bytes 1MB --iters 1",
        "algos",
        "doctor",
        "topo",
        "topo dgx-h100",
    ],
)
def test_no_line_is_longer(tutti, line):
    assert max(map(len, tutti(*line.split()).stdout.splitlines())) <= 100


def test_wide_has_every_column_on_one_line(tutti):
    words = ("tune", *H100.split(), "--bytes", "1MiB")
    header, row = tutti(*words, "--wide").stdout.splitlines()
    assert "algbw" in header and "algbw" not in tutti(*words).stdout
    assert tutti.result(*words)["schedule_hash"] in row


@pytest.mark.parametrize(
    ("size", "shown"),
    [(3000, "3 KB"), (3004, "3004 B"), (47_700_608, "45.49 MiB"), (2**30, "1 GiB")],
)
def test_sizes_have_units(tutti, cluster, size, shown):
    words = ("sim", "--cluster", cluster(), "--algo", "ring", "--bytes", size)
    assert f" {shown} " in tutti(*words).stdout
    assert tutti.result(*words)["bytes"] == size


def test_wrapped_text_loses_nothing(tutti):
    assert sorted(tutti("topo").stdout.split()) == sorted(tutti("topo", "--wide").stdout.split())
