"""Plans in the words of HCCL, NCCL's tuner and MSCCL."""

import csv
import shlex
import sys
import xml.etree.ElementTree as ET

import pytest
from conftest import ROOT


def settings_of(text):
    return dict(shlex.split(line)[1].split("=", 1) for line in text.splitlines())


@pytest.mark.parametrize(
    ("op", "algo"),
    [
        ("allreduce", "pipeline"),
        ("allreduce", "parallel{nhr,nhr}"),
        ("allreduce", "ring"),
        ("allreduce", "doubling"),
        ("allreduce", "double-tree"),
        ("allreduce", "mesh-oneshot"),
        ("allgather", "parallel"),
        ("reducescatter", "sequence"),
        ("alltoall", "hierarchical"),
        ("alltoall", "bruck"),
    ],
)
@pytest.mark.parametrize("place", [(), ("--in-place",)])
def test_msccl_read_back_is_proved_and_runs(tutti, cluster, tmp_path, op, algo, place):
    call = ("--cluster", cluster(3, 2), "--op", op, "--bytes", "240KB", *place)
    tutti("tune", *call, "--algo", algo, "-o", "plan.json")
    tutti("export", "--plan", "plan.json", "--to", "msccl", "-o", "out.xml", *place)

    root = ET.parse(tmp_path / "out.xml").getroot()
    assert (root.get("ngpus"), root.get("inplace")) == ("6", str(len(place)))
    for gpu in root:
        awaited = {(s.get("depid"), s.get("deps")) for s in gpu.iter("step")} - {("-1", "-1")}
        flagged = {(tb.get("id"), s.get("s")) for tb in gpu for s in tb if s.get("hasdep") == "1"}
        assert awaited == flagged
    assert tutti.result("verify", *call, "--algo", "out.xml")["correct"]
    assert tutti.result("run", *call, "--algo", "out.xml", "--iters", 1)["wrong"] == 0


def test_msccl_names_what_it_loses(tutti, cluster):
    options = ("--algo", "parallel", "--split", 0.3, "--op", "allreduce,reduce", "--bytes", "1MiB")
    tutti("tune", "--cluster", cluster(), *options, "-o", "plan.json")
    export = ("export", "--plan", "plan.json", "--to", "msccl")
    notes = tutti(*export).stderr
    assert "the split 0.3 becomes 0.3125" in notes
    assert "no fences" in notes
    assert "left out" in notes
    assert "written for allreduce" in tutti.refuses(*export, "--op", "reduce")
    assert "it covers" in tutti.refuses(*export, "--bytes", "1GiB")


@pytest.mark.parametrize("op", ["allreduce", "reduce", "allgather"])
def test_hccl_settings_give_the_tuned_schedule(tutti, cluster, op):
    call = ("--cluster", cluster(), "--op", op, "--bytes", "64MiB")
    tuned = tutti.result("tune", *call, "--for", "hccl", "--loop", "5MB", "-o", "plan.json")
    done = tutti("export", "--plan", "plan.json", "--to", "hccl")
    settings = settings_of(done.stdout)

    assert done.stderr == ""
    assert settings["HCCL_ALGO"] == op + ":parallel{level0=mesh,level1=nhr}"
    split = settings["HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO"]
    buffer = settings["HCCL_BUFFSIZE"] + "MiB"
    again = tutti.result("sim", *call, "--algo", "parallel", "--split", split, "--buffer", buffer)
    assert again["loops"] > 10
    assert again["schedule_hash"] == tuned["schedule_hash"]


def test_hccl_names_what_it_cannot_do(tutti, cluster):
    options = ("tune", "--cluster", cluster(), "--bytes", "1KiB,64MiB", "-o", "plan.json")
    export = ("export", "--plan", "plan.json", "--to", "hccl")
    tutti(*options)
    assert "--for hccl" in tutti.refuses(*export)
    tutti(*options, "--for", "hccl")
    assert "will not run as tuned" in tutti(*export).stderr
    assert "so small a --loop" in tutti.refuses(*options, "--for", "hccl", "--loop", "64KiB")
    assert "cannot be told" in tutti.refuses(*options, "--for", "hccl", "--algo", "pipeline")


def test_the_nccl_table_covers_every_size_and_follows_the_plan(tutti):
    call = ("--cluster", "dgx-a100", "--nodes", 2, "--bytes", "4KiB,16MiB")
    tuned = tutti.results("tune", *call, "--for", "nccl", "-o", "plan.json")
    done = tutti("export", "--plan", "plan.json", "--to", "nccl-tuner")
    rows = list(csv.reader(line for line in done.stdout.splitlines() if line[0] != "#"))

    assert done.stderr == ""
    for op in ("broadcast", "reduce", "allgather", "reducescatter", "allreduce"):
        ranges = [(int(row[1]), int(row[2])) for row in rows if row[0] == op]
        assert [first for first, _ in ranges] == [0] + [last + 1 for _, last in ranges[:-1]]
        assert ranges[-1][1] == 2**63 - 1
    assert all(int(row[5]) >= 1 and row[6:] == ["2", "16"] for row in rows)
    for result, default in zip(tuned, tutti.results("sim", *call, "--algo", "vendor"), strict=True):
        size, forced = result["bytes"], result["parameters"]
        (row,) = (r for r in rows if r[0] == "allreduce" and int(r[1]) <= size <= int(r[2]))
        assert row[3] == ["tree", "ring"][forced["pattern"]]
        assert row[4] == ["ll", "ll128", "simple"][forced["protocol"]]
        assert result["time_us"] <= 1.02 * default["time_us"]


def test_the_nccl_table_names_what_it_drops(tutti):
    options = ("--cluster", "dgx-a100", "--nodes", 2, "--op", "allreduce,alltoall")
    tutti("tune", *options, "--bytes", "1MiB", "--algo", "mesh", "-o", "plan.json")
    notes = tutti("export", "--plan", "plan.json", "--to", "nccl-tuner").stderr
    assert "NCCL has no mesh" in notes
    assert "no say in this operator" in notes
    assert "nccl or rccl" in tutti.refuses("tune", "--cluster", "ascend-910b", "--for", "nccl")


@pytest.mark.parametrize("op", ["allreduce", "allgather"])
def test_our_libhccl_runs_the_tuned_schedule_from_the_settings_alone(tutti, cluster, op):
    pytest.importorskip("numpy")
    if b"libasan" in tutti.binary.read_bytes():
        pytest.skip("Python cannot load a sanitized library")
    path = cluster(2, 2)
    call = (
        "--cluster",
        path,
        "--op",
        op,
        "--bytes",
        "8MiB",
        "--algo",
        "parallel",
        "--loop",
        "1MiB",
    )
    tuned = tutti.result("tune", *call, "--split", 0.75, "--for", "hccl", "-o", "plan.json")
    env = settings_of(tutti("export", "--plan", "plan.json", "--to", "hccl").stdout)
    env |= {"TUTTI_CLUSTER": str(path), "TUTTI_LOG": "1", "PYTHONPATH": str(ROOT / "python")}
    env["TUTTI_LIBRARY_DIR"] = str(tutti.binary.parent / "lib")
    arguments = {"allreduce": "ones(1 << 21, 'f'), 'sum'", "allgather": "ones(1 << 19, 'f')"}[op]
    program = f"import hccl.collectives as c; from numpy import ones; c.all_{op[3:]}({arguments})"

    done = tutti("launch", "-n", 4, "--nodes", 2, "--", sys.executable, "-Bc", program, env=env)
    assert tuned["schedule_hash"] in done.stderr
