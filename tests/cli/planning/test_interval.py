"""The 80 % interval. Clusters here give their own errors, so that the ends follow by arithmetic."""

import csv
import io
import json
import math
import random
import re
import subprocess
import sys

import pytest
from conftest import ROOT
from pytest import approx
from test_calibrate import SWITCH, ring_rows, write_csv
from test_replay import COMP, allreduce, node

ERRORS = {
    "inside": {"latency": {"low": 0.8, "high": 1.5}, "bandwidth": {"low": 0.9, "high": 1.1}},
    "between": {"latency": {"low": 0.5, "high": 3}, "bandwidth": {"low": 0.8, "high": 1.2}},
    "sends": 2,
    "own_algorithms": 1.25,
    "beyond": 1.1,
}
SEEN = {"operators": "allreduce, alltoall", "nodes": {"from": 1, "to": 2}}


def ends(row):
    return row["time_low_us"] / row["time_us"], row["time_high_us"] / row["time_us"]


@pytest.fixture
def known(cluster):
    """Launches take 100 us, so the links' bound is far below the time of a short call."""

    def write(nodes=2, devices=2, **fields):
        own = {"library": "nccl", "device": {"launch": "100 us"}, "calibrated": SEEN}
        return cluster(nodes, devices, **own | {"uncertainty": ERRORS} | fields)

    return write


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [
        ("--nodes 1", 0.8, 1.5),
        ("--nodes 2", 0.5, 3),
        ("--nodes 8 --group 2", 0.8, 1.5),
        ("--nodes 1 --op alltoall", 0.8**2, 1.5**2),
        ("--nodes 1 --op allgather", 0.8 / 1.1, 1.5 * 1.1),
        ("--nodes 8", 0.5 / 1.1**2, 3 * 1.1**2),
        ("--nodes 1 --algo ring", 0.8 / 1.25, 1.5 * 1.25),
    ],
)
def test_short_calls_have_the_errors_of_latency(tutti, known, options, low, high):
    row = tutti.result("sim", "--cluster", known(), "--bytes", 64, *options.split())
    assert ends(row) == approx((low, high), rel=1e-3)


def test_errors_of_latency_and_rate_add_in_squares_and_stop_at_the_bound(tutti, known):
    # Two devices send each other the whole size at 1 GB/s: 100 us, and then 100 ms.
    path = known(1, intra={"kind": "mesh", "bandwidth": "1 GB/s"})
    call = ("--algo", "ring", "--for", "tutti", "--bytes", "100KB,100MB")
    half, long = tutti.results("sim", "--cluster", path, *call)
    assert (half["time_us"], half["latency_share"]) == approx((200, 0.5), rel=1e-3)
    low = math.exp(-math.hypot(math.log(0.8), math.log(0.9)) / 2) / 1.25
    high = math.exp(math.hypot(math.log(1.5), math.log(1.1)) / 2) * 1.25
    assert ends(half) == approx((low, high), rel=1e-3)
    assert long["time_low_us"] == approx(100_000)
    assert ends(long)[1] == approx(1.1 * 1.25, rel=1e-3)


def test_a_switch_that_reduces_may_beat_the_bound(tutti):
    row = tutti.result("sim", "--cluster", "dgx-h100", "--nodes", 1, "--bytes", "4GiB")
    assert "NVLS" in row["vendor_choice"]
    assert 4 * 2**30 / 450e3 < row["time_low_us"] < row["time_us"] < row["time_high_us"]


@pytest.mark.parametrize("command", ["sim", "tune", "sweep"])
def test_every_format_has_it(tutti, known, command):
    words = (command, "--cluster", known(1), "--bytes", "64,128", "--algo", "vendor")
    rows = list(csv.DictReader(io.StringIO(tutti(*words, "--format", "csv").stdout)))
    time = float(rows[0]["time_us"])
    low, high = float(rows[0]["time_low_us"]), float(rows[0]["time_high_us"])
    assert (low, high) == approx((0.8 * time, 1.5 * time), rel=1e-3) and "interval" not in rows[0]
    table = tutti(*words).stdout
    assert "80 % interval" in table and f"{low:.1f}..{high:.1f}" in table


