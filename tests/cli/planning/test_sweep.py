"""tutti sweep: grids, their rows, failures, resuming, and parts under Slurm and mpirun."""

import csv
import io
import itertools
import json
import os
import pty
import shlex
import shutil
import subprocess

import pytest
from conftest import ROOT
from processes import run_on_rig, wait_until

GRID = ("--algo", "ring,nhr,parallel", "--nodes", "2,3", "--bytes", "1KiB..128KiB")

# A right AllReduce that hangs or crashes at some values of its parameter. It hangs only while the
# file `hang` exists, and leaves a line in `calls` for each loop that it writes.
MOODY = """
#include <signal.h>
#include <stdio.h>
#include <tutti/plugin.h>
#include <unistd.h>
static void write_loop (TuttiPluginLoop *loop) {
  FILE *calls = fopen ("calls", "a");
  fprintf (calls, "%g\\n", loop->parameters[0]);
  fclose (calls);
  while (loop->parameters[0] == 5 && access ("hang", F_OK) == 0)
    usleep (10000);
  if (loop->parameters[0] == 7 && access ("crash", F_OK) == 0)
    raise (SIGKILL);
  loop->all_reduce (loop, "ring", 0, loop->data);
}
const TuttiPlugin tutti_plugin = {
  .version = TUTTI_PLUGIN_VERSION, .write_loop = write_loop, .operators = "allreduce",
  .parameters = { { "mood", "", 8, { 1, 2, 3, 4, 5, 6, 7, 8 } } } };
"""


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def column(rows, name):
    return [row[name] for row in rows]


def test_rows_are_the_textbook_times_in_the_order_typed(tutti, cluster):
    rows = tutti.results(
        "sweep",
        *("--cluster", cluster(2, 1), "--algo", "ring", "--nodes", "2..8"),
        *("--set", "nic.bandwidth=200Gb/s,400Gb/s", "--set", "nic.latency=1us..3us+2us"),
        *("--bytes", "8MB"),
    )
    points = list(itertools.product((2, 4, 8), (200, 400), (1, 3)))
    assert len(rows) == len(points)
    for row, (nodes, gigabits, latency) in zip(rows, points):
        assert list(row.items())[:3] == [
            ("nodes", nodes),
            ("nic.bandwidth", f"{gigabits}Gb/s"),
            ("nic.latency", f"{latency}us"),
        ]
        step = latency + 8e6 / nodes / (gigabits * 125)
        assert row["time_us"] == pytest.approx(2 * (nodes - 1) * step)
        assert row["error"] is None


def test_a_row_has_all_of_the_commands_own(tutti, cluster):
    options = ("--cluster", cluster(), "--bytes", "1MiB", "--algo", "parallel{nhr,nhr}")
    for command in ("sim", "tune", "verify"):
        rows = json.loads(
            tutti("sweep", command, *options, "--in-place=no,yes", "--format=json").stdout
        )["results"]
        alone = [tutti.result(command, *options, *flag) for flag in ((), ("--in-place",))]
        assert rows == [row | {"error": None} for row in alone]
    swept = read_csv(tutti("sweep", *options, "--format=csv").stdout)
    assert swept == [read_csv(tutti("sim", *options, "--format=csv").stdout)[0] | {"error": ""}]


def test_an_axis_keeps_what_was_asked(tutti, cluster):
    rows = tutti.results("sweep", "--cluster", cluster(), "--algo=auto,ring", "--bytes=1023,1KiB")
    assert column(rows, "algo") == ["auto", "auto", "ring", "ring"]
    assert "auto" not in column(rows, "algo_used")
    assert column(rows, "bytes") == [1023, 1024] * 2
    assert column(rows, "bytes_used") == [1020, 1024] * 2


@pytest.mark.parametrize(
    ("option", "text", "name", "values"),
    [
        ("--split", "0..0.3+0.1", "split", [0, 0.1, 0.2, 0.3]),
        ("--loop", "512KiB..8MiBx4", "loop", [2**19, 2**21, 2**23]),
        ("--seed", "0, 3..5+1", "seed", [0, 3, 4, 5]),
        ("--algo", "parallel{nhr,nhr},ring", "algo", ["parallel{nhr,nhr}", "ring"]),
        ("--group", "2:2,4", "group", ["2:2", "4"]),
        ("--set", "nic.latency=500ns..1us", "nic.latency", ["500 ns", "1 us"]),
        ("--set", "fabric.rail_optimized=true,false", "fabric.rail_optimized", ["true", "false"]),
        ("--set", r"name=a\,b,c", "name", ["a,b", "c"]),
        (
            "--set",
            'faults=[],[{"device":1,"factor":0.5}]',
            "faults",
            ["[]", '[{"device":1,"factor":0.5}]'],
        ),
    ],
)
def test_lists_and_ranges(tutti, cluster, option, text, name, values):
    rows = tutti.results("sweep", "--cluster", cluster(), "--bytes", "1MiB", option, text)
    assert column(rows, name) == values


