"""A program written against nccl.h, under libtutti-nccl.so and on the double of tests/gpu."""

import ctypes.util
import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from conftest import ROOT
from gpu_plans import entry, write_plan

SCHEDULES = {
    "allreduce": "ring",
    "reduce": "tree",
    "broadcast": "tree",
    "allgather": "ring",
    "reducescatter": "mesh",
    "scatter": "mesh",
    "alltoall": "pairwise",
}
# Of the program's "operators", on each rank: a small call, a large one, and that again in place.
LOWERED = Counter(dict.fromkeys(SCHEDULES, 2) | {"alltoall": 1})
SYSTEM_ERROR, INVALID_USAGE = 2, 5


def schedules(group):
    return [entry(group, op, algo, 1024, engine="rounds") for op, algo in SCHEDULES.items()]


def lowered(log):
    return Counter(re.findall(r" op=(\w+) .* source=plan algo=(?!vendor)", log))


def times(n_ranks, counts):
    return Counter({name: n_ranks * count for name, count in counts.items()})


def seen_by_the_library(log):
    """What the double itself counted, in all processes."""
    counts = Counter()
    for name, count in re.findall(r"^double: (\w+) (\d+)$", log, re.M):
        counts[name] += int(count)
    return counts


class Job:
    def __init__(self, tutti):
        self.folder = tutti.folder
        self.built = tutti.binary.parent / "tests/nccl"
        self.env = tutti.env | {
            "LD_PRELOAD": str(tutti.binary.parent / "lib/libtutti-nccl.so"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "TUTTI_PLAN": "plan.json",
            "TUTTI_LOG": "1",
            "DOUBLE_COUNTS": "1",
        }

    def start(self, words, program=("nccl_program",), **env):
        return subprocess.Popen(
            [*(self.built / part for part in program), *words.split()],
            cwd=self.folder,
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, processes):
        """Returns the exit status and the output of each."""
        try:
            outputs = [process.communicate(timeout=60)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        return [
            (process.returncode, text) for process, text in zip(processes, outputs, strict=True)
        ]

    def run(self, words, **options):
        ((status, log),) = self.finish([self.start(words, **options)])
        assert status == 0 and "right" in log.splitlines(), log
        return log

    def processes(self, words, *envs):
        words = f"{len(envs)} process {words}"
        return self.finish([self.start(words, RANK=str(i), **env) for i, env in enumerate(envs)])

    def run_processes(self, words, *envs):
        ends = self.processes(words, *envs)
        assert all(status == 0 for status, _ in ends), ends
        return "".join(log for _, log in ends)


@pytest.fixture
def job(tutti, tmp_path):
    write_plan(tmp_path / "plan.json", 1, 4, *schedules("4"), *schedules("2:2"), *schedules("2"))
    return Job(tutti)


@pytest.mark.parametrize(
    "how",
    [
        "",
        "grouped abort",
        "non-blocking",
        "scalable non-blocking grouped",
        "one-thread",
        "one-thread init-all",
        "one-thread non-blocking",
    ],
)
def test_the_plans_calls_are_lowered_and_right(job, how):
    log = job.run(f"4 operators {how}")
    assert lowered(log) == times(4, LOWERED)
    seen = seen_by_the_library(log)
    assert [seen[op] for op in ("allreduce", "reduce", "broadcast", "reducescatter")] == [4] * 4
    assert seen["kernels"] > 0
    assert seen["bytes"] == 0  # of the GPUs' memory, left at the end


@pytest.mark.parametrize("how", ["", "one-thread non-blocking", "split grouped"])
def test_without_a_plan_every_call_is_passed_on(job, how):
    log = job.run(f"4 operators graph {how}", TUTTI_PLAN="", TUTTI_LOG="")
    seen = seen_by_the_library(log)
    assert (seen["allreduce"], seen["reducescatter"], seen["kernels"]) == (16, 12, 0)
    assert "tutti:" not in log


def test_vendor_entries_are_passed_on(job, tmp_path):
    write_plan(tmp_path / "plan.json", 1, 4, entry("4", "allreduce", "vendor", 1024))
    log = job.run("4 operators")
    assert log.count("source=plan algo=vendor") == 8
    assert not lowered(log)


@pytest.mark.parametrize(
    "program", [("rccl_program",), ("nccl_load_privately", "libnccl_module.so")], ids=str
)
def test_rccl_and_a_library_that_is_loaded_privately_are_found(job, program):
    log = job.run("4 operators graph", program=program)
    assert lowered(log) == times(4, LOWERED + Counter(allreduce=1))


def test_the_log_has_the_hash_that_sim_gives(job, tutti):
    log = job.run("4 operators one-thread")
    for op, size in [("allreduce", 4000), ("alltoall", 16000)]:
        call = ("--op", op, "--bytes", size, "--dtype", "int32")
        expected = tutti.result("sim", "--plan", "plan.json", *call)["schedule_hash"]
        assert re.findall(f"op={op} .*in_place=0.*schedule_hash=(.*)", log) == [expected] * 4


@pytest.mark.parametrize("how", ["", "non-blocking", "one-thread", "one-thread non-blocking"])
def test_a_group_that_mixes_calls_keeps_their_order(job, how):
    log = job.run(f"4 mixed {how}")
    assert lowered(log) == {"allreduce": 8}
    assert seen_by_the_library(log)["allreduce"] == 4  # with the program's own reduction


@pytest.mark.parametrize("groups", [("4", "2:2"), ("4",), ("2:2",)], ids=str)
@pytest.mark.parametrize("how", ["", "one-thread non-blocking"])
def test_two_communicators_on_a_stream_keep_their_order(job, tmp_path, groups, how):
    write_plan(tmp_path / "plan.json", 1, 4, *(one for group in groups for one in schedules(group)))
    log = job.run(f"4 split only-even both {how}")
    assert lowered(log) == {"allreduce": sum(int(group[0]) for group in groups)}


@pytest.mark.parametrize("how", ["", "non-blocking grouped", "one-thread"])
def test_a_captured_call_can_be_launched_again(job, how):
    log = job.run(f"4 graph {how}")
    assert lowered(log) == {"allreduce": 4}
    assert seen_by_the_library(log)["allreduce"] == 0


def test_a_communicator_can_be_made_while_a_graph_is_captured(job):
    assert lowered(job.run("4 one-thread split while-capturing graph")) == {"allreduce": 4}


def test_a_plan_can_name_an_msccl_file(job, tmp_path):
    algo = str(ROOT / "examples/ring-allreduce.xml")
    write_plan(tmp_path / "plan.json", 1, 4, entry("4", "allreduce", algo, 1024))
    assert lowered(job.run("4 graph")) == {"allreduce": 4}


def test_sizes_that_keep_changing_go_to_the_library(job, tmp_path):
    """Eight ranks may lower 8192 / 8 sizes at once, and one more for every 64 * 8 calls."""
    write_plan(tmp_path / "plan.json", 1, 8, entry("8", "broadcast", "chain"))
    log = job.run("8 changing one-thread", TUTTI_LOG="")
    assert seen_by_the_library(log)["broadcast"] == 8 * (1100 - 1024 - 2)
    assert log.count("sizes keep changing") == 1


def test_eight_bit_floats_and_wrong_calls_go_to_the_library(job):
    assert not lowered(job.run("4 unplannable"))


def test_an_average_of_fp16_does_not_overflow(job, tmp_path):
    assert job.run("4 average").count("can overflow in fp16; NCCL serves") == 1

    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"deterministic": True}))
    ((status, log),) = job.finish([job.start("4 average one-thread")])
    assert status == INVALID_USAGE and "scale the inputs" in log, log


