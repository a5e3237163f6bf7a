"""Plans as HCCL's variables."""

import re
import shlex
import sys

import pytest
from conftest import ROOT

NEWEST = ("--target-version", "9.2.0-beta.2", "--allow-slower")
OPERATORS = (
    "allreduce,reduce,broadcast,scatter,allgather,allgatherv,reducescatter,reducescatterv,"
    "alltoall,alltoallv,alltoallvc,sendrecv,barrier"
)
LEVEL_OPERATORS = "allreduce allgather reducescatter broadcast reduce scatter alltoall"
LEVEL_NAMES = "ring H-D_R NHR NHR_V1 NB AHC pipeline pairwise"

# What HCCL 9.2 registers, for AllReduce, ReduceScatter and AllGather.
THREE = ("allreduce", "reducescatter", "allgather")
AICPU = "sole{meshconcur} sole{nhr} parallel{mesh,nhr} sequence{meshconcur,nhr} "
AICPU += "sequence{meshconcur,nhr,nhr} "
CCU = "sole{mesh} sole{nhr} parallel{mesh,nhr} pipeline{mesh,nhr} sequence{mesh,mesh} "
CCU += "concur{mesh,nhrmultilink}"
NAMES = {
    "AICPU_TS": (
        AICPU + "sole{meshoneshot} sole{meshtwoshot} sole{meshchunktwoshot} "
        "concur{meshtwoshot,nhr} pipeline{mesh,nhr,mesh} strictordered{mesh}",
        AICPU + "sole{mesh} sole{meshchunk} concur{mesh,nhr} pipeline{mesh,nhr,mesh} "
        "strictordered{mesh}",
        AICPU + "sole{mesh} parallel{nhr,nhr} concur{mesh,nhr} pipeline{mesh,nhr,nhr}",
    ),
    "AIV": ("sole{meshoneshot} sole{meshtwoshot}", "sole{mesh}", "sole{mesh}"),
    "CCU_SCHED": (CCU, CCU, CCU),
}


def settings_of(text):
    return dict(shlex.split(line)[1].split("=", 1) for line in text.splitlines())


def export(tutti, *options):
    done = tutti("export", "--plan", "plan.json", "--to", "hccl", *options)
    return settings_of(done.stdout), done.stderr


def count_known_names(settings, takes_executors):
    value = settings.get("HCCL_ALGO")
    if value is None:
        assert "HCCL_USE_NEW_SELECTOR" not in settings
        return 0
    if not takes_executors:
        entries = [re.fullmatch(r"(\w+)=level0:NA;level1:(.+)", e) for e in value.split("/")]
        assert all(e[1] in LEVEL_OPERATORS.split() and e[2] in LEVEL_NAMES.split() for e in entries)
        return len(entries)
    assert settings["HCCL_USE_NEW_SELECTOR"] == "1"
    known = NAMES[settings.get("HCCL_OP_EXPANSION_MODE", "AICPU_TS")]
    for op, name in (entry.split(":") for entry in value.split(";")):
        assert name in known[THREE.index(op)].split()
    return value.count(":")


@pytest.mark.parametrize("preset", ["ascend-910b", "ascend-a3", "ascend-950"])
@pytest.mark.parametrize(
    "options",
    [
        ("--nodes", 2, "--for", "hccl"),
        ("--nodes", 1, "--for", "hccl"),
        ("--nodes", 2, "--for", "hccl", "--engine", "ccu"),
        ("--nodes", 1, "--for", "hccl", "--engine", "aiv"),
    ],
    ids=lambda options: " ".join(map(str, options)),
)
@pytest.mark.usefixtures("unsanitized")
def test_every_name_is_one_that_the_target_knows(tutti, preset, options):
    call = ("--cluster", preset, "--devices-per-node", 4, "--bytes", "4KiB,16MiB", *options)
    tutti("tune", *call, "--op", OPERATORS, "-o", "plan.json")
    is_950, n_names = preset == "ascend-950", 0
    count_known_names(export(tutti)[0], False)
    for op in OPERATORS.split(","):
        older = export(tutti, "--op", op, "--allow-slower")[0]
        count_known_names(older, False)
        assert is_950 or "HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO" not in older
        n_names += count_known_names(export(tutti, "--op", op, *NEWEST)[0], is_950)
    # Where HCCL's own choice wins, as it may on one node, nothing needs a name.
    if options == ("--nodes", 2, "--for", "hccl"):
        assert n_names > 0


@pytest.mark.parametrize(
    ("version", "is_new"),
    [("8.3.RC1", 0), ("8.2.RC1.alpha003", 0), ("9.2.0-beta.1", 0), ("9.2.0", 1), ("v10.0", 1)],
)
def test_the_version_decides_whether_an_executor_is_named(tutti, version, is_new):
    call = ("--cluster", "ascend-950", "--bytes", "1MiB", "--algo", "sequence")
    tutti("tune", *call, "--for", "hccl", "-o", "plan.json")
    settings, notes = export(tutti, "--target-version", version, "--allow-slower")
    if is_new:
        assert settings["HCCL_ALGO"] == "allreduce:sequence{meshconcur,nhr}"
    else:
        assert settings == {}
        assert "--target-version" in notes
    options = ("--plan", "plan.json", "--to", "hccl", "--target-version", "new")
    assert "no version" in tutti.refuses("export", *options)


