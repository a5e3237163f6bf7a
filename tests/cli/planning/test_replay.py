"""tutti replay of Chakra traces and of SimAI and AICB workloads."""

import gzip
import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).resolve().parents[4] / "shared/data/formats"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"{SAMPLES} is absent")
METADATA, COMP, SEND, RECV, COLL = 1, 4, 5, 6, 7
MB = 1_000_000


@pytest.fixture
def replay(tutti, cluster):
    """On nodes of one device at 1 GB/s, so that a megabyte takes 1000 us."""

    def words(*args, nodes=2):
        path = cluster(nodes, 1, intra=None, nic={"per_node": 1, "bandwidth": "1 GB/s"})
        return ("replay", "--cluster", path, "--algo", "ring", *args)

    def run(*args, **options):
        return tutti.result(*words(*args, **options))

    run.refuses = lambda *args, **options: tutti.refuses(*words(*args, **options))
    return run


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number * 8 + 2) + varint(len(data)) + data


def node(number, kind, needs=(), us=0, inputs="", **attributes):
    message = field(1, number) + field(3, kind) + field(5, b"".join(map(varint, needs)))
    message += field(7, us) + field(8, field(1, inputs))
    for name, value in attributes.items():
        message += field(10, field(1, name) + field(9 if isinstance(value, int) else 29, value))
    return varint(len(message)) + message


def allreduce(number, needs=(), size=MB, **attributes):
    return node(number, COLL, needs, comm_type=0, comm_size=size, **attributes)


@pytest.fixture
def trace(tmp_path):
    def write(*ranks):
        for rank, nodes in enumerate(ranks):
            (tmp_path / f"t.{rank}.et").write_bytes(b"\x07\x0a\x050.0.4" + b"".join(nodes))
        return tmp_path / "t"

    return write


def volumes(row):
    return {(c["group"], c["op"]): (c["count"], c["bytes"]) for c in row["calls"]}


def test_a_collective_waits_for_the_slowest_rank_and_overlaps_compute(replay, trace):
    def rank(us):
        return [allreduce(1, [9]), node(2, COMP, [9], 400), node(9, COMP, us=us)]

    path = trace(rank(100), rank(300))
    row = replay(path)
    assert row["time_us"] == pytest.approx(1300)
    assert row["compute_us"] == pytest.approx(700)
    assert row["exposed_comm_us"] == pytest.approx(600)
    for other in [(path.parent,), (f"{path}.1.et",), (f"{path}.1.et", f"{path}.0.et")]:
        assert replay(*other)["time_us"] == row["time_us"]


def test_host_and_device_each_do_one_thing_at_a_time(replay, trace):
    nodes = [node(i, COMP, us=10) for i in (1, 2, 3)]
    nodes += [node(4, COMP, us=15, is_cpu_op=1), node(5, COLL, us=20, is_cpu_op=1)]
    assert replay(trace(nodes))["time_us"] == pytest.approx(35)


def test_sends_are_buffered_and_match_by_tag(replay, trace):
    def rank(peer):
        return [
            node(1, SEND, comm_dst=peer, comm_size=MB, comm_tag=1),
            node(2, SEND, [1], comm_dst=peer, comm_size=2 * MB, comm_tag=2),
            node(3, RECV, [2], comm_src=peer, comm_size=2 * MB, comm_tag=2),
            node(4, RECV, [3], comm_src=peer, comm_size=MB, comm_tag=1),
        ]

    assert replay(trace(rank(1), rank(0)))["time_us"] == pytest.approx(3000)


def test_groups_share_links(replay, trace):
    ranks = [[allreduce(1, pg_name="1"), allreduce(2, pg_name="2")]]
    ranks += [[allreduce(1, pg_name="1")], [allreduce(1, pg_name="2")]]
    assert replay(trace(*ranks), nodes=3)["time_us"] == pytest.approx(2000)


def with_attribute(message, name, value):
    """Adds an attribute, given as its encoded field, to a short node."""
    longer = message[1:] + field(10, field(1, name) + value)
    return varint(len(longer)) + longer


