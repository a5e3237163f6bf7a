"""MSCCL files through the commands."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RING = ROOT / "examples/ring-allreduce.xml"
SAMPLES = sorted((ROOT / "../shared/data/formats/msccl").glob("*.xml"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="the published samples are absent"))


@pytest.mark.parametrize(
    "path", [RING, *(SAMPLES or [ABSENT])], ids=lambda path: path and path.stem
)
def test_verifies_simulates_and_runs(tutti, cluster, path):
    algo = dict(re.findall(r'(\w+)="(\w+)"', re.search("<algo.*", path.read_text())[0]))
    options = ["--cluster", cluster(1, int(algo["ngpus"])), "--op", algo["coll"], "--algo", path]
    for more in (["--bytes", 400036], ["--bytes", 40036, "--in-place", "--buffer", "8KiB"]):
        proved = tutti.result("verify", *options, *more)
        predicted = tutti.result("sim", *options, *more)
        ran = tutti.result("run", *options, *more, "--iters", 1, "--warmup", 0)
        assert ran["wrong"] == 0
        assert ran["schedule_hash"] == predicted["schedule_hash"] == proved["schedule_hash"]
        assert predicted["time_us"] >= predicted["bound_us"]


def test_ring_takes_its_textbook_time(tutti, cluster):
    result = tutti.result("sim", "--cluster", cluster(1, 4), "--algo", RING, "--bytes", "112MB")
    assert result["time_us"] == pytest.approx(6 * (1 + 28e6 / 28e3), rel=0.01)


def test_other_operator_or_rank_count_is_refused(tutti):
    options = ["--algo", RING, "--bytes", "1KiB"]
    assert "written for 4 ranks, not 5" in tutti.refuses("verify", "--ranks", 5, *options)
    assert "allgather" in tutti.refuses("verify", "--ranks", 4, "--op", "allgather", *options)


def test_wrong_file_is_not_simulated(tutti, cluster, tmp_path):
    path = tmp_path / "dropped.xml"
    path.write_text(RING.read_text().replace('"rrcs"', '"rcs"', 1))
    for command in ("verify", "sim"):
        done = tutti(command, "--cluster", cluster(1, 4), "--algo", path, "--bytes", 64, status=1)
        assert "lacks the contribution of rank 0" in done.stderr


def test_verify_warns_of_differing_bits(tutti, tmp_path):
    steps = "".join(
        f'<step s="{s}" type="{kind}" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="1"/>'
        for s, kind in enumerate(["s", "rrc"])
    )
    ranks = "".join(
        f'<gpu id="{r}"><tb id="0" send="{1 - r}" recv="{1 - r}" chan="0">{steps}</tb></gpu>'
        for r in range(2)
    )
    path = tmp_path / "exchange.xml"
    path.write_text(
        f'<algo coll="allreduce" ngpus="2" nchunksperloop="1" inplace="1">{ranks}</algo>'
    )
    assert "bits may differ" in tutti("verify", "--ranks", 2, "--algo", path, "--bytes", 64).stderr
    assert tutti("verify", "--ranks", 4, "--algo", RING, "--bytes", 64).stderr == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_saved_on_windows(tutti, tmp_path, encoding):
    path = tmp_path / "RING.XML"
    path.write_bytes(RING.read_text().replace("\n", "\r\n").encode(encoding))
    hashes = {
        tutti.result("verify", "--ranks", 4, "--algo", algo, "--bytes", 64)["schedule_hash"]
        for algo in (RING, path)
    }
    assert len(hashes) == 1
