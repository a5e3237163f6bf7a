"""tutti record as far as it needs no torch, and the replay of small traces in its format."""

import json
import sys
from pathlib import Path

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "python"))
from tutti_record import _chakra, _roles  # noqa: E402
from tutti_record._trace import (  # noqa: E402
    COLLECTIVE,
    COMPUTATION,
    METADATA,
    RECEIVE,
    SEND,
    Node,
    Trace,
)

MB = 1_000_000


def traffic(us, *needs):
    """At the 1 TB/s of the cluster below."""
    return Node(COMPUTATION, "aten::add", needs, {"tensor_size": us * MB})


def all_reduce(size, *needs, group="0"):
    return Node(
        COLLECTIVE, "all_reduce", needs, {"comm_type": 0, "comm_size": size, "pg_name": group}
    )


def message(kind, source, target, *needs):
    ends = {"comm_src": source, "comm_dst": target, "comm_size": MB}
    return Node(kind, "send" if kind == SEND else "recv", needs, ends)


def mark(number, *needs):
    return Node(METADATA, "step", needs, {"tutti_step": number})


@pytest.fixture
def write(tmp_path):
    def traces(n_ranks, roles, groups=None, **facts):
        stride = _roles.spacing(sorted(roles), n_ranks)
        layout = {"tutti_roles": len(roles), "tutti_role_stride": stride}
        (tmp_path / "t").mkdir(exist_ok=True)
        for rank, nodes in roles.items():
            trace = Trace(nodes, {"0": tuple(range(n_ranks))} | (groups or {}), **facts)
            (tmp_path / f"t/trace.{rank}.et").write_bytes(b"".join(_chakra.encode(trace, layout)))
        return "t"

    return traces


@pytest.fixture
def options(cluster):
    """Nodes of one device at 1 GB/s, so that a megabyte takes 1000 us."""

    def words(nodes, **kernels):
        device = {"flops": "1 TFLOP/s", "efficiency": 1, "memory": "10 GB", "kernels": kernels}
        device["memory_bandwidth"] = "1 TB/s"
        nic = {"per_node": 1, "bandwidth": "1 GB/s"}
        return (
            "--cluster",
            cluster(nodes, 1, intra=None, nic=nic, device=device),
            "--algo",
            "ring",
        )

    return words


@pytest.mark.parametrize(
    ("attributes", "us"),
    [
        ({"tutti_product": (3, 1000, 1000, 1000, 16)}, 6000),
        ({"tutti_product": (3, 1000, 1000, 1000, 19)}, 2 * 6000),
        ({"tutti_product": (3, 1000, 1000, 1000, 32)}, 16 * 6000),
        ({"tutti_product": (3, 0, 1000, 1000, 16), "tensor_size": MB}, 1),
        # A score takes 2 * (100 + 150) operations, and the backward pass 2.5 times as many.
        ({"tutti_attention": (8, 1000, 2000, 100, 150, 0, 0, 16)}, 8000),
        ({"tutti_attention": (8, 2000, 2000, 100, 150, 1, 1, 16)}, 2.5 * 8000),
    ],
)
def test_operators_take_what_the_kernel_model_says(tutti, options, write, attributes, us):
    path = write(1, {0: [Node(COMPUTATION, "kernel", (), attributes)]})
    attention = {"efficiency": 1, "backward": 2.5}
    row = tutti.result("replay", path, *options(1, burst_efficiency=1, attention=attention))
    assert row["time_us"] == pytest.approx(us)


def test_the_host_runs_ahead_until_it_reads_a_value(tutti, options, write):
    read = Node(COMPUTATION, "synchronize", (2,), {"is_cpu_op": 1})
    path = write(1, {0: [traffic(100), traffic(100, 1), read, traffic(1, 2), traffic(1, 4)]})
    row = tutti.result("replay", path, *options(1, issue="10 us"))
    assert row["time_us"] == pytest.approx(10 + 100 + 100 + 10 + 10 + 1)


def test_a_typical_step_with_its_memory_and_timeline(tutti, options, write, tmp_path):
    nodes = [mark(0)]
    for number, us in enumerate((5000, 300, 9000, 400), 1):  # each beside a call of 1000 us
        at = len(nodes)
        nodes += [all_reduce(MB, at), traffic(us, at), mark(number, at + 1, at + 2)]
    nodes += [traffic(200, len(nodes)), all_reduce(MB, len(nodes) + 1), mark(5, len(nodes) + 2)]
    path = write(2, {0: nodes}, peak_memory=11 * 10**9, was_compiled=True)
    row = tutti.result("replay", path, *options(2), "--trace", "timeline.json")

    assert (row["steps"], row["peak_memory_gb"], row["fits"]) == (5, 11, False)
    assert row["step_time_s"] == pytest.approx(1000e-6)
    assert row["step_compute_s"] + row["step_exposed_comm_s"] == pytest.approx(1000e-6)
    assert row["step_compute_s"] in (pytest.approx(300e-6), pytest.approx(400e-6))
    assert "torch.compile" in " ".join(row["approximations"])
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    steps = [round(event["dur"]) for event in events if event.get("cat") == "step"]
    assert steps == [5000, 1000, 9000, 1000, 1200]
    assert [event["name"] for event in events if event.get("cat") == "local"] == ["aten::add"] * 5
    assert sum(event.get("cat") == "call" for event in events) == 5
    assert "peak memory (GB)" in tutti("replay", path, *options(2)).stdout


