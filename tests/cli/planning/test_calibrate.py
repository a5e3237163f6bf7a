"""`tutti calibrate`, and what results say of `--algo vendor`."""

import json
import re
import subprocess
import sys
from functools import reduce

import pytest
from conftest import ROOT

MEASURED = ROOT.parent / "shared/data/measured"
HEADER = "op,nodes,devices_per_node,bytes,time_us\n"
SWITCH = {"kind": "switch", "bandwidth": "300 GB/s", "latency": "1 us"}


def write_csv(path, rows):
    path.write_text(HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def ring_rows(devices, efficiency=0.6, launch=7, latency=2):
    """Textbook rings: sizes so small that only latency shows, or so large that only rates do."""
    for op, phases in (("allreduce", 2), ("allgather", 1)):
        steps = phases * (devices - 1)
        for size in (64, 128, 256, 1 << 32, 1 << 33, 1 << 34):
            wire = size / devices / (300e3 * efficiency)
            yield op, 1, devices, size, launch + steps * (latency + wire)


def values_of(report):
    return {
        row["field"]: float(row["value"].split()[0]) for row in report["fields"] if row["spread"]
    }


def test_recovers_known_fields_despite_outliers(tutti, cluster, tmp_path):
    rows = [list(row) for devices in (4, 8) for row in ring_rows(devices)]
    rows[1][-1] *= 30
    rows[-2][-1] *= 3
    nominal = cluster(1, 8, intra=SWITCH, library="nccl")
    args = ("--cluster", nominal, "-o", "fitted.json", write_csv(tmp_path / "times.csv", rows))
    report = tutti.json("calibrate", *args)

    values = values_of(report)
    assert values["intra.efficiency"] == pytest.approx(0.6, rel=0.05)
    assert values["intra.latency"] == pytest.approx(2, rel=0.05)
    assert values["device.launch"] == pytest.approx(7, rel=0.15)
    determined = {row["field"] for row in report["fields"] if row["determined"]}
    assert "intra.efficiency" in determined
    sources = json.loads((tmp_path / "fitted.json").read_text())["sources"]
    assert all(sources[field].startswith("fitted") for field in determined & set(values))
    assert not any("nic." in field or "p2p" in field for field in determined)
    fit, held_out = report["errors"]
    assert fit["median_percent"] < 2 and held_out["left_out"] == "scale"

    for op, _, devices, size, time in ring_rows(6):
        call = ("--devices-per-node", devices, "--op", op, "--bytes", size, "--algo", "vendor")
        result = tutti.result("sim", "--cluster", "fitted.json", *call)
        assert result["time_us"] == pytest.approx(time, rel=0.04)

    first = (tmp_path / "fitted.json").read_bytes()
    assert tutti.json("calibrate", "--jobs", 1, *args) == report
    assert (tmp_path / "fitted.json").read_bytes() == first


@pytest.mark.parametrize(("first", "source"), [("90 us", "a manual"), ("3 us", "fitted")])
def test_a_fitted_fast_launch_gets_the_source(tutti, cluster, tmp_path, first, source):
    device = {"launch": first, "fast_launch": "2 us"}
    sources = {"device.launch": "a manual", "device.fast_launch": "assumed"}
    nominal = cluster(1, 8, intra=SWITCH, library="nccl", device=device, sources=sources)
    times = write_csv(tmp_path / "times.csv", [*ring_rows(4), *ring_rows(8)])
    tutti("calibrate", "--cluster", nominal, "--no-cross-validation", "-o", "fitted.json", times)

    fitted = json.loads((tmp_path / "fitted.json").read_text())
    assert fitted["device"]["fast_launch"] != "2 us"
    assert fitted["sources"]["device.fast_launch"].startswith("fitted")
    assert fitted["sources"]["device.launch"].startswith(source)


def test_sends_alone_leave_the_other_fields_as_the_cluster_has_them(tutti, tmp_path):
    """They cannot tell the links' own figures from what the library adds to them for sends."""
    slow = ("vendor.p2p.nic.latency=70us", "vendor.p2p.intra.efficiency=0.7")
    call = ("--cluster", "dgx-h100", "--algo", "vendor", "--bytes", "1KiB,64KiB,4MiB,1GiB")
    sends = (*call, "--op", "sendrecv,alltoall", "--set", slow[0], "--set", slow[1])
    rows = [
        (row["op"], nodes, 8, row["bytes"], row["time_us"])
        for nodes in (1, 2)
        for row in tutti.results("sim", *sends, "--nodes", nodes)
    ]
    fit = ("--cluster", "dgx-h100", "--no-cross-validation", "-o", "fitted.json")
    report = tutti.json("calibrate", *fit, write_csv(tmp_path / "times.csv", rows))
    assert report["errors"][0]["median_percent"] < 3

    before = tutti.json("topo", "dgx-h100")
    after = json.loads((tmp_path / "fitted.json").read_text())
    kept = {row["field"] for row in report["fields"] if row["spread"] and not row["determined"]}
    assert kept >= {"intra.efficiency", "nic.latency", "vendor.nvls.nic.latency"}
    for field in kept:
        old, new = (reduce(dict.get, field.split("."), each) for each in (before, after))
        assert old in (new, None), field
        assert old is None or after["sources"].get(field) == before["sources"].get(field)


def test_results_name_the_choice_and_what_lies_beyond_the_calibration(tutti, cluster, tmp_path):
    nominal = cluster(1, 8, intra=SWITCH, library="nccl")
    times = write_csv(tmp_path / "times.csv", ring_rows(8))
    tutti("calibrate", "--cluster", nominal, "-o", "fitted.json", times)

    def predict(source, *args):
        return tutti.result(
            "sim", "--cluster", source, "--algo", "vendor", "--bytes", "1GiB", *args
        )

    inside = predict("fitted.json")
    assert (inside["vendor_choice"], inside["generation"]) == ("Ring/Simple", "ampere")
    assert inside["calibrated"] and inside["beyond_calibration"] == []
    assert predict("fitted.json", "--nodes", 2, "--op", "reduce")["beyond_calibration"] == [
        "nodes",
        "op",
    ]
    newer = predict(nominal, "--set", "vendor.generation=hopper")
    assert newer["generation"] == "hopper" and not newer["calibrated"]


def test_times_of_run_are_fitted_with_their_own_algorithm(tutti, cluster, tmp_path):
    results = [
        {"op": "allgather", "bytes": size, "ranks": 4, "nodes": 1, "devices_per_node": 4}
        | {"algo": "ring", "schedule_hash": "0" * 16, "time_us": 3 * (20 + size / 4 / 2e3)}
        for size in (16 << shift for shift in range(0, 24, 2))
    ]
    (tmp_path / "run.json").write_text(json.dumps({"results": results}))
    nominal = cluster(1, 4, intra=SWITCH | {"bandwidth": "5 GB/s"})
    report = tutti.json("calibrate", "--cluster", nominal, "run.json")
    assert {row["algo"] for row in report["results"]} == {"ring"}
    assert report["errors"][0]["median_percent"] < 2
    assert values_of(report)["intra.bandwidth"] == pytest.approx(2, rel=0.15)


def test_refusals(tutti, cluster, tmp_path):
    times = write_csv(tmp_path / "times.csv", ring_rows(4))
    assert '"library"' in tutti.refuses("sim", "--cluster", cluster(), "--algo", "vendor")
    assert "times.csv:2" in tutti.refuses("calibrate", "--cluster", cluster(), times)
    assert "name a file" in tutti.refuses("calibrate", "--cluster", "dgx-h100")
    assert "runs hccl" in tutti.refuses("topo", "dgx-h100", "--set", "vendor.generation=ascend-950")
    in_switch = ("--cluster", "dgx-h100", "--nodes", 1, "--algo", "vendor", "--bytes", "8MiB")
    assert "can only be simulated" in tutti.refuses("run", *in_switch)


def test_vendor_runs_for_real(tutti, cluster):
    args = ("--cluster", cluster(2, 2, library="nccl"), "--algo", "vendor", "--bytes", "1KiB,1MiB")
    args += ("--op", "allreduce,reducescatter,broadcast,alltoall")
    ran = tutti.results("run", *args, "--iters", 1, "--warmup", 0)
    assert all(row["wrong"] == 0 for row in ran)
    hashes = [row["schedule_hash"] for row in tutti.results("sim", *args)]
    assert [row["schedule_hash"] for row in ran] == hashes


@pytest.mark.skipif(not MEASURED.is_dir(), reason="the published measurements are absent")
@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("name", ["alps-gh200", "ascend-a3", "gb200-tray", "h100-nvswitch"])
def test_predicts_scales_that_it_has_not_seen(tutti, name):
    """The targets of docs/internals/accuracy.md, on the clusters that are quick to fit."""
    files = (MEASURED / f"{name}.cluster.json", MEASURED / f"{name}.csv")
    errors = tutti.json("calibrate", "--cluster", *files)["errors"][1]
    assert errors["median_from_16mib_percent"] < 10 and errors["median_percent"] < 20


def test_presets_do_not_call_a_fitted_value_assumed():
    """Nobody assumes a time to three decimals."""
    for path in (ROOT / "topologies/presets").rglob("*.json"):
        preset = json.loads(path.read_text())
        for field, source in preset["sources"].items():
            value = reduce(lambda part, key: part.get(key, {}), field.split("."), preset)
            if re.fullmatch(r"\d+\.\d{3,}( us)?", str(value)):
                assert not source.startswith("assumed"), (path.name, field)


@pytest.mark.usefixtures("unsanitized")
def test_accuracy_script(tutti, cluster, tmp_path):
    write_csv(tmp_path / "rings.csv", [row for devices in (4, 8) for row in ring_rows(devices)])
    cluster(1, 8, intra=SWITCH, library="nccl").rename(tmp_path / "rings.cluster.json")
    script = [
        sys.executable,
        ROOT / "scripts/validate/accuracy.py",
        tmp_path,
        "--tutti",
        tutti.binary,
    ]
    lines = subprocess.check_output(script, text=True, timeout=120).splitlines()
    errors = [float(line.split("|")[2]) for line in lines if line.startswith("| rings")]
    assert len(errors) == 2 and max(errors) < 5
