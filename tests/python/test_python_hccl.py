"""The package `hccl`. The ranks' programs are in tests/python/programs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import slow

ROOT = Path(__file__).resolve().parents[2]


def sanitizer_settings(library):
    """A sanitized library needs its run-time loaded first. Python itself frees little."""
    runtimes = re.findall(
        r"\S*/lib[at]san\S*", subprocess.check_output(["ldd", library], text=True)
    )
    return {"LD_PRELOAD": runtimes[0], "ASAN_OPTIONS": "detect_leaks=0"} if runtimes else {}


@pytest.fixture
def launch(tutti):
    libraries = tutti.binary.parent / "lib"
    tutti.env |= sanitizer_settings(libraries / "libhccl.so") | {"PYTHONDONTWRITEBYTECODE": "1"}
    usual = {"PYTHONPATH": str(ROOT / "python"), "TUTTI_LIBRARY_DIR": str(libraries)}

    def run(size, *python, nodes=1, through=(), status=0, **env):
        command = ("launch", "-n", size, "--nodes", nodes, "--", *through, sys.executable, *python)
        return tutti(*command, env=usual | env, status=status, timeout=500)

    return run


@pytest.fixture
def numpy():
    pytest.importorskip("numpy")


@pytest.fixture
def package(monkeypatch):
    """For what is refused before the library is needed."""
    monkeypatch.syspath_prepend(ROOT / "python")
    from hccl.manage import api as manage
    from hccl.split import api as split

    return vars(manage) | vars(split)


@pytest.mark.parametrize(
    "through", [(), ("env", "-u", "RANK_TABLE_FILE")], ids=["table", "torchrun"]
)
def test_groups(launch, through):
    assert (
        launch(6, ROOT / "tests/python/programs/groups.py", nodes=2, through=through).stderr == ""
    )


def test_collectives(launch, numpy):
    launch(3, ROOT / "tests/python/programs/arrays.py")


def test_gradients_are_fused_as_the_strategy_says(launch, numpy):
    log = launch(2, ROOT / "tests/python/programs/gradients.py", TUTTI_LOG="1").stderr
    sizes = [int(size) for size in re.findall(r"rank=0 op=allreduce bytes=(\d+)", log)]
    # The gradients end at 100, 300, 400, 450, 500, 800, 900, 970, 990 and 1000 fp32 elements.
    by_default, by_index, by_size = [970, 30], [300, 500, 200], [400, 100, 500]
    assert sizes == [4 * count for count in by_default + by_index + by_size] + [2 * 8, 4 * 4]


def test_a_lost_rank_is_a_value_error(launch, numpy):
    program = """if True:
        import os
        from hccl.collectives import all_reduce
        from hccl.manage.api import get_rank_id
        all_reduce(1)
        if get_rank_id() == 1:
            os._exit(3)
        all_reduce(1)
    """
    said = launch(3, "-c", program, status=1).stderr
    # The two tracebacks may interleave, and put both messages on one line.
    assert len(re.findall(r"rank 1 is lost[^\n]*? gave \d+\)", said)) == 2


def test_examples(launch, numpy):
    assert launch(2, ROOT / "examples/train.py").stdout == "weights [1. 2. 3.], bias [4.]\n"
    lines = launch(4, ROOT / "examples/groups.py", nodes=2).stdout.splitlines()
    assert "rank 2: tensor-parallel with [2 3], data-parallel with [0 2]" in lines


ASK = ("-c", "from hccl.manage.api import get_rank_size; print(get_rank_size())")


def test_it_finds_the_library_of_a_checkout(launch, tutti, tmp_path):
    shutil.copytree(ROOT / "python", tmp_path / "python")
    settings = {"PYTHONPATH": str(tmp_path / "python"), "TUTTI_LIBRARY_DIR": ""}
    assert "ValueError: libhccl.so is not in" in launch(1, *ASK, status=1, **settings).stderr
    os.symlink(tutti.binary.parent, tmp_path / "build")
    assert launch(1, *ASK, **settings).stdout == "1\n"


def test_it_finds_the_library_once_installed(launch, tutti, tmp_path):
    install = ["cmake", "--install", tutti.binary.parent, "--prefix", tmp_path / "prefix"]
    subprocess.run(install, check=True, capture_output=True)
    (marker,) = tmp_path.glob("prefix/**/hccl/py.typed")
    assert launch(1, *ASK, PYTHONPATH=str(marker.parents[1]), TUTTI_LIBRARY_DIR="").stdout == "1\n"


def test_outside_a_job_it_says_how_to_start_one(launch):
    said = launch(1, *ASK, through=("env", "-u", "RANK_TABLE_FILE", "-u", "RANK"), status=1).stderr
    assert "ValueError: this process is no rank of a job" in said


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        ("get_rank_size", [""], "group must"),
        ("get_rank_id", ["x" * 128], "group must"),
        ("get_local_rank_id", [None], "group must"),
        ("get_local_rank_size", [b"bytes"], "group must"),
        ("create_group", ["hccl_world_group", 1, [0]], "neither"),
        ("destroy_group", ["hccl_world_group"], "neither"),
        ("create_group", ["g", 0, []], "rank_num"),
        ("create_group", ["g", 1.0, [0]], "rank_num"),
        ("create_group", ["g", 2, [0]], "rank_num is 2"),
        ("create_group", ["g", 1, (0,)], "a list"),
        ("create_group", ["g", 1, [-1]], "rank_ids"),
        ("create_group", ["g", 2, [0, 0]], "twice"),
        ("get_world_rank_from_group_rank", ["g", "0"], "group_rank_id"),
        ("get_group_rank_from_world_rank", [-1, "g"], "world_rank_id"),
        ("set_split_strategy_by_idx", [[]], "not empty"),
        ("set_split_strategy_by_idx", [[3, 3]], "increasing"),
        ("set_split_strategy_by_idx", [[2**32]], "4294967295"),
        ("set_split_strategy_by_size", [[60, 39.999]], "add up"),
        ("set_split_strategy_by_size", [[110, -10]], "from 0 to 100"),
        ("set_split_strategy_by_size", [[float("nan")]], "from 0 to 100"),
        ("set_split_strategy_by_size", [["100"]], "a number"),
    ],
)
def test_bad_arguments_are_value_errors(package, function, arguments, words):
    with pytest.raises(ValueError, match=words):
        package[function](*arguments)


@slow
@pytest.mark.parametrize("nodes", [1, 2], ids=["shm", "tcp"])
def test_messages_of_3_gib(launch, numpy, nodes):
    launch(2, ROOT / "tests/python/programs/huge.py", nodes=nodes)


def test_a_call_that_one_rank_refuses_fails_its_next(launch):
    pytest.importorskip("numpy")
    assert launch(3, ROOT / "tests/python/programs/one_refuses.py").stdout.count("is done") == 3
