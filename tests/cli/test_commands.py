"""What sim, verify and algos print."""

import json

import pytest


def test_sim_gives_time_bandwidths_and_bound(tutti, cluster):
    row = tutti.result("sim", "--cluster", cluster(4, 1), "--algo", "ring", "--bytes", "100MB")
    assert row["time_us"] == pytest.approx(6 * (2 + 25e6 / 25e3), rel=0.01)
    assert row["algbw_gbs"] == pytest.approx(1e5 / row["time_us"])
    assert row["busbw_gbs"] == pytest.approx(1.5 * row["algbw_gbs"])
    assert 6000 <= row["bound_us"] <= row["time_us"]
    assert (row["op"], row["ranks"], row["algo"], row["split"]) == ("allreduce", 4, "ring", None)


def test_a_call_that_takes_no_time_has_no_bandwidth(tutti, cluster):
    empty, full = tutti.results("sim", "--cluster", cluster(1, 1), "--bytes", "0,1KiB")
    assert (empty["time_us"], empty["algbw_gbs"], empty["bound_us"]) == (0, 0, 0)
    assert (full["time_us"], full["algbw_gbs"], full["busbw_gbs"]) == (0, None, 0)


def test_sim_writes_a_trace(tutti, cluster, tmp_path):
    tutti("sim", "--cluster", cluster(), "--trace", "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_a_first_call_has_no_fast_launch(tutti, cluster):
    described = cluster(device={"launch": "30 us", "fast_launch": "10 us"})
    args = ("sim", "--cluster", described, "--engine", "ccu", "--bytes", "1KiB")
    gain = tutti.result(*args, "--first-call")["time_us"] - tutti.result(*args)["time_us"]
    assert gain == pytest.approx(20)


@pytest.mark.parametrize(
    ("args", "warning"),
    [
        ("--engine ccu", None),
        ("--engine ccu --redop prod", "no product"),
        ("--engine ccu --dtype int64", "64-bit"),
        ("--engine ccu --dtype int64 --op allgather", None),
        ("--engine aiv --algo nhr", "only mesh"),
        ("--engine aiv --algo mesh", None),
        ("--engine aicpu --redop prod", None),
    ],
)
def test_sim_warns_once_of_a_real_engines_limits(tutti, cluster, args, warning):
    said = tutti("sim", "--cluster", cluster(), "--bytes", "1K,2K", *args.split()).stderr
    assert said.count(warning) == 1 if warning else said == ""


def test_verify_checks_the_schedules_that_sim_times(tutti, cluster):
    args = ("--cluster", cluster(3, 4), "--group", "12,3:4", "--op", "reduce,alltoallv")
    verified, simulated = tutti.results("verify", *args), tutti.results("sim", *args)
    assert [row["correct"] for row in verified] == [True] * 12
    assert [row["schedule_hash"] for row in verified] == [row["schedule_hash"] for row in simulated]


def test_every_listed_algorithm_serves_its_operators(tutti, cluster):
    listed = tutti.json("algos")["algorithms"]
    assert {"parallel", "sequence", "pipeline", "ring", "nhr"} <= {each["name"] for each in listed}
    described = cluster(intra={"kind": "mesh", "bandwidth": "28 GB/s"}, library="nccl")
    for each in listed:
        args = ("--algo", each["name"], "--op", ",".join(each["operators"]), "--bytes", "1KiB")
        done = tutti("verify", "--cluster", described, *args, status=None)
        assert done.returncode == 0 or each["name"] == "concurrent", done.stderr


def test_verify_refuses_a_group_past_its_limit(tutti):
    assert "16384 ranks" in tutti.refuses("verify", "--ranks", 16385)
