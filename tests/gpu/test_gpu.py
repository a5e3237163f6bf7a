"""NCCL and RCCL loaded at run time: the real library where there is one, and a test double."""

import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

OPERATORS = (
    "allreduce,reduce,broadcast,scatter,allgather,allgatherv,reducescatter,reducescatterv,"
    "alltoall,alltoallv,alltoallvc,sendrecv,barrier"
)
NO_LIBRARY, UNSUPPORTED, DEVICE_ERROR = 1, 2, 3


@pytest.fixture
def built(tutti):
    return tutti.binary.parent / "tests/gpu"


def only(built, folder):
    """The loader finds this double by its usual name. A broken libnccl hides the machine's own."""
    return {"LD_LIBRARY_PATH": str(built / folder), "CUDA_HOME": str(built)}


def client(built, mode, env):
    done = subprocess.run(
        [built / "gpu_client", mode],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.fixture(params=["nccl", "rccl"])
def double(request, built, tmp_path):
    env = only(built, request.param)
    if request.param == "rccl":
        for name in ("libnccl.so.2", "libnccl.so"):
            (tmp_path / name).write_text("not a library")
        env["LD_LIBRARY_PATH"] += f":{tmp_path}"
    return request.param, env


def test_eight_threads_get_right_results(built, double):
    name, env = double
    library, probes = client(built, "threads", env)
    assert Path(library).parent == built / name
    assert probes == "1 1 1"


def test_the_packages_of_the_python_on_the_path_are_searched(tutti, built, tmp_path):
    python = tmp_path / "env[1]/bin/python3"
    library = tmp_path / "env[1]/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2"
    for path, target in ((python, sys.executable), (library, built / "nccl/libnccl.so.2")):
        path.parent.mkdir(parents=True)
        path.symlink_to(target)
    (tmp_path / "libnccl.so.2").write_text("not a library")
    env = only(built, tmp_path) | {"PATH": str(python.parent)}
    assert str(library) in tutti("doctor", "--format", "csv", env=env).stdout


def test_calls_that_return_in_progress_are_awaited(built):
    assert client(built, "threads", only(built, "nccl") | {"DOUBLE_POLLS": "3"})[1] == "1 1 1"


def test_a_start_that_stays_in_progress_times_out(built):
    status = client(built, "impatient", only(built, "nccl") | {"DOUBLE_POLLS": "2000000000"})[2]
    assert "ncclCommInitAll is still in progress after" in status


def test_run_times_and_checks_every_operator(tutti, double):
    options = ("run", "--transport", "vendor", "--iters", 2, "--warmup", 0, "--root", 2)
    rows = tutti.results(*options, "--op", OPERATORS, "--bytes", "0,4KiB", env=double[1])
    assert len(rows) == 25
    assert all((row["wrong"], row["ranks"], row["algo"]) == (0, 8, "vendor") for row in rows)


@pytest.mark.parametrize(
    ("dtype", "redop"),
    [
        ("fp16", "sum"),
        ("bf16", "max"),
        ("fp64", "avg"),
        ("int8", "min"),
        ("uint8", "max"),
        ("int32", "prod"),
        ("uint32", "min"),
        ("int64", "avg"),
        ("uint64", "max"),
    ],
)
def test_types_and_reductions_are_mapped(tutti, built, dtype, redop):
    options = ("--dtype", dtype, "--redop", redop, "--op", "allreduce,reducescatter", "--in-place")
    rows = tutti.results(
        "run", "--transport", "vendor", "--ranks", 4, "--bytes", "4KiB", *options,
        env=only(built, "nccl"),
    )  # fmt: skip
    assert [row["wrong"] for row in rows] == [0, 0]


def test_a_library_that_sums_wrongly_is_caught(tutti, built):
    options = ("--transport", "vendor", "--bytes", "4KiB")
    assert tutti.result("run", *options, env=only(built, "wrong"), status=1)["wrong"] > 0


def test_the_output_feeds_calibrate(tutti, built, tmp_path):
    options = ("--transport", "vendor", "--bytes", "1KiB..256KiB", "--iters", 3, "--format", "csv")
    (tmp_path / "gpu.csv").write_text(tutti("run", *options, env=only(built, "nccl")).stdout)
    tutti("calibrate", "--cluster", "dgx-a100", "-o", "fitted.json", "gpu.csv")
    assert '"calibrated"' in (tmp_path / "fitted.json").read_text()


def test_a_missing_library_says_no(tutti, built):
    env = {"TUTTI_NCCL_LIBRARY": "/nowhere/libnccl.so.2"}
    library, probes, status = client(built, "probe", env)
    assert (library, probes) == ("none", "0 0 0")
    assert status.startswith(f"{NO_LIBRARY} the library that TUTTI_NCCL_LIBRARY names")
    assert "/nowhere" in tutti("run", "--transport", "vendor", env=env, status=1).stderr


def test_a_missing_symbol_says_no(built):
    _, probes, status = client(built, "probe", only(built, "lacking"))
    assert probes == "1 0 1"
    assert status.startswith(f"{UNSUPPORTED} ")
    assert "has no ncclAllGather" in status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dtype", "int16"), "have no int16"),
        (("--op", "alltoall", "--in-place"), "no in-place alltoall"),
        (("--ranks", 9), "8 GPUs"),
    ],
)
def test_what_the_library_cannot_do_is_refused(tutti, built, options, message):
    env = only(built, "nccl")
    assert message in tutti.refuses("run", "--transport", "vendor", *options, env=env)


@pytest.mark.skipif(ctypes.util.find_library("nccl") is None, reason="no real NCCL")
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a GPU")
def test_the_real_library_is_probed_and_fails_clearly_without_a_gpu(built):
    library, probes, status = client(built, "probe", {"ASAN_OPTIONS": "detect_leaks=0"})
    assert "libnccl.so" in library
    assert probes == "1 1 1"
    assert status.startswith(f"{DEVICE_ERROR} ncclCommInitAll failed")
    assert "GPUs and a driver" in status


def test_doctor_says_what_is_there_and_why_not(tutti, built):
    def findings(env):
        return {row["part"]: row for row in tutti.results("doctor", env=env)}

    lacking = findings(only(built, "lacking"))
    assert lacking["shm"]["available"]
    assert "127.0.0.1" in lacking["tcp"]["detail"]
    assert lacking["verbs"]["available"] or "RDMA" in lacking["verbs"]["detail"]
    assert not lacking["vendor"]["available"]
    assert lacking["vendor"]["detail"].endswith("version 22105, without allgather")
    assert lacking["gpus"]["detail"] == "8"
    assert "/nowhere" in findings({"TUTTI_NCCL_LIBRARY": "/nowhere"})["vendor"]["detail"]


def test_doctor_shows_the_settings_but_no_secret(tutti):
    env = {"TUTTI_TOKEN": "swordfish", "HCCL_EXEC_TIMEOUT": "7", "TUTTI_PLAN": ""}
    text, as_json = (tutti("doctor", "--format", f, env=env).stdout for f in ("table", "json"))
    settings = {row["name"]: row for row in json.loads(as_json)["settings"]}
    timeout = settings["HCCL_EXEC_TIMEOUT"]
    assert (timeout["value"], timeout["default"], timeout["unit"]) == ("7", "1836", "s")
    assert settings["TUTTI_PLAN"]["value"] is None
    assert settings["TUTTI_TOKEN"]["value"] == "(hidden)"
    assert "swordfish" not in text + as_json
    assert "HCCL_EXEC_TIMEOUT=7" in text
    assert all(row["help"] and name in text for name, row in settings.items())
    assert max(map(len, text.splitlines())) <= 100
