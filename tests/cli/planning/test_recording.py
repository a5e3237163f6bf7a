"""TUTTI_RECORD in libhccl, and the replay of what it writes."""

import json

import pytest

MIB = 1 << 20


@pytest.fixture
def record(tutti):
    def run(folder, ranks=4, **options):
        program = tutti.binary.parent / "tests/example_training"
        return tutti("launch", "-n", ranks, "--", program, env={"TUTTI_RECORD": folder}, **options)

    return run


@pytest.fixture
def at_rate(cluster):
    def words(rate, nodes=4):
        path = cluster(nodes, 1, intra=None, nic={"per_node": 1, "bandwidth": f"{rate} MB/s"})
        return ("replay", "calls", "--cluster", path, "--algo", "mesh")

    return words


def write(folder, *ranks):
    (folder / "calls").mkdir()
    for rank, calls in enumerate(ranks):
        header = {"format": "tutti-recording", "version": 1, "rank": rank, "ranks": len(ranks)}
        usual = {"group": "a", "rank": rank, "ranks": 2, "op": "allreduce", "count": 250_000}
        lines = [{k: v for k, v in (usual | call).items() if v is not None} for call in calls]
        (folder / f"calls/calls.{rank}.jsonl").write_text(
            "\n".join(map(json.dumps, [header, *lines]))
        )


def during(start, end, **fields):
    return {"start_ns": start * 1000, "end_ns": end * 1000} | fields


def test_a_recorded_program_replays_at_another_bandwidth(tutti, record, at_rate):
    record("calls", ranks=6)
    record("calls")
    slow, fast = (tutti.result(*at_rate(rate)) for rate in (0.1, 0.2))
    assert (slow["ranks"], slow["collectives"], slow["sends"]) == (4, 9, 3)
    assert sorted((c["op"], c["ranks"], c["count"], c["bytes"]) for c in slow["calls"]) == [
        ("allgather", 2, 3, 12 * MIB),
        ("allgather", 2, 3, 12 * MIB),
        ("allreduce", 4, 3, 12 * MIB),
        ("alltoallv", 4, 3, 3 * 10 * 1024),
        ("sendrecv", 4, 3, 3 * MIB),
    ]
    assert slow["compute_us"] == fast["compute_us"] >= 3 * 5000
    # What the busiest rank takes in, a step: half a gather, tokens, a handover, 3/2 of the sum.
    step = 2 * MIB + 3 * 4096 + MIB + 6 * MIB
    assert slow["exposed_comm_us"] == pytest.approx(3 * step / 0.1, rel=0.01)
    assert fast["exposed_comm_us"] == pytest.approx(3 * step / 0.2, rel=0.01)

    rows = tutti.results("tune", "--cluster", "dgx-h100", "--workload", "calls", "-o", "plan.json")
    assert ("allgather", "2:1", 4 * MIB) in [(r["op"], r["group"], r["bytes"]) for r in rows]


def test_a_folder_that_cannot_be_made_fails_the_start(tutti, record):
    (tutti.folder / "file").touch()
    done = record("file/calls", ranks=2, status=None)
    assert done.returncode != 0 and "TUTTI_RECORD: cannot make the folder" in done.stderr


def test_gaps_stay_and_calls_are_timed_anew(tutti, at_rate):
    calls = [during(50, 60), during(360, 9000)]
    write(tutti.folder, calls, calls)
    assert tutti.result(*at_rate(1000, 2))["time_us"] == pytest.approx(1000 + 300 + 1000)


def test_calls_that_overlapped_overlap_again(tutti, at_rate):
    def rank(out, back):
        block = [{"peer": int(out == "sends"), "count": 250_000}]
        message = {"op": "sendrecv", "count": None}
        return [
            during(0, 90, **message, **{out: block}),
            during(10, 80, **message, **{back: block}),
        ]

    write(tutti.folder, rank("sends", "recvs"), rank("recvs", "sends"))
    assert tutti.result(*at_rate(1000, 2))["time_us"] == pytest.approx(10 + 1000)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"op": "gossip"}, "calls.1.jsonl: line 2: op"),
        ({"rank": 0}, "rank 0 has this place"),
        ({"ranks": 1}, "ranks"),
        ({"end_ns": 0}, "end_ns"),
        ({"count": 1}, "disagree on call 1"),
        ({"group": "b"}, "never joins"),
        ({"op": "alltoallv", "count": None}, "needs 2 sends and 2 recvs"),
    ],
)
def test_refuses_a_faulty_recording(tutti, at_rate, fault, cause):
    write(tutti.folder, [during(1, 2)], [during(1, 2) | fault])
    assert cause in tutti.refuses(*at_rate(1, 2))


def test_refuses_a_later_version_and_a_missing_rank(tutti, at_rate):
    write(tutti.folder, [], [])
    last = tutti.folder / "calls/calls.1.jsonl"
    last.write_text(last.read_text().replace('"version": 1', '"version": 2'))
    assert "version" in tutti.refuses(*at_rate(1, 2))
    last.unlink()
    assert "rank 1 is missing" in tutti.refuses(*at_rate(1, 2))


@pytest.mark.parametrize("name", ["calls", "calls/calls", "calls/calls.0.jsonl"])
def test_a_resumed_sweep_sees_a_new_recording(tutti, at_rate, name):
    write(tutti.folder, *[[during(0, 1), during(301, 302)]] * 2)
    words = ("sweep", "replay", name, *at_rate(1000, 2)[2:], "-o", "out.json")
    tutti(*words, "--part", "1/2")
    second = tutti.folder / "calls/calls.1.jsonl"
    second.write_text(second.read_text().replace("301000", "701000").replace("302000", "702000"))
    tutti(*words)
    (row,) = json.loads((tutti.folder / "out.json").read_text())["results"]
    assert row["time_us"] == pytest.approx(1000 + 700 + 1000)


@pytest.mark.parametrize(
    ("n_lines", "n_letters", "n_whole"), [(4, 1, 3), (4, -1, 3), (3, 30, 2), (2, 0, 1), (1, 9, 0)]
)
def test_a_killed_ranks_recording_replays_up_to_its_end(
    tutti, at_rate, n_lines, n_letters, n_whole
):
    def rank(way, peer):
        message = {"op": "sendrecv", "count": None, way: [{"peer": peer, "count": 250_000}]}
        return [during(0, 1), during(1, 2, **message), during(2, 3), during(3, 4)]

    write(tutti.folder, rank("sends", 1), rank("recvs", 0))
    killed = tutti.folder / "calls/calls.1.jsonl"
    lines = killed.read_text().splitlines(keepends=True)
    killed.write_text("".join(lines[:n_lines]) + lines[n_lines][:n_letters])
    done = tutti(*at_rate(1000, 2), "--format", "json")
    assert json.loads(done.stdout)["results"][0]["time_us"] == pytest.approx(1000 * n_whole)
    assert f"for lack of a peer's: {4 - n_whole}" in done.stderr


def test_half_a_line_before_the_end_is_refused(tutti, at_rate):
    write(tutti.folder, *[[during(0, 1), during(1, 2)]] * 2)
    path = tutti.folder / "calls/calls.1.jsonl"
    path.write_text(path.read_text().replace("1000}\n", "10\n"))
    assert "calls.1.jsonl: line 2" in tutti.refuses(*at_rate(1, 2))
