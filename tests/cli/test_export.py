"""Plans as MSCCL programs."""

import json
import xml.etree.ElementTree as ET

import pytest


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
    export = ("export", "--plan", "plan.json", "--to", "msccl", "--executor", "microsoft")
    tutti(*export, "-o", "out.xml", *place)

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


LIMITS = {"any": (64, 64), "rccl": (64, 64), "azure": (64, 64), "microsoft": (128, 256)}


@pytest.mark.parametrize(
    ("algo", "nodes", "takers"),
    [
        ("mesh", 3, set(LIMITS)),  # 2 x 23 + 1 blocks
        ("mesh", 5, {"microsoft"}),  # 79
        ("mesh", 9, set()),  # 143, whose ids are past a signed byte
        ("ring", 3, set(LIMITS)),  # 2 x 23 steps
        ("ring", 5, {"microsoft"}),  # 78
        ("ring", 17, set()),  # 270
    ],
)
def test_a_program_fits_its_executor_or_is_refused(tutti, cluster, algo, nodes, takers):
    rings = ("--param", "rings=1") if algo == "ring" else ()
    call = ("--cluster", cluster(nodes, 8), "--bytes", "1MiB", "--algo", algo, *rings)
    tutti("tune", *call, "-o", "plan.json")
    for executor, (blocks, steps) in LIMITS.items():
        named = ("--executor", executor) if executor != "any" else ()
        export = ("export", "--plan", "plan.json", "--to", "msccl", *named)
        if executor not in takers:
            assert f"allows {blocks} of {steps}" in tutti.refuses(*export)
            continue
        root = ET.fromstring(tutti(*export).stdout)
        assert max(len(gpu) for gpu in root) <= blocks
        assert max(len(block) for block in root.iter("tb")) <= steps
        assert all(int(s.get("depid")) < 128 and int(s.get("cnt")) < 72 for s in root.iter("step"))


@pytest.mark.parametrize("sizes", ["1MiB", "4KiB,16MiB", "8MiB..32MiB"])
def test_inclusive_and_exclusive_bounds_take_the_same_calls(tutti, cluster, tmp_path, sizes):
    tutti("tune", "--cluster", cluster(), "--bytes", sizes, "-o", "plan.json")
    for entry in json.loads((tmp_path / "plan.json").read_text())["entries"]:
        least, most = entry["min_bytes"], entry["max_bytes"]
        text = tutti("export", "--plan", "plan.json", "--to", "msccl", "--bytes", most).stdout
        root = ET.fromstring(text)
        low, high, chunks = (int(root.get(k)) for k in ("minBytes", "maxBytes", "nchunksperloop"))
        for size in range(most // chunks * chunks - chunks, most + 2 * chunks, chunks):
            assert (low <= size < high) == (low <= size <= high) == (least <= size <= most)


def test_each_executor_gets_its_spelling(tutti, cluster):
    call = ("--cluster", cluster(3, 2), "--op", "reducescatter", "--algo", "parallel")
    tutti("tune", *call, "--split", 0.3, "--bytes", "1MiB", "-o", "plan.json")
    export = ("export", "--plan", "plan.json", "--to", "msccl")
    done = tutti(*export)
    assert 'coll="reducescatter"' in done.stdout
    assert "--executor microsoft" in done.stderr
    assert "a multiple of its 96 chunks" in done.stderr
    assert 'coll="reducescatter"' in tutti(*export, "--executor", "azure").stdout
    assert 'coll="reduce_scatter"' in tutti(*export, "--executor", "microsoft").stdout