@pytest.mark.parametrize(
    ("how", "group", "n_ranks"),
    [
        ("split", "2:2", 4),
        ("split non-blocking", "2:2", 4),
        ("split only-even one-thread non-blocking", "2:2", 2),
        ("shrink", "2:1", 2),
        ("shrink one-thread", "2:1", 2),
        ("own-ids", "2:2", 4),
        ("own-ids no-world one-thread", "2:2", 4),
    ],
)
def test_a_part_of_the_job_finds_its_entries(job, how, group, n_ranks):
    log = job.run(f"4 operators {how}")
    assert lowered(log) == times(n_ranks, LOWERED)
    assert set(re.findall(r"op=.* group=(\S+)", log)) == {group}


@pytest.mark.parametrize(
    ("how", "env", "nodes", "group"),
    [
        ("", {}, 1, "2:2"),  # from the world
        ("no-world", {"WORLD_SIZE": "4"}, 1, "2:2"),  # from the launcher
        ("no-world", {}, 2, "2:2"),  # from the hosts
        ("no-world", {}, 4, "2:4"),  # from the hosts and the plan
    ],
)
def test_processes_that_see_one_gpu_each_find_their_entries(job, tmp_path, how, env, nodes, group):
    write_plan(tmp_path / "plan.json", nodes, 4 if nodes == 1 else 2, *schedules(group))
    envs = [env | {"NCCL_HOSTID": f"host{rank // 2 if nodes > 1 else 0}"} for rank in range(4)]
    log = job.run_processes(f"own-ids graph {how}", *envs)
    assert re.findall(r"op=allreduce .* group=(\S+) source=plan", log) == [group] * 4


@pytest.mark.parametrize(
    ("hosts", "nodes", "n_lowered", "warning"),
    [
        ("aabb", 2, 4, None),
        ("aaaa", 2, 4, "are spread otherwise"),
        ("abab", 2, 0, "not evenly spaced"),
        ("aaaa", 1, 0, "have no place"),
    ],
)
def test_hosts_that_do_not_match_the_plan_are_told_of(
    job, tmp_path, hosts, nodes, n_lowered, warning
):
    write_plan(tmp_path / "plan.json", nodes, 2, *schedules(str(2 * nodes)))
    log = job.run_processes("graph", *({"TUTTI_HOST_ID": host} for host in hosts))
    assert lowered(log)["allreduce"] == n_lowered
    assert log.count("TUTTI_PLAN is for") == (warning is not None)
    assert warning is None or warning in log