@pytest.mark.parametrize("fold", ["auto", "off"])
@pytest.mark.parametrize("second", [1, 2])
def test_roles_send_to_each_other_and_meet_in_collectives(tutti, options, write, second, fold):
    """The stages are the inner or the outer dimension of four ranks."""
    first_stage = [traffic(500), message(SEND, 0, second, 1), all_reduce(MB, 2, group="stages")]
    last_stage = [message(RECEIVE, 0, second), traffic(700, 1), all_reduce(MB, 2, group="stages")]
    first_stage.append(traffic(50, 3))
    path = write(4, {0: first_stage, second: last_stage}, {"stages": (0, second)})
    row = tutti.result("replay", path, *options(4), "--fold", fold)
    assert row["ranks"] == 4
    assert row["time_us"] == pytest.approx(500 + 1000 + 700 + 1000 + 50)


def test_tunes_the_calls_of_roles(tutti, options, write, tmp_path):
    calls = [all_reduce(MB, group="stages"), all_reduce(2 * MB)]
    path = write(4, {0: calls, 2: calls}, {"stages": (0, 2)})
    rows = tutti.results("tune", "--workload", path, *options(4), "-o", "plan.json")
    assert sorted((row["ranks"], row["bytes"]) for row in rows) == [(2, MB), (4, 2 * MB)]


def test_refuses_faulty_recordings(tutti, options, write, tmp_path):
    def cause(*args):
        return tutti.refuses("replay", write(*args), *options(4))

    short = Node(COMPUTATION, "aten::mm", (), {"tutti_product": (1, 2)})
    assert "node 1: tutti_product: expected 5 whole" in cause(4, {0: [short]})
    assert "its peer 1 has no file" in cause(4, {0: [message(SEND, 0, 1)], 2: []})
    assert "1 other rank never joins" in cause(4, {0: [all_reduce(MB)], 2: []})
    assert "trace.2.et: this is no file of the recording" in cause(4, {0: []})
    write(4, {0: [], 2: []})
    (tmp_path / "t/trace.2.et").unlink()
    assert "rank 2 is missing" in tutti.refuses("replay", "t", *options(4))


def test_when_roles_can_stand_for_all_ranks():
    def objection(ranks, n_ranks=8, groups=None):
        groups = {"0": tuple(range(n_ranks))} | (groups or {})
        traces = {rank: Trace(nodes, groups) for rank, nodes in ranks.items()}
        return _roles.objection(traces, n_ranks)

    def pair(first, second):
        return {first: [message(SEND, first, second)], second: [message(RECEIVE, first, second)]}

    assert objection(pair(0, 4) | pair(3, 7)) is None
    assert objection(pair(0, 1) | pair(6, 7)) is None
    assert "not evenly spaced" in objection(pair(0, 3))
    assert "rank +4 from it on rank 0, but recv" in objection(pair(0, 4) | pair(7, 3))
    assert "8 bytes" in objection({0: [all_reduce(4)], 7: [all_reduce(8)]})
    assert "but missing on rank 7" in objection({0: [all_reduce(4)], 7: []})
    assert "[0, 1, 5]" in objection({0: [all_reduce(4, group="1")]}, groups={"1": (0, 1, 5)})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o t -- python train.py", "give the number of ranks"),
        ("-n 2 -- python train.py", "a folder and a script"),
        ("-n 0 -o t -- python train.py", "-n"),
        ("-n 2 -o t --steps 0 -- python train.py", "--steps"),
        ("-n 2 -o t -- torchrun train.py", "in place of torchrun"),
        ("-n 2 -o t -- python -m torch.distributed.run train.py", "starts the ranks by itself"),
        ("-n 2 -o t -- python -u", "no script given"),
        ("-n 2 -o t -- python -c pass", "in a file"),
        ("-n 2 -o t -- python absent.py", "cannot read absent.py"),
        ("-n 2 -o train.py/t -- python train.py", "train.py is a file"),
        ("-n 2 -o t -- ./python9 train.py", "cannot run ./python9"),
    ],
)
def test_refuses_faulty_commands(tutti, tmp_path, words, cause):
    (tmp_path / "train.py").touch()
    assert cause in tutti.refuses("record", *words.split())


def test_runs_the_recorder_in_the_scripts_python(tutti, tmp_path):
    (tmp_path / "train.py").touch()
    (tmp_path / "torch.py").write_text("import sys; print(sys.argv[1:]); __version__ = '2.4.1+cpu'")
    python = (Path(sys.executable).resolve(), "-B", "-W", "ignore")
    words = ("record", "-n", 16, "--steps", 5, "-o", "t", "--", *python, "train.py", "-n", "1")
    done = tutti(*words, env={"PYTHONPATH": "."}, status=2)
    assert done.stdout == "['16', '8', '5', '0', 't', 'train.py', '-n', '1']\n"
    assert "needs torch 2.10 or later" in done.stderr and "has 2.4.1" in done.stderr