def test_tune_judges_a_gain_by_the_errors_that_do_not_cancel(tutti, cluster):
    def tuned(size, errors):
        path = cluster(
            1, 8, library="hccl", uncertainty=errors, vendor={"ring": {"launch": "1 us"}}
        )
        return tutti.result("tune", "--cluster", path, "--bytes", size, "--algo", "mesh")

    def errors(latency, bandwidth):
        ranges = {"latency": latency, "bandwidth": bandwidth}
        inside = {part: {"low": 1 / factor, "high": factor} for part, factor in ranges.items()}
        return {"inside": inside, "own_algorithms": 1}

    # Two methods that wait all their time err independently. Two that fill one link err together.
    assert tuned(64, errors(2, 1))["speedup_uncertainty"] == approx(2 ** math.sqrt(2), rel=0.01)
    assert tuned("1GiB", errors(1, 2))["speedup_uncertainty"] == approx(1, abs=0.01)


def test_tune_says_whether_a_gain_is_clear(tutti, known):
    path = known(1, vendor={"ring": {"launch": "100 us"}, "tree": {"launch": "100 us"}})
    words = ("tune", "--cluster", path, "--bytes", 64, "--algo", "mesh", "--engine", "fused")
    for high, verdict in ((1.1, "clear"), (5, "unsure")):
        setting = ("--set", f"uncertainty.inside.latency.high={high}")
        row = tutti.result(*words, *setting)
        assert (row["speedup"], row["gain"]) == (approx(2, rel=0.05), verdict)
        assert verdict in tutti(*words, *setting).stdout


@pytest.mark.parametrize("fold", ["auto", "off"])
def test_replay_widens_only_what_is_exposed(tutti, known, tmp_path, fold):
    for rank in (0, 1):
        trace = node(1, COMP, us=1000) + allreduce(2, [1], size=64)
        (tmp_path / f"step.{rank}.et").write_bytes(b"\0" + trace)
    row = tutti.result("replay", "--cluster", known(1), "--fold", fold, "step.0.et")
    call = row["time_us"] - 1000
    assert call > 100
    expected = (1000 + 0.8 * call, 1000 + 1.5 * call)
    assert (row["time_low_us"], row["time_high_us"]) == approx(expected, rel=5e-3)


def test_calibration_narrows_what_it_measured(tutti, cluster, tmp_path):
    nominal = cluster(2, 8, intra=SWITCH, library="nccl")

    def highs(path, nodes):
        rows = tutti.results("sim", "--cluster", path, "--nodes", nodes, "--bytes", "128,4GiB")
        return [high for _, high in map(ends, rows)]

    def calibrated(name, *scales):
        rows = [row for devices in scales for row in ring_rows(devices)]
        tutti("calibrate", "--cluster", nominal, "-o", name, write_csv(tmp_path / "t.csv", rows))
        return name

    one, three = calibrated("one.json", 8), calibrated("three.json", 4, 6, 8)
    for before, little, much in zip(*(highs(path, 1) for path in (nominal, one, three))):
        assert before > little > much > 1
    assert list(json.loads((tmp_path / three).read_text())["uncertainty"]) == ["inside"]
    assert highs(three, 2)[0] > highs(nominal, 2)[0]


@pytest.mark.parametrize("field", ["inside.latency.low=1.2", "between.bandwidth.high=0.9", "x=1"])
def test_impossible_errors_are_refused(tutti, field):
    message = tutti.refuses("sim", "--cluster", "dgx-h100", "--set", f"uncertainty.{field}")
    assert "uncertainty" in message and field.partition("=")[0] in message


def test_the_script_recovers_the_quantiles_of_known_errors(tmp_path):
    pytest.importorskip("numpy")
    draw = random.Random(1)
    lines = ["cluster,op,nodes,bytes,time_us,predicted_us,bound_us,vendor_choice"]
    lines[0] += ",latency_share,leaves_domain"
    for i in range(2400):
        share, between = i % 2, i // 2 % 2
        error = draw.uniform(-1, 1) * (0.5 if share else 0.1) * (1 + between)
        case = f"c{i % 3},{'allreduce' if i % 5 else 'alltoall'},2,{64 if share else 1 << 30}"
        lines.append(f"{case},{math.exp(error)},1,0,Ring,{share},{between == 1}")
    (tmp_path / "p.csv").write_text("\n".join(lines))
    command = [sys.executable, ROOT / "scripts/fit/uncertainty.py", "p.csv", "-o", "default.c"]
    table = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120)

    # Eight tenths of a uniform error take up 0.8 of its range.
    pairs = re.findall(r"{ (\S+), (\S+) }", (tmp_path / "default.c").read_text())
    found = [math.log(float(high) / float(low)) for low, high in pairs]
    assert found == approx([0.8, 0.16, 1.6, 0.32], rel=0.12)
    assert int(table.splitlines()[-1].split("|")[2]) == approx(80, abs=4)