@pytest.mark.parametrize("how", ["", "non-blocking"])
@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (
            {"TUTTI_PLAN": "other.json"},
            r'same TUTTI_PLAN.*plan \w{16}" and rank 1 has .*plan \w{16}',
        ),
        ({"TUTTI_PLAN": ""}, "rank 1 has .*no plan"),
        ({"TUTTI_PLAN": "missing.json"}, "on rank 1, TUTTI_PLAN: .*missing.json"),
        ({"TUTTI_RECORD": "plan.json"}, "on rank 1, TUTTI_RECORD: "),
    ],
)
def test_all_ranks_get_the_error_of_one(job, tmp_path, how, env, cause):
    write_plan(tmp_path / "other.json", 1, 4, *schedules("4"))
    for status, log in job.processes(f"fails {how}", {}, env, {}, {}):
        assert status == INVALID_USAGE, log
        # On standard error, and then from ncclGetLastError().
        assert all(re.search(cause, line) for line in log.splitlines()[:2]), log


@pytest.mark.parametrize("how", ["", "non-blocking"])
def test_a_rank_without_the_preload_is_not_awaited_for_ever(job, how):
    stranger = job.start("2 process", RANK="1", LD_PRELOAD="")
    own = job.start(f"2 process fails {how}", RANK="0", TUTTI_NCCL_TIMEOUT="1")
    (status, log), _ = job.finish([own, stranger])
    assert status == SYSTEM_ERROR, log
    assert "every rank needs libtutti-nccl.so" in log


@pytest.mark.parametrize("has_peer", [False, True])
def test_a_communicator_can_be_aborted_while_it_waits(job, has_peer):
    own = job.start("2 process non-blocking gives-up", RANK="0")
    peers = [job.start("2 process", RANK="1", LD_PRELOAD="")] if has_peer else []
    status, log = job.finish([own, *peers])[0]
    assert status == 0, log


@pytest.mark.parametrize(("plan", "how"), [("", "one-thread"), ("plan.json", "mixed")])
def test_a_recording_can_be_replayed_and_tuned(job, tutti, tmp_path, plan, how):
    job.run(f"4 operators {how}", TUTTI_PLAN=plan, TUTTI_RECORD="calls", TUTTI_LOG="")
    header, *calls = map(json.loads, (tmp_path / "calls/calls.2.jsonl").read_text().splitlines())
    assert (header["rank"], header["ranks"]) == (2, 4)
    expected = LOWERED + Counter(SCHEDULES.keys()) + Counter(sendrecv=3)  # a gather is messages
    if how == "mixed":
        expected += Counter(allreduce=3, broadcast=1, sendrecv=2)
        assert [{"peer": 1, "count": 1000}] in [call.get("recvs") for call in calls]
    assert Counter(call["op"] for call in calls) == expected
    assert {"dtype": "int32", "redop": "max", "root": 1, "count": 3}.items() <= calls[3].items()

    replayed = tutti("replay", "--plan", "plan.json", "calls")
    assert "sendrecv" in replayed.stdout and "warning" not in replayed.stderr
    if not plan:
        tuned = tutti.results(
            "tune", "--plan", "plan.json", "--workload", "calls", "--algo", "vendor"
        )
        assert {"allreduce", "alltoall"} <= {row["op"] for row in tuned}


def test_groups_with_ids_of_their_own_are_recorded_under_the_launchers_ranks(job, tutti):
    env = {"WORLD_SIZE": "4", "TUTTI_PLAN": "", "TUTTI_RECORD": "calls"}
    job.run_processes("own-ids no-world graph", *[env] * 4)
    files = [(job.folder / f"calls/calls.{rank}.jsonl").read_text() for rank in range(4)]
    groups = [json.loads(text.splitlines()[1])["group"] for text in files]
    assert groups[0] == groups[2] != groups[1] == groups[3]
    assert tutti.results("replay", "--plan", "plan.json", "calls")


def test_it_loads_in_front_of_the_real_library(job):
    folders = [
        Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / lib for lib in ("lib64", "lib")
    ]
    real = next((f / "libnccl.so.2" for f in folders if (f / "libnccl.so.2").exists()), None)
    real = real or ctypes.util.find_library("nccl")
    if real is None:
        pytest.skip("no real libnccl.so.2")

    def probe(*preloads):
        # The program's request for libnccl.so.2 is met by the one that is loaded already.
        started = job.start("", ("nccl_probe",), LD_PRELOAD=":".join(map(str, preloads)))
        ((status, log),) = job.finish([started])
        assert status == 0, log
        return dict(line.split(" ", 1) for line in log.splitlines() if " " in line)

    job.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    alone, behind = probe(real), probe(job.env["LD_PRELOAD"], real)
    assert "double:" not in alone
    assert behind.pop("ncclAllReduce").endswith("libtutti-nccl.so")
    assert alone.pop("ncclAllReduce") == alone["ncclCommCount"]
    assert behind == alone
    assert re.fullmatch(r"0 2\d{4}", behind["version"])
    assert (behind["group"], behind["refused"]) == ("0 0 5", "4")