@pytest.mark.parametrize(
    "group",
    [
        lambda pair: field(7, pair + 1),
        lambda pair: field(13, pair),
        lambda pair: field(17, 2 * pair),
        lambda pair: varint(19 * 8 + 5) + pair.to_bytes(4, "little"),
        lambda pair: field(29, str(pair)),
        lambda pair: field(8, field(1, bytes([2 * pair, 2 * pair + 1]))),
    ],
)
def test_comm_group_names_the_group(replay, trace, group):
    """A pair moves a megabyte each way; four ranks would move one and a half."""
    ranks = [[with_attribute(allreduce(1), "comm_group", group(rank // 2))] for rank in range(4)]
    assert replay(trace(*ranks), nodes=4)["time_us"] == pytest.approx(1000)


def test_says_that_it_ignores_dimensions(replay, trace):
    nodes = [with_attribute(allreduce(1), "involved_dim", field(28, field(1, b"\1\0")))]
    assert "involved_dim" in json.dumps(replay(trace(nodes, nodes)))


def astra_json(rank):
    sum_up = {"Id": 0, "NodeType": COLL, "comm_type": 0, "comm_size": MB, "data_deps": [5]}
    before = {"Id": 5, "NodeType": COMP, "is_cpu_op": False, "runtime": 100 * rank, "data_deps": []}
    return json.dumps({"workload_graph": [sum_up, before]}, indent=1)


def jsonizer_json(rank):
    attributes = [
        {"name": "comm_type", "int64Val": "0"},
        {"name": "comm_size", "int64Val": str(MB)},
    ]
    messages = [
        {"version": "0.0.4"},
        {"type": "COMM_COLL_NODE", "dataDeps": ["5"], "attr": attributes},
        {"id": "5", "type": "COMP_NODE", "durationMicros": str(100 * rank)},
    ]
    return "".join(json.dumps(message, indent=2) for message in messages)


@pytest.mark.parametrize("form", [astra_json, jsonizer_json])
def test_reads_traces_in_json(replay, trace, tmp_path, form):
    for rank in range(2):
        (tmp_path / f"j.{rank}.json").write_text(form(rank), encoding="utf-8-sig")
    for path in ("j", "j.1.json", "."):
        assert replay(path)["time_us"] == pytest.approx(1100)
    trace([node(1, COMP, us=7)])
    assert replay(".")["time_us"] == pytest.approx(7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"workload_graph": [{"Id": 1, "NodeType": 4, "runtime": -1}]}', "place 1: its duration"),
        ('{"workload_graph": [{"Id": 1}]}', "NodeType"),
        ('{"workload_graph": [{"Id": 1', "not valid JSON"),
        ('{"workload_graph": []}', "no Chakra node"),
        ('{"schema": "1.0", "nodes": [{"id": 1, "ctrl_deps": 0}]}', "chakra_converter"),
    ],
)
def test_refuses_faulty_json_traces(replay, tmp_path, text, cause):
    (tmp_path / "trace.json").write_text(text)
    assert cause in replay.refuses("trace.json")


@pytest.mark.parametrize("fold", ["auto", "off"])
def test_one_file_stands_for_all_ranks_of_its_groups(replay, trace, fold):
    groups = [{"pg_name": "0", "ranks": [0, 1, 2, 3]}, {"pg_name": "7", "ranks": [0, 2]}]
    nodes = [node(1, METADATA, inputs=f"['{json.dumps(groups)}']"), allreduce(2, pg_name="7")]
    nodes.append(node(3, COLL, comm_type=2, comm_size=MB))
    row = replay(trace(nodes), "--fold", fold, nodes=8)
    assert volumes(row) == {("7", "allreduce"): (1, MB), ("all", "allgather"): (1, 4 * MB)}
    assert (row["ranks"], row["time_us"]) == (4, pytest.approx(1000 + 3000))


def test_reads_gzip_and_refuses_damage(replay, trace, tmp_path):
    plain = Path(f"{trace([allreduce(1)])}.0.et")
    data, packed = plain.read_bytes(), tmp_path / "packed.et.gz"
    packed.write_bytes(gzip.compress(data))
    assert replay(packed)["time_us"] == pytest.approx(1000)
    packed.write_bytes(gzip.compress(data)[:-12])
    assert "cut short" in replay.refuses(packed)
    for length in range(9, len(data), 5):
        plain.write_bytes(data[:length])
        assert "byte 8 is cut short" in replay.refuses(plain)


@pytest.mark.parametrize(
    ("ranks", "cause"),
    [
        ([[node(1, COMP, [2]), node(2, COMP, [1])]], "depends on itself"),
        ([[node(1, COMP), node(1, COMP)]], "two nodes have the id 1"),
        ([[node(1, COLL, comm_type=77)]], "node 1: comm_type"),
        ([[node(1, COLL, comm_type=0)]], "node 1: comm_size"),
        ([[node(1, COMP, num_ops=5)]], "device.flops"),
        ([[allreduce(1)], [allreduce(1, size=8)]], "disagree on call 1"),
        ([[allreduce(1)], []], "never joins"),
        ([[node(1, SEND, comm_dst=1, comm_size=8)], []], "never joins"),
        ([[node(1, SEND, comm_dst=2, comm_size=8)], []], "peer 2"),
        ([[], [], []], "--nodes 3"),
    ],
)
def test_refuses_faulty_traces(replay, trace, ranks, cause):
    assert cause in replay.refuses(trace(*ranks))


def test_refuses_a_missing_rank(replay, trace):
    path = trace([], [], [])
    Path(f"{path}.1.et").unlink()
    assert "rank 1 is missing" in replay.refuses(path)


SIMAI = """HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 ep: 2 all_gpus: 4
2
first\t-1\t100000 ALLREDUCE 1000000   5000000 NONE 0   300000 ALLGATHER_EP 2000000   0
second -1 100000 NONE 0   200000 NONE 0   300000 ALLREDUCE 4000000   0"""

AICB = """[rank0 ~ rank3]
comm_type,comm_group,comm_group_size,msg_size,stage,dst,src,additional
CommType.all_reduce,CommGroup.tp_group,2,1000000,forward,None,None,
CommType.computation,None,None,"((1, 2), (2, 3))",forward,None,None,
CommType.all_gather,CommGroup.all,None,4000000,step,None,None,
CommType.epoch_end,None,None,0,,None,None,
"""


@pytest.mark.parametrize("fold", ["auto", "off"])
def test_simai_hides_weight_gradients(replay, tmp_path, fold):
    (tmp_path / "w.txt").write_text(SIMAI)
    row = replay("w.txt", "--fold", fold, nodes=4)
    assert row["compute_us"] == pytest.approx(6000)
    assert row["time_us"] == pytest.approx(6000 + 1000 + 1000)
    assert volumes(row)["dp", "allreduce"] == (1, 4 * MB)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").upper(),
    ],
)
def test_aicb_runs_in_order(replay, tmp_path, resave):
    (tmp_path / "w.csv").write_bytes(resave(AICB).encode())
    assert replay("w.csv", nodes=4)["time_us"] == pytest.approx(1000 + 3000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("hello", "no workload"),
        (SIMAI.replace("ALLREDUCE 4", "ALLREDUC 4"), "line 4: unknown collective"),
        (SIMAI.replace("5000000", "-5"), "line 3: a time"),
        (SIMAI[:-4], "line 4: a row has 12 fields"),
        (SIMAI.replace("all_gpus: 4", "all_gpus: 6"), "do not divide 6 ranks"),
        (AICB.replace("1000000", "many"), "line 3: msg_size"),
        (AICB.replace("tp_group,2", "tp_group,3"), "does not divide 4 ranks"),
        (AICB.replace("all_gather", "gossip"), "line 5: unknown comm_type"),
    ],
)
def test_refuses_faulty_text(replay, tmp_path, text, cause):
    (tmp_path / "w").write_text(text)
    assert cause in replay.refuses("w", nodes=4)


