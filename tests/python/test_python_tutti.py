"""The Python package tutti, and the worked study that uses it."""

import importlib
import json
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

PAIR = {"nodes": 2, "devices_per_node": 1, "nic": {"bandwidth": "1 GB/s", "latency": "5 us"}}


@pytest.fixture
def package(tutti, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    monkeypatch.setenv("TUTTI_BINARY", str(tutti.binary))
    monkeypatch.chdir(tutti.folder)
    return importlib.import_module("tutti")


def test_simulate(package):
    rows = package.simulate(
        PAIR, op="sendrecv", bytes=[1e6, "2MB"], set={"nic.latency": "7 us", "faults": []}, root=0
    )
    assert [row["time_us"] for row in rows] == pytest.approx([1007, 2007])
    assert all(row["time_low_us"] <= row["time_us"] < row["time_high_us"] for row in rows)
    assert package.simulate(PAIR, bytes=8, in_place=True)[0]["in_place"] is True
    with pytest.raises(ValueError, match="did you mean --nodes"):
        package.simulate(PAIR, node=2)


def test_tune_writes_a_plan_that_simulate_reads(package, tmp_path):
    (tuned,) = package.tune(PAIR, bytes="1MiB", output=tmp_path / "a, b.json")
    (planned,) = package.simulate(plan=tmp_path / "a, b.json")
    assert planned["schedule_hash"] == tuned["schedule_hash"]


def test_capacity(package):
    with pytest.warns(UserWarning, match="GB a device"):
        (row,) = package.capacity("dgx-h100", model="llama3-8b", dp=8, zero=0, global_batch=8)
    assert (row["parameters"], row["zero"]) == (8_030_261_248, 0)


def test_a_sweep_loads_into_pandas(package, tmp_path):
    pandas = pytest.importorskip("pandas")
    with pytest.warns(UserWarning, match="4 of 12 points failed"):
        rows = package.sweep(
            cluster=PAIR,
            op="sendrecv",
            algo=["mesh", "pairwise", "parallel{nhr,nhr}"],
            bytes=pandas.Series([1000, 2000]),
            set={"nic.bandwidth": "1GB/s..2GB/s", "faults": [[]]},
            output="rows.json",
        )
    frame = rows.to_pandas()
    assert frame.equals(
        pandas.DataFrame(json.loads((tmp_path / "rows.json").read_text())["results"])
    )
    assert list(frame[frame.algo == "mesh"].time_us) == pytest.approx([6, 5.5, 7, 6])
    assert set(frame[frame.error.notna()].algo) == {"parallel{nhr,nhr}"}


def test_an_installed_package_finds_its_library(tutti, tmp_path):
    packages = tmp_path / "lib/python3/dist-packages"
    shutil.copytree(ROOT / "python/tutti", packages / "tutti")
    (tmp_path / "lib/libtutti.so").symlink_to(tutti.binary.parent / "lib/libtutti.so")
    code = "import tutti; assert tutti.simulate('pcie-box', bytes=8)[0]['ranks'] == 8"
    env = tutti.env | {"PYTHONPATH": str(packages)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True, timeout=60)
