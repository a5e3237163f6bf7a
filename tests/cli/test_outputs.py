"""No command writes over its inputs, or two things to one file."""

import json
import subprocess

import pytest

MEASURED = "op,nodes,devices_per_node,bytes,time_us\nallreduce,2,4,1024,20\n"
SIM = "sim --cluster c.json --bytes 1KiB"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def files(tutti, cluster, tmp_path):
    cluster().rename(tmp_path / "c.json")
    tutti("tune", "--cluster", "c.json", "--bytes", "1KiB", "--algo", "ring", "-o", "p.json")
    plan = json.loads((tmp_path / "p.json").read_text())
    plan["entries"][0]["algo"] = "a.xml"
    (tmp_path / "q.json").write_text(json.dumps(plan))
    (tmp_path / "calls").mkdir()
    for name in ("a.xml", "n.txt", "config.json", "calls/calls.0.jsonl", "calls/calls.1.jsonl"):
        (tmp_path / name).write_text("precious")
    (tmp_path / "m.csv").write_text(MEASURED)
    (tmp_path / "link").symlink_to("c.json")
    (tmp_path / "hard").hardlink_to(tmp_path / "c.json")
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "ahead").symlink_to("new")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        f"{SIM} --trace c.json",
        f"{SIM} --report link",
        f"{SIM} --report hard",
        f"{SIM} --report calls/../here/c.json",
        f"{SIM} --algo a.xml --trace a.xml",
        f"{SIM} --counts n.txt --report n.txt",
        f"{SIM} --measured m.csv --report m.csv",
        "sim --plan p.json --report p.json",
        "sim --plan q.json --trace a.xml",
        "tune --cluster link -o c.json",
        "tune --plan p.json --report p.json",
        "tune --plan q.json -o a.xml",
        "tune --cluster c.json --workload calls -o calls/calls.1.jsonl",
        "tune --cluster c.json --workload calls/calls.0.jsonl -o calls/calls.1.jsonl",
        "export --plan p.json --to hccl -o ./p.json",
        "calibrate --cluster c.json -o c.json m.csv",
        "calibrate --cluster c.json -o m.csv m.csv",
        "capacity --cluster c.json --model config.json --report config.json",
        "topo c.json --nodes 4 -o c.json",
        "topo import n.txt -o n.txt",
        "sweep --cluster dgx-h100,c.json -o c.json",
        "sweep --cluster c.json --algo ring,a.xml --report a.xml",
        "sweep replay --cluster c.json calls/calls -o calls/calls.0.jsonl",
    ],
)
def test_an_input_is_not_overwritten(tutti, files, command):
    before = contents(files)
    assert "would overwrite an input" in tutti.refuses(*command.split())
    assert contents(files) == before


@pytest.mark.parametrize(
    "command",
    [
        f"{SIM} --trace new --report here/new",
        f"{SIM} --trace ahead --report new",
        "tune --cluster c.json -o m.csv --report m.csv",
        "sweep --cluster c.json -o new --report ./new",
    ],
)
def test_outputs_do_not_share_a_file(tutti, files, command):
    before = contents(files)
    assert "would both write" in tutti.refuses(*command.split())
    assert contents(files) == before


def test_what_loses_nothing_is_allowed(tutti, files):
    tutti(*SIM.split(), "--trace", "/dev/null", "--report", "/dev/null")
    for _ in range(2):
        tutti("topo", "--cluster", "dgx-h100", "-o", "dgx-h100")
        tutti(*SIM.split(), "--algo", "ring", "--trace", "ring")
    tutti("tune", "--plan", "p.json", "--op", "reduce", "--bytes", "1KiB", "-o", "./p.json")
    assert len(json.loads((files / "p.json").read_text())["entries"]) == 2


def test_searches_that_extend_one_plan_at_once_are_all_kept(tutti, files):
    ops = ["reduce", "broadcast", "allgather", "reducescatter"]
    commands = [tutti.command("tune", "--plan", "p.json", "--op", op) for op in ops]
    searches = [subprocess.Popen(command, cwd=files, env=tutti.env) for command in commands]
    assert [search.wait(timeout=100) for search in searches] == [0] * len(ops)
    entries = json.loads((files / "p.json").read_text())["entries"]
    assert {entry["op"] for entry in entries} == {"allreduce", *ops}