def test_tunes_the_calls_of_a_workload(tutti, cluster, tmp_path):
    (tmp_path / "w.txt").write_text(SIMAI)
    path = cluster(2, 2)
    rows = tutti.results("tune", "--cluster", path, "--workload", "w.txt", "-o", "plan.json")
    assert {(row["group"], row["op"], row["bytes"]) for row in rows} == {
        ("2:1", "allreduce", MB),
        ("2:2", "allgather", 2 * MB),
        ("2:2", "allreduce", 4 * MB),
    }
    blocking = sum(row["time_us"] for row in rows if row["bytes"] < 4 * MB)
    row = tutti.result("replay", "w.txt", "--plan", "plan.json")
    assert row["exposed_comm_us"] == pytest.approx(blocking)


@needs_samples
@pytest.mark.parametrize(
    ("name", "op", "ranks", "size"),
    [
        ("all_reduce_4npus_1MB", "allreduce", 4, 1 << 20),
        ("all_reduce_8npus_1MB", "allreduce", 8, 1 << 20),
        ("all_gather_4npus_1MB", "allgather", 4, 4 << 20),
        ("all_to_all_4npus_1MB", "alltoall", 4, 1 << 20),
        ("reduce_scatter_4npus_1MB", "reducescatter", 4, 1 << 20),
    ],
)
def test_sample_microbenchmarks_take_what_sim_predicts(tutti, name, op, ranks, size):
    row = tutti.result("replay", "--cluster", "dgx-h100", SAMPLES / "chakra" / name)
    assert (row["ranks"], volumes(row)) == (ranks, {("all", op): (1, size)})
    alone = tutti.result(
        *("sim", "--cluster", "dgx-h100", "--nodes", 1, "--devices-per-node", ranks),
        *("--op", op, "--bytes", size),
    )
    assert row["time_us"] == pytest.approx(alone["time_us"])