def test_a_setting_that_would_slow_other_calls_is_left_out(tutti):
    def time(*options):
        return tutti.result("sim", "--cluster", "ascend-950", *options)["time_us"]

    call = ("--cluster", "ascend-950", "--bytes", "4KiB", "--algo", "nhr", "--for", "hccl")
    tutti("tune", *call, "-o", "plan.json")
    assert time("--bytes", "1GiB", "--algo", "nhr") > time("--bytes", "1GiB", "--algo", "vendor")
    settings, notes = export(tutti, "--target-version", "9.2.0")
    assert settings == {}
    assert "--allow-slower" in notes


def test_a_setting_that_slows_nothing_is_written(tutti):
    call = ("--cluster", "ascend-950", "--nodes", 1, "--bytes", "2GiB")
    tutti("tune", *call, "--buffer", "1GiB", "--for", "hccl", "-o", "plan.json")
    assert export(tutti)[0] == {"HCCL_BUFFSIZE": "1024"}


def test_our_libhccl_takes_every_name(tutti, cluster):
    pytest.importorskip("numpy")
    if b"libasan" in tutti.binary.read_bytes():
        pytest.skip("Python cannot load a sanitized library")
    entries = {
        f"{op}:{name}"
        for known in NAMES.values()
        for op, names in zip(THREE, known)
        for name in names.split()
    }
    env = {"HCCL_ALGO": ";".join(sorted(entries)) + ";allreduce:sequence{meshconcur,nhr}"}
    env |= {"TUTTI_CLUSTER": str(cluster(2, 2)), "TUTTI_LOG": "1"}
    env |= {
        "PYTHONPATH": str(ROOT / "python"),
        "TUTTI_LIBRARY_DIR": str(tutti.binary.parent / "lib"),
    }
    program = "import hccl.collectives as c, numpy; c.all_reduce(numpy.ones(64, 'f'), 'sum')"
    done = tutti("launch", "-n", 4, "--nodes", 2, "--", sys.executable, "-Bc", program, env=env)
    assert "source=HCCL_ALGO algo=sequence" in done.stderr


@pytest.mark.parametrize("op", ["allreduce", "reduce", "allgather"])
def test_hccl_settings_give_the_tuned_schedule(tutti, cluster, op):
    call = ("--cluster", cluster(), "--op", op, "--bytes", "64MiB")
    tuned = tutti.result("tune", *call, "--for", "hccl", "--loop", "5MB", "-o", "plan.json")
    settings, notes = export(tutti, *NEWEST)

    assert "will not run as tuned" not in notes
    # HCCL has no name for Reduce's algorithms, but takes this one by itself.
    assert settings.get("HCCL_ALGO") == (op + ":parallel{mesh,nhr}" if op in THREE else None)
    split = settings["HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO"]
    buffer = settings["HCCL_BUFFSIZE"] + "MiB"
    again = tutti.result("sim", *call, "--algo", "parallel", "--split", split, "--buffer", buffer)
    assert again["loops"] > 10
    assert again["schedule_hash"] == tuned["schedule_hash"]


def test_hccl_names_what_it_cannot_do(tutti, cluster):
    options = ("tune", "--cluster", cluster(), "--bytes", "1KiB,64MiB", "-o", "plan.json")
    tutti(*options)
    settings, notes = export(tutti, *NEWEST)
    assert "--for hccl" in notes
    assert "HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO" not in settings
    tutti(*options, "--for", "hccl")
    assert "will not run as tuned" in export(tutti, *NEWEST)[1]
    assert "leave it open (see --loop)" in tutti.refuses(
        *options, "--for", "hccl", "--loop", "64KiB"
    )
    assert "cannot be told" in tutti.refuses(*options, "--for", "hccl", "--algo", "pipeline")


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
    env = export(tutti, *NEWEST)[0]
    env |= {"TUTTI_CLUSTER": str(path), "TUTTI_LOG": "1", "PYTHONPATH": str(ROOT / "python")}
    env["TUTTI_LIBRARY_DIR"] = str(tutti.binary.parent / "lib")
    arguments = {"allreduce": "ones(1 << 21, 'f'), 'sum'", "allgather": "ones(1 << 19, 'f')"}[op]
    program = f"import hccl.collectives as c; from numpy import ones; c.all_{op[3:]}({arguments})"

    done = tutti("launch", "-n", 4, "--nodes", 2, "--", sys.executable, "-Bc", program, env=env)
    assert tuned["schedule_hash"] in done.stderr
