"""`tutti validate` on the double, whose delays decide who wins.

On two ranks a ring AllGather is one round, in which each sends half of the size. With the DELAYS
it takes 3 ms at 2 KiB, 6 ms at 8 KiB and 130 ms at 256 KiB, against the library's 50 ms, or 3 ms
where the tuner has forced its choice.
"""

import json

import pytest
from gpu_plans import entry, write_plan

DELAYS = "50 3 2 1"
KIB = 1024
QUICK = ("--repeats", 3, "--iters", 3)


def tuned(op, algo, *sizes, **fields):
    points = [{"bytes": size, "time_us": 10} for size in sizes]
    return entry("2:1", op, algo, tuned=points, **fields)


def forced(op, *sizes):
    return tuned(op, "vendor", *sizes, parameters={"protocol": 0}, general={"algo": "rhd"})


def double(tutti, folder="nccl", **env):
    library = tutti.binary.parent / "tests/gpu" / folder / "libnccl.so.2"
    return {"TUTTI_NCCL_LIBRARY": str(library), "DOUBLE_DELAYS": DELAYS} | env


def validate(tutti, *entries, status=0, **env):
    write_plan(tutti.folder / "plan.json", 1, 2, *entries)
    options = ("--plan", "plan.json", "-o", "won.json", *QUICK)
    return tutti.results("validate", *options, env=double(tutti, **env), status=status)


def written(tutti):
    return json.loads((tutti.folder / "won.json").read_text())["entries"]


def test_only_the_sizes_that_won_keep_their_schedule(tutti):
    ring = tuned("allgather", "ring", 2 * KIB, 8 * KIB, 256 * KIB, engine="rounds")
    rows = validate(tutti, tuned("allreduce", "vendor", KIB), ring)

    assert [(row["bytes"], row["kept"]) for row in rows] == [
        (2 * KIB, True),
        (8 * KIB, True),
        (256 * KIB, False),
    ]
    for row, least in zip(rows, (3e3, 6e3, 130e3), strict=True):
        assert row["time_us"] >= least and row["library_us"] >= 50e3
        assert row["speedup"] == pytest.approx(row["library_us"] / row["time_us"])
        assert row["predicted_speedup"] == pytest.approx(row["predicted_library_us"] / 10)

    untouched, won, lost = written(tutti)
    boundary = int((8 * KIB * 256 * KIB) ** 0.5)
    assert (untouched["algo"], "general" in untouched) == ("vendor", False)
    assert (won["algo"], won["min_bytes"], won["max_bytes"]) == ("ring", 0, boundary)
    assert (lost["algo"], lost["min_bytes"], lost["max_bytes"]) == ("vendor", boundary + 1, 2**30)
    assert lost["general"]["algo"] == "ring"
    call = ("--plan", "won.json", "--op", "allgather", "--bytes", 256 * KIB)
    assert tutti.result("sim", *call)["time_us"] == pytest.approx(lost["tuned"][0]["time_us"], 1e-3)
    assert tutti.result("sim", *call, "--for", "tutti")["algo"] == "ring"


def test_uneven_blocks_and_a_size_listed_twice(tutti):
    ring = tuned("allgatherv", "ring", KIB, KIB, most=2 * KIB, least=KIB)
    rows = validate(tutti, ring, DOUBLE_DELAYS="0 0 20 0")
    assert [row["kept"] for row in rows] == [False, False]
    assert [(e["algo"], e["min_bytes"]) for e in written(tutti)] == [("vendor", KIB)]


@pytest.mark.parametrize(("delays", "is_kept"), [(DELAYS, True), ("3 50 0 0", False)])
def test_a_forced_choice_is_timed_through_the_tuner(tutti, delays, is_kept):
    (row,) = validate(tutti, forced("allreduce", KIB), DOUBLE_DELAYS=delays, TUTTI_PLAN="plan.json")
    assert row["kept"] == is_kept
    assert row["library_us" if is_kept else "time_us"] >= 50e3
    (only,) = written(tutti)
    assert ("parameters" in only, only["general"]["algo"]) == (is_kept, "rhd")


@pytest.mark.parametrize("plugin", ["/nowhere/libnccl-tuner-tutti.so", "none"])
def test_without_the_tuner_a_forced_choice_is_not_checked(tutti, plugin):
    (row,) = validate(tutti, forced("allreduce", KIB), NCCL_TUNER_PLUGIN=plugin, DOUBLE_DELAYS="")
    assert (row["verdict"], row["time_us"], row["kept"]) == ("not checked", None, False)
    assert "parameters" not in written(tutti)[0]


def test_an_entry_without_tuned_sizes_is_not_kept(tutti):
    assert validate(tutti, entry("2:1", "allreduce", "ring")) == []
    assert [(e["algo"], e["general"]["algo"]) for e in written(tutti)] == [("vendor", "ring")]


def test_a_wrong_result_fails_and_writes_nothing(tutti):
    ring = tuned("allreduce", "ring", KIB)
    (row,) = validate(tutti, ring, status=1, folder="wrong", DOUBLE_DELAYS="")
    assert row["verdict"] == "wrong"
    assert not (tutti.folder / "won.json").exists()


def test_a_deterministic_plan_keeps_its_reductions(tutti, tmp_path):
    path = write_plan(tmp_path / "plan.json", 1, 2, tuned("allreduce", "mesh-oneshot", KIB))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"deterministic": True}))
    env = double(tutti, DOUBLE_DELAYS="0 0 10 0")
    tutti("validate", "--plan", path, "-o", "won.json", *QUICK, env=env)
    assert written(tutti)[0]["algo"] == "mesh-oneshot"


def test_the_output_may_not_be_the_plan(tutti, tmp_path):
    path = write_plan(tmp_path / "plan.json", 1, 2, tuned("allreduce", "ring", KIB))
    before = path.read_text()
    (tmp_path / "link.json").symlink_to(path)
    assert "--plan" in tutti.refuses("validate", "--plan", path, "-o", "link.json")
    assert path.read_text() == before


def test_a_plan_for_host_memory_is_refused(tutti, cluster):
    tutti("tune", "--cluster", cluster(1, 2), "--bytes", KIB, "-o", "plan.json")
    assert "--for nccl" in tutti.refuses("validate", "--plan", "plan.json")


def test_the_ranks_of_a_launcher_decide_together(tutti, tmp_path):
    ring = tuned("allgather", "ring", 2 * KIB, 256 * KIB)
    write_plan(tmp_path / "plan.json", 1, 2, forced("allreduce", KIB), ring)
    command = tutti.command("validate", "--plan", "plan.json", "-o", "won.json", *QUICK)
    table = tutti("launch", "-n", 2, "--", *command, env=double(tutti)).stdout
    assert table.count("verdict") == 1
    assert [(e["algo"], "parameters" in e) for e in written(tutti)] == [
        ("vendor", True),
        ("ring", False),
        ("vendor", False),
    ]


def test_what_tune_writes_can_be_validated(tutti):
    cluster = ("--cluster", "dgx-h100", "--nodes", 2, "--devices-per-node", 2)
    calls = ("--op", "broadcast,reducescatter", "--group", "4,2:2", "--bytes", "4KiB")
    notes = tutti("tune", *cluster, *calls, "--algo", "ring", "-o", "plan.json").stderr
    assert "tutti validate --plan 'plan.json'" in notes
    env = double(tutti, DOUBLE_DELAYS="")
    rows = tutti.results("validate", "--plan", "plan.json", *QUICK, env=env)
    assert [(row["ranks"], row["wrong"]) for row in rows] == [(4, 0), (4, 0), (2, 0), (2, 0)]