@needs_samples
def test_sample_traces(replay):
    ring = replay(SAMPLES / "chakra/custom_ring_allreduce_8npus_1MB", nodes=8)
    assert (ring["sends"], ring["receives"], ring["computations"]) == (14, 14, 7)
    assert ring["compute_us"] == pytest.approx(49)
    assert ring["time_us"] == pytest.approx(49 + 14 * 131.072)

    step = replay(SAMPLES / "chakra/pytorch/chakra.0.et.gz")
    assert (step["computations"], step["host_computations"]) == (1209, 2434 + 14)
    assert (step["compute_us"], step["host_us"]) == pytest.approx((292828, 50941 + 1311))
    assert volumes(step) == {
        ("all", "broadcast"): (2, 212480 + 424),
        ("all", "allreduce"): (5, 8196000 + 31502336 + 26255360 + 26550272 + 9724160),
    }


@needs_samples
@pytest.mark.parametrize(
    ("pattern", "ranks", "nanoseconds", "calls"),
    [
        ("microAllReduce.txt", 8, 1112000 + 2 + 2, {("tp", "allreduce"): (2, 83886080)}),
        ("all_reduce.txt", 16, 0, {("dp", "allreduce"): (19, 2147479552)}),
        (
            "G13B*",
            16,
            74645010 + 73471011 + 60080012,
            {
                ("tp", "allreduce"): (89 + 82, 2026397712 + 4947312640),
                ("tp", "allgather"): (1, 3248619520),
                ("tp", "broadcast"): (1, 16384),
                ("dp", "reducescatter"): (1, 6497239040),
            },
        ),
        (
            "L7B-D1*",
            16,
            127472500 + 195190000 + 12,
            {("tp", "allgather"): (12, 3496004), ("dp", "reducescatter"): (1, 1889785610)},
        ),
        (
            "workload_analytical.txt",
            9216,
            2235901806 + 1914495229 + 392398442,
            {
                ("tp", "allreduce"): (31 + 1, 1208008720 + 50331648),
                ("tp", "allgather"): (600 + 576, 49828331520 + 48620371968),
                ("tp", "reducescatter"): (384 + 408, 48318382080 + 38654705664),
                ("tp", "alltoall"): (768, 2 * 9663676416),
                ("ep", "alltoall"): (768, 2 * 38654705664),
                ("dp", "allgather"): (1, 2807758848),
                ("dp", "reducescatter"): (1, 5615517696),
                ("edp", "allgather"): (1, 19327352832),
                ("edp", "reducescatter"): (1, 38654705664),
                ("pp", "sendrecv"): (2 * 24 * 8, 2 * 24 * 8 * 50331648),
            },
        ),
    ],
)
def test_sample_workloads(tutti, pattern, ranks, nanoseconds, calls):
    (path,) = (SAMPLES / "simai").glob(pattern)
    row = tutti.result("replay", "--cluster", "dgx-h100", "--nodes", max(ranks // 8, 2), path)
    assert (row["ranks"], volumes(row)) == (ranks, calls)
    assert row["compute_us"] == pytest.approx(nanoseconds / 1000)


@needs_samples
def test_sample_csv_and_the_file_that_overstates_its_rows(tutti):
    (path,) = (SAMPLES / "simai").glob("*.csv")
    row = tutti.result("replay", "--cluster", "dgx-h100", path)
    assert row["ranks"] == 128
    assert {(c["ranks"], c["op"]): c["count"] for c in row["calls"]} == {
        (2, "allreduce"): 135,
        (2, "broadcast"): 3,
        (64, "allreduce"): 5,
        (64, "allgather"): 3,
        (64, "reducescatter"): 1,
    }
    (path,) = (SAMPLES / "simai").glob("L65B*")
    done = tutti("replay", "--cluster", "dgx-h100", "--format", "json", path)
    assert "declares 839 rows but holds 33" in done.stderr
    assert json.loads(done.stdout)["results"][0]["compute_us"] == pytest.approx(107642.024)


@pytest.mark.parametrize(
    "row",
    [
        "layer -1 0 NONE 0 0 NONE 0 0 ALLREDUCE 1000000 0".replace(" ", "\u00a0"),
        "\x1b[32mlayer -1 0 NONE 0 0 NONE 0 0 ALLREDUCE 1000000 0\x1b[0m",
    ],
)
def test_reads_simai_rows_that_were_pasted(replay, tmp_path, row):
    (tmp_path / "w.txt").write_text(f"MICRO\n1\n{row}\n", encoding="utf-8")
    assert replay("w.txt")["time_us"] == pytest.approx(1000)
    (tmp_path / "w.txt").write_text(f"MICRO\n1\n{row} 7\n", encoding="utf-8")
    assert "line 3" in replay.refuses("w.txt")
