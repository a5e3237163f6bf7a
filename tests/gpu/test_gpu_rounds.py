"""tutti's own algorithms on the double's GPUs."""

import json
import re
import subprocess

import pytest
from conftest import ROOT

SHAPES = [(2, 1), (1, 3), (5, 1), (2, 4)]
ONCE = ("--memory", "gpu", "--iters", 1, "--warmup", 0)


@pytest.fixture
def built(tutti):
    folder = tutti.binary.parent / "tests/gpu"
    tutti.env["TUTTI_NCCL_LIBRARY"] = str(folder / "nccl/libnccl.so.2")
    return folder


def output_of(tutti, *command):
    done = subprocess.run(
        list(map(str, command)),
        env=tutti.env,
        capture_output=True,
        text=True,
        timeout=500,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def identities(rows):
    assert all(row["schedule_hash"] and row.get("wrong", 0) == 0 for row in rows)
    return [(row["op"], row["bytes"], row["algo"], row["schedule_hash"]) for row in rows]


@pytest.fixture(params=SHAPES, ids=str)
def shape(request):
    if request.param != SHAPES[1]:
        request.getfixturevalue("unsanitized")
    return request.param


def test_every_algorithm_operator_and_type_gives_the_bits_of_the_host(tutti, built, shape):
    report = output_of(tutti, built / "gpu_bits", *shape, "threads", 12)
    _, calls, mixed, captured, in_parts = map(int, re.findall(r"\d+", report))
    own = [row for row in tutti.json("algos")["algorithms"] if row["name"] != "vendor"]
    assert calls == 12 * sum(len(row["operators"]) for row in own)
    assert min(mixed, captured, in_parts) > 5


def test_the_double_of_rccl_gives_them_too(tutti, built):
    tutti.env["TUTTI_NCCL_LIBRARY"] = str(built / "rccl/librccl.so.1")
    assert "give the host's bits" in output_of(tutti, built / "gpu_bits", 1, 3, "threads", 1)


@pytest.mark.usefixtures("built")
def test_run_prints_the_hash_of_sim_for_every_algorithm(tutti, cluster, shape):
    nodes, devices = shape
    links = {"bandwidth": "50 GB/s"}
    ubx = {"kind": "ubx", "island": nodes * devices, "switch": links} | links
    for row in tutti.json("algos")["algorithms"]:
        if row["name"] == "concurrent":
            where = ("--cluster", cluster(1, nodes * devices, intra=ubx, library="nccl"))
        else:
            where = ("--cluster", "dgx-h100", "--nodes", nodes, "--devices-per-node", devices)
        options = (
            *where,
            "--algo",
            row["name"],
            "--op",
            ",".join(row["operators"]),
            "--bytes",
            5000,
        )
        assert identities(tutti.results("run", *ONCE, *options)) == identities(
            tutti.results("sim", *options)
        )


@pytest.mark.usefixtures("built")
def test_the_default_is_the_library_and_transport_vendor_is_the_same(tutti):
    options = ("--iters", 1, "--warmup", 0, "--bytes", "4KiB", "--ranks", 3)
    first = tutti.result("run", "--memory", "gpu", *options)
    assert (first["algo"], first["ranks"], first.get("vendor_choice")) == ("vendor", 3, None)
    assert identities([first]) == identities(
        tutti.results("run", "--transport", "vendor", *options)
    )
    assert tutti.result("run", "--transport", "vendor", "--algo", "nhr", *options)["algo"] == "nhr"


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize("launched", [False, True])
def test_a_plan_runs_in_groups_as_sim_predicts_it(tutti, tmp_path, launched):
    cases = (
        "--op",
        "allreduce,allgather",
        "--bytes",
        "2KiB,256KiB",
        "--group",
        "2:2",
        "--group",
        4,
    )
    where = ("--cluster", "dgx-h100", "--nodes", 2, "--devices-per-node", 2)
    tutti("tune", *where, *cases, "--algo", "nhr", "--buffer", "64KiB", "-o", "plan.json")
    plan = json.loads((tmp_path / "plan.json").read_text())
    plan["entries"][0] = {
        key: value
        for key, value in plan["entries"][0].items()
        if key in ("op", "group", "min_bytes", "max_bytes")
    } | {"algo": "vendor"}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    options = ("--plan", "plan.json", *cases, "--dtype", "bf16", "--in-place", "--format", "json")
    launcher = ("launch", "-n", 4, "--nodes", 2, "--", tutti.binary) if launched else ()
    rows = json.loads(tutti(*launcher, "run", *ONCE, *options).stdout)["results"]
    assert {row["algo"] for row in rows} == {"vendor", "nhr"}
    assert identities(rows) == identities(json.loads(tutti("sim", *options).stdout)["results"])


@pytest.mark.usefixtures("built")
def test_a_non_blocking_communicator_is_awaited(tutti):
    options = ("--algo", "ring", "--ranks", 3, "--bytes", "64KiB", "--dtype", "int16")
    assert tutti.result("run", *ONCE, *options, env={"NCCL_COMM_BLOCKING": "0"})["wrong"] == 0


def test_wrong_results_under_a_launcher_are_printed_and_fail(tutti, built):
    env = {"TUTTI_NCCL_LIBRARY": str(built / "wrong/libnccl.so.2")}
    run = (tutti.binary, "run", *ONCE, "--bytes", "4KiB", "--format", "json")
    done = tutti("launch", "-n", 2, "--", *run, env=env, status=1)
    assert json.loads(done.stdout)["results"][0]["wrong"] == 2


@pytest.mark.usefixtures("built")
def test_ranks_with_different_options_get_an_error(tutti):
    script = '"$0" run --memory gpu --algo $([ $RANK = 0 ] && echo ring || echo vendor)'
    done = tutti("launch", "-n", 2, "--", "sh", "-c", script, tutti.binary, status=1)
    assert "the ranks disagree" in done.stderr


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--algo", "ring", "--engine", "fused"), "only rounds can be run"),
        (("--transport", "tcp"), "picks the transport"),
        (("--for", "tutti"), "made with nccl or rccl"),
        (("--cluster", "dgx-h100", "--nodes", 2), "16 ranks, and this machine has 8 GPUs"),
    ],
)
def test_what_cannot_run_on_these_gpus_is_refused(tutti, options, message):
    assert message in tutti.refuses("run", *ONCE, *options)


@pytest.mark.usefixtures("built")
def test_a_missing_compiler_matters_only_to_our_algorithms(tutti):
    env = {"TUTTI_GPU_COMPILER": "/nowhere/libnvrtc.so"}
    assert tutti.result("run", *ONCE, "--bytes", 64, env=env)["wrong"] == 0
    assert "need NVRTC" in tutti("run", *ONCE, "--algo", "ring", env=env, status=1).stderr


def test_the_script_for_a_gpu_passes_on_the_double_and_says_so(tutti):
    report = output_of(tutti, ROOT / "scripts/test-gpu.sh", "--double", tutti.binary.parent)
    assert "a round of 1 KiB" in report
    assert report.endswith("All passed, on the double.\n")
