"""tutti record on scripts. These need a recent torch; scripts/validate/record.py goes further."""

import importlib.metadata
import re
import sys

import pytest
from conftest import ROOT


def torch_version():
    try:
        return tuple(map(int, re.findall(r"\d+", importlib.metadata.version("torch"))[:2]))
    except importlib.metadata.PackageNotFoundError:
        return ()


pytestmark = pytest.mark.skipif(torch_version() < (2, 10), reason="record needs torch 2.10")

START = """
import torch, torch.distributed as dist
dist.init_process_group("nccl")
rank = dist.get_rank()
"""


@pytest.fixture
def record(tutti, tmp_path):
    def run(script, *options, n_ranks=4, status=0):
        if isinstance(script, str):
            (tmp_path / "train.py").write_text(START + script)
        command = (sys.executable, "train.py" if isinstance(script, str) else script)
        words = ("record", "-n", n_ranks, "-o", "trace", *options, "--", *command)
        return tutti(*words, status=status, timeout=300)

    return run


@pytest.fixture
def replay(tutti, cluster):
    """A megabyte of AllReduce on two nodes takes a millisecond, and so do 10**9 operations."""

    def run(n_ranks):
        nic, device = (
            {"per_node": 1, "bandwidth": "1 GB/s"},
            {"flops": "1 TFLOP/s", "efficiency": 1},
        )
        path = cluster(n_ranks, 1, intra=None, nic=nic, device=device)
        return tutti.result("replay", "trace", "--cluster", path, "--algo", "ring")

    return run


def test_calls_overlap_until_they_are_waited_for(record, replay):
    script = """
small, weight = torch.ones(250_000).cuda(), torch.ones(1000, 1000, dtype=torch.half, device="cuda")
huge = torch.empty(100 << 30, dtype=torch.uint8, device="cuda")
work = dist.all_reduce(small, async_op=True)
weight @ weight
work.wait()
dist.all_reduce(small)
with torch.cuda.stream(side := torch.cuda.Stream()):
    dist.all_reduce(small)
weight @ weight
"""
    record(script, n_ranks=2)
    row = replay(2)
    assert row["compute_us"] == pytest.approx(4000)
    assert row["time_us"] == pytest.approx(2000 + 1000 + 2000)
    assert row["peak_memory_gb"] == pytest.approx((100 << 30) / 1e9 + 0.005, abs=1e-4)


def test_a_tutorials_script_leaves_earlier_files_alone(record, replay, tmp_path):
    for name in ("last.pt", "log.txt"):
        (tmp_path / name).write_text("of a real run")
    done = record(ROOT / "tests/python/scripts/conv_amp.py")
    assert re.search(r"conv_amp.py:\d+ branches on a value", done.stderr)
    assert replay(4)["steps"] == 2 * 64 // 4 // 8
    assert [(tmp_path / name).read_text() for name in ("last.pt", "log.txt")] == [
        "of a real run"
    ] * 2
    assert not (tmp_path / "new.pt").exists()


def test_ranks_that_differ_are_all_recorded(record, replay, tmp_path):
    script = """
group = dist.new_group([0, 1, 3])
optimizer = torch.optim.SGD([weight := torch.ones(99, 99, device="cuda", requires_grad=True)])
while True:
    (weight @ weight).sum().backward()
    if rank != 2:
        dist.all_reduce(weight.grad, group=group)
    optimizer.step()
"""
    assert "stopped the script after 5 steps" in record(script, "--steps", 5).stderr
    assert len(list((tmp_path / "trace").iterdir())) == 4
    assert [(call["count"], call["bytes"]) for call in replay(4)["calls"]] == [(5, 5 * 4 * 99**2)]


def test_refuses_shapes_that_depend_on_values(record, tmp_path):
    done = record("torch.randn(999, 999).cuda().relu().nonzero()", status=2)
    assert "train.py:5: the shape that aten.nonzero.default gives depends on" in done.stderr
    assert not (tmp_path / "trace").exists()