def test_declared_values_of_parameters(tutti, cluster, build):
    plugin = build((ROOT / "examples/two_level.c").read_text())
    options = ("sweep", "--cluster", cluster(), "--bytes", "1MiB")
    rows = tutti.results(*options, "--algo", plugin, "--param", "all")
    assert [tuple(row["parameters"].values()) for row in rows] == list(
        itertools.product((1, 2, 4, 8), (0, 1))
    )
    rows = tutti.results(*options, "--algo", f"nhr,{plugin}", "--param", "tree,strands=2")
    assert column(rows, "tree") == [0, 1, 0, 1]
    assert column(rows, "parameters") == [{}, {}] + [{"strands": 2, "tree": t} for t in (0, 1)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--node", "2,4"), "did you mean --nodes?"),
        (("--nodes", "2,,4"), "--nodes: a value is missing"),
        (("--nodes", "8..2"), "runs backwards"),
        (("--nodes",), "--nodes needs a value"),
        (("--split", "0..1"), "0..1+0.1"),
        (("--split", "0..1+0"), "is no range"),
        (("--split", "0..1+1e-9"), "limit of 4096 values"),
        (("--bytes", "1,000,000"), "thousands"),
        (("--seed", "1..1000+1", "--root", "1..1000+1"), "limit of 100000 points"),
        (("--set", "400Gb/s"), "KEY=VALUE"),
        (("--set", "nic.bandwith=1GB/s,2GB/s"), "bandwidth"),
        (("--algo", "ring", "--param", "strands"), 'has the parameter "strands"'),
        (("--trace", "t.json"), "unknown option --trace"),
        (("--part", "3/2"), "from 1 to 2"),
    ],
)
def test_bad_input_leaves_nothing(tutti, words, message, tmp_path):
    assert message in tutti.refuses("sweep", "-o", "out.csv", "--cluster", "dgx-h100", *words)
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_the_progress_bar_alone(tutti, cluster):
    screen, terminal = pty.openpty()
    words = ("sweep", "--cluster", cluster(), "--bytes", "8..64", "--jobs", 1)
    subprocess.run(tutti.command(*words), env=tutti.env, stderr=terminal, timeout=60, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "0% 4 points" in shown
    assert "\n" not in shown


def test_failing_points_lose_no_others(tutti, cluster, build, tmp_path):
    options = ("sweep", "--cluster", cluster(), "--algo", build(MOODY), "--bytes", "1KiB")
    options += ("--param", "mood=4..9+1", "--timeout", "2", "-o", "out.json")
    for name in ("hang", "crash"):
        (tmp_path / name).touch()
    assert "3 of 6 points failed" in tutti(*options, status=1).stderr
    rows = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [row["mood"] for row in rows if row.get("time_us")] == [4, 6, 8]
    assert "--timeout of 2 s" in rows[1]["error"]
    assert "signal 9" in rows[3]["error"]
    assert "mood" in rows[5]["error"]

    for name in ("hang", "crash", "calls"):
        (tmp_path / name).unlink()
    assert "1 of 6 points failed" in tutti(*options, status=1).stderr
    assert set((tmp_path / "calls").read_text().split()) == {"5", "7"}


@pytest.fixture
def killed(tutti, cluster, build, tmp_path):
    """Gives the options of a sweep that was killed in the fifth of its eight points."""
    options = ("sweep", "--cluster", cluster(), "--algo", build(MOODY), "--bytes", "1KiB")
    options += ("--param", "mood", "--jobs", "1", "--format", "csv")
    calls = tmp_path / "calls"
    calls.touch()
    (tmp_path / "hang").touch()
    sweep = subprocess.Popen(tutti.command(*options, "-o", "out.csv"), cwd=tmp_path, env=tutti.env)
    try:
        wait_until(lambda: "5" in calls.read_text())
    finally:
        sweep.kill()
        sweep.wait()
    (tmp_path / "hang").unlink()
    calls.unlink()
    assert not (tmp_path / "out.csv").exists()
    return options


def test_a_killed_sweep_resumes(tutti, killed, tmp_path):
    part = tmp_path / "out.csv.parts/part-1"
    part.write_bytes(part.read_bytes()[:-20])  # the fourth point, cut short
    assert "3 of 8 points are done" in tutti(*killed, "-o", "out.csv").stderr
    assert set((tmp_path / "calls").read_text().split()) == set("45678")
    assert (tmp_path / "out.csv").read_text() == tutti(*killed).stdout
    assert not part.parent.exists()


def test_results_for_an_older_file_are_not_resumed(tutti, killed, tmp_path):
    killed[2].write_text(killed[2].read_text().replace("2 us", "9 us"))
    assert tutti(*killed, "-o", "out.csv").stderr == ""
    assert (tmp_path / "out.csv").read_text() == tutti(*killed).stdout


@pytest.mark.parametrize(("cluster_name", "status"), [("absent.json", 2), ("dgx-h100", 0)])
def test_a_mistyped_command_costs_no_results(tutti, killed, cluster_name, status):
    tutti(*killed[:2], cluster_name, *killed[3:], "--nodes", 2, "-o", "out.csv", status=status)
    assert "4 of 8 points are done" in tutti(*killed, "-o", "out.csv").stderr


def test_a_journal_of_another_build_opens_and_stays(tutti, cluster, tmp_path):
    part = tmp_path / "out.csv.parts/part-1"
    part.parent.mkdir()
    line = f"\n{'0' * 32} D {(5381 * 33 + ord('{')) * 33 + ord('}'):x} {{}}\n"
    part.write_text(line)
    tutti("sweep", "--cluster", cluster(), "--bytes", "8,16", "-o", "out.csv")
    assert len(read_csv((tmp_path / "out.csv").read_text())) == 2
    assert part.read_text().startswith(line)


@pytest.mark.parametrize("output", [(), ("-o", "out.csv")])
def test_a_cluster_edited_meanwhile_gives_no_mixed_rows(tutti, cluster, build, tmp_path, output):
    path, calls = cluster(), tmp_path / "calls"
    options = ("sweep", "--cluster", path, "--algo", build(MOODY), "--bytes", "1KiB")
    options += ("--param", "mood=4..6+1", "--jobs", 1, "--timeout", 2, *output)
    calls.touch()
    (tmp_path / "hang").touch()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    sweep = subprocess.Popen(tutti.command(*options), cwd=tmp_path, env=tutti.env, **pipes)
    wait_until(lambda: "5" in calls.read_text())
    path.write_text(path.read_text().replace("2 us", "9 us"))
    rows, said = sweep.communicate(timeout=60)
    assert (sweep.returncode, rows) == (1, "") and f"{path} has changed" in said
    assert not (tmp_path / "out.csv").exists()


@pytest.fixture
def grid(tutti, cluster):
    """Gives a sweep's words, and its rows from one process."""
    words = ("sweep", "--cluster", cluster(), *GRID, "--format", "csv")
    rows = tutti(*words, "--jobs", "1").stdout
    assert len(read_csv(rows)) == 3 * 2 * 8
    return (*words, "-o", "out.csv"), rows


def points_by_part(folder):
    return [len(path.read_text().strip().splitlines()) for path in folder.glob("*.parts/*")]


def test_the_last_part_merges(tutti, grid, tmp_path):
    words, rows = grid
    assert "-o FILE" in tutti.refuses(*words[:-2], "--part", "1/2")
    for part in (3, 1, 2):
        assert not (tmp_path / "out.csv").exists()
        tutti(*words, "--part", f"{part}/3")
    assert (tmp_path / "out.csv").read_text() == rows
    assert points_by_part(tmp_path) == [16] * 3


def test_one_process_finishes_for_lost_parts(tutti, grid, tmp_path):
    words, rows = grid
    array = {"ID": "4", "MIN": "2", "MAX": "8", "STEP": "2", "COUNT": "4"}
    env = {f"SLURM_ARRAY_TASK_{name}": value for name, value in array.items()}
    assert "part 2 of 4" in tutti(*words, env=env).stderr
    assert "evenly" in tutti.refuses(*words, env=env | {"SLURM_ARRAY_TASK_COUNT": "3"})
    assert "12 of 48 points are done" in tutti(*words).stderr
    assert (tmp_path / "out.csv").read_text() == rows


def test_a_slurm_job_array(tutti, grid, tmp_path):
    words, rows = grid
    submit = shlex.join(["sbatch", "--array=1-4", "--wrap", shlex.join(tutti.command(*words))])
    wait = 'while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done'
    run_on_rig(tutti, "slurm", "sh", "-c", f"{submit} && {wait}")
    assert (tmp_path / "out.csv").read_text() == rows
    assert points_by_part(tmp_path) == [12] * 4


@pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="needs Open MPI")
def test_under_mpirun(tutti, grid, tmp_path):
    words, rows = grid
    mpirun = ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "3")
    run_on_rig(tutti, "hosts", 0, *mpirun, *tutti.command(*words))
    assert (tmp_path / "out.csv").read_text() == rows
    assert points_by_part(tmp_path) == [16] * 3
