"""libhccl and libascendcl: the scenarios of tests/hccl, and programs on the installed files."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = {"HCCL_IF_IP": "127.0.0.1"}
RATIO = "HCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO"
OPERATORS = ["collectives", "uneven_blocks", "uneven_exchanges", "messages", "types"]
OPERATORS += ["mixed_types", "bad_arguments"]
STREAMS = ["ordering", "progress", "events", "crossed_group", "shared_device"]
STREAMS += ["self_sends", "message_order", "crossed_scratch"]
MANAGEMENT = ["queries", "contexts", "configs", "sub_communicators", "determinism", "recovery"]
MEMORY = ["allocations", "zero_copy", "windows"]


def program(tutti):
    return tutti.binary.parent / "tests/hccl/hccl_scenarios"


def run(tutti, *command, env=None):
    env = tutti.env | LOOPBACK | {"G_SLICE": "always-malloc"} | (env or {})
    done = subprocess.run(
        list(map(str, command)), env=env, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def launch(tutti, ranks, *scenarios, nodes=1, form="table", env=None, status=0):
    command = ("launch", "-n", ranks, "--nodes", nodes, "--", program(tutti), form, *scenarios)
    return tutti(*command, env=env, status=status, timeout=400)


def play(tutti, ranks, *scenarios, **options):
    done = launch(tutti, ranks, *scenarios, **options)
    assert done.stdout.count("is done") == ranks, done.stderr
    return done.stderr


@pytest.mark.parametrize("scenarios", [OPERATORS, STREAMS, MANAGEMENT, MEMORY, ["disagreements"]])
def test_threads_and_processes(tutti, scenarios):
    assert run(tutti, program(tutti), 4, *scenarios).stdout.count("is done") == 4
    play(tutti, 4, *scenarios)


@pytest.mark.parametrize(("ranks", "nodes"), [(1, 1), (3, 1), (6, 2), (3, 3)])
def test_other_shapes_from_root_info(tutti, ranks, nodes):
    play(tutti, ranks, *OPERATORS, "events", "crossed_group", nodes=nodes, form="root")


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_only_some_ranks_are_in_place(tutti, ranks):
    play(tutti, ranks, "some_in_place")


def test_one_thread_drives_many_ranks(tutti):
    scenarios = ("one_thread", "grouped_registrations", "aborted_wait")
    assert "is done" in run(tutti, program(tutti), 1, *scenarios).stdout


def test_small_scratch_and_repeated_tables(tutti):
    play(tutti, 4, "tables", "collectives", "disagreements", nodes=2, env={"HCCL_BUFFSIZE": "1"})


def test_absent_and_stuck_ranks(tutti):
    assert run(tutti, program(tutti), 3, "absence", "rescue").stdout.count("is done") == 3


def test_survivors_go_on(tutti):
    assert launch(tutti, 4, "loss", status=None).stdout.count("is done") == 3


@pytest.mark.parametrize("nodes", [1, 5])
@pytest.mark.parametrize(("scenario", "n_left"), [("second_loss", 3), ("leaving_after_loss", 4)])
def test_deaths_are_seen_without_rank_0(tutti, nodes, scenario, n_left):
    done = launch(tutti, 5, scenario, nodes=nodes, status=1)
    assert done.stdout.count("is done") == n_left, done.stderr


def test_resources_stay_flat(tutti):
    # On a busy machine, two spinning ranks could otherwise be left on one processor.
    cpus = sorted(os.sched_getaffinity(0))
    script = f'exec taskset -c $((RANK ? {cpus[-1]} : {cpus[0]})) "$@"'
    command = ("sh", "-c", script, "sh", program(tutti), "table")
    scenarios = ("many_calls", "many_lives", "idleness")
    done = tutti("launch", "-n", 2, "--", *command, *scenarios, timeout=500)
    assert done.stdout.count("is done") == 2


def test_standby_nic_from_the_table(tutti, tmp_path):
    devices = [
        {"rank_id": r, "device_id": 0, "device_ip": f"127.0.8.{r + 1}"}
        | {"backup_device_ip": f"127.0.9.{r + 1}"}
        for r in range(2)
    ]
    servers = [{"server_id": f"s{d['rank_id']}", "device": [d]} for d in devices]
    table = tmp_path / "table.json"
    table.write_text(json.dumps({"version": "1.2", "status": "completed", "server_list": servers}))
    command = ("env", f"RANK_TABLE_FILE={table}", program(tutti), "table", "standby")
    assert tutti("launch", "-n", 2, "--nodes", 2, "--", *command).stdout.count("is done") == 2
    assert "changes nothing" in play(tutti, 2, "no_standby")


@pytest.mark.parametrize(
    ("text", "code", "field"),
    [
        ("{", 4, "line 1"),
        ('{"version": "1.1"}', 5, "version"),
        ('{"version": "1.0", "status": "completed"}', 6, "server_list"),
        ('{"version": "1.0", "status": "completed", "server_list": []}', 1, "server_list"),
    ],
)
def test_broken_tables(tutti, tmp_path, text, code, field):
    (tmp_path / "table.json").write_text(text)
    done = run(tutti, program(tutti), "table", env={"RANK_TABLE_FILE": tmp_path / "table.json"})
    assert f"refused with {code}\n" in done.stdout and field in done.stderr


@pytest.mark.parametrize(
    "setting",
    [
        "HCCL_BUFFSIZE=0",
        "HCCL_BUFFSIZE=2MB",
        "HCCL_DETERMINISTIC=1",
        "HCCL_CONNECT_TIMEOUT=119",
        "HCCL_EXEC_TIMEOUT=-1",
        "HCCL_ALGO=level1:nhr",
        "HCCL_ALGO=level1:NHR;level1:NB",
        "HCCL_ALGO=level1:NHR/reduce=level1:NB",
        "HCCL_ALGO=allreduce:parallel{mesh,nonsense}",
        f"{RATIO}=half",
        "HCCL_RDMA_TC=256",
        "HCCL_HOST_SOCKET_PORT_RANGE=5000-5010,5005",
        "HCCL_OP_RETRY_PARAMS=MaxCnt:11",
        "HCCL_WHITELIST_DISABLE=0",
        "HCCL_SOCKET_IFNAME==nosuch0",
        "TUTTI_PLAN=nowhere.json",
    ],
)
def test_bad_variables(tutti, setting):
    name, value = setting.split("=", 1)
    done = launch(tutti, 1, env={name: value})
    assert done.stdout == "refused with 1\n" and name in done.stderr


def test_whitelist_and_network_inside_a_server(tutti, tmp_path):
    path = tmp_path / "hosts.json"
    env = {"HCCL_WHITELIST_DISABLE": "0", "HCCL_WHITELIST_FILE": path}
    path.write_text('{"host_ip": ["127.0.0.1"]}')
    play(tutti, 2, "sum", env=env)
    path.write_text('{"host_ip": ["127.0.0.2"]}')
    assert launch(tutti, 2, env=env).stdout == "refused with 1\n" * 2
    done = launch(tutti, 2, "sum", "zero_copy", env={"HCCL_INTRA_ROCE_ENABLE": "1"}, status=None)
    assert "spans servers" in done.stderr


def logged(log):
    """Returns the calls of a log, as dictionaries."""
    lines = [line for line in log.splitlines() if "rank_hash=" in line]
    return [dict(word.split("=", 1) for word in line.split()[1:]) for line in lines]


def check_hash(tutti, calls, op, group, *options):
    """Every rank logs the simulator's hash, and the hashes of what they ran add up to it."""
    calls = [c for c in calls if (c["op"], c["group"], c["bytes"]) == (op, group, str(4 << 20))]
    options += ("--op", op, "--group", group, "--bytes", "4MiB", "--dtype", "int32")
    expected = tutti.result("sim", *options, *["--in-place"] * (op == "broadcast"))
    assert len(calls) == 2 * 8
    assert {(c["algo"], c["schedule_hash"]) for c in calls} == {
        (expected["algo"], expected["schedule_hash"])
    }
    total = sum(int(c["rank_hash"], 16) for c in calls)
    assert total % 2**64 == 2 * int(expected["schedule_hash"], 16) % 2**64


@pytest.fixture
def plan(tutti, cluster, tmp_path):
    path = tmp_path / "plan.json"
    ops = "allreduce,allgather,broadcast"
    tutti("tune", "--cluster", cluster(), "--op", ops, "--bytes", "4MiB", "-o", path)
    tutti("tune", "--plan", path, "--group", "4", "--op", "allgather", "--bytes", "4MiB")
    tutti("tune", "--plan", path, "--group", "2:4", "--op", "allreduce", "--bytes", "4MiB")
    return path


def test_a_plan_runs_as_simulated(tutti, plan):
    log = play(tutti, 8, "training", nodes=2, env={"TUTTI_PLAN": plan, "TUTTI_LOG": "1"})
    cases = [("allreduce", "8:1"), ("broadcast", "8:1"), ("allgather", "4:1"), ("allreduce", "2:4")]
    for op, group in cases:
        check_hash(tutti, logged(log), op, group, "--plan", plan)
    assert log.count("does not cover allreduce of 4 bytes") == 1


def test_groups_from_root_infos_find_their_entries(tutti, plan):
    log = play(tutti, 8, "rooted_groups", nodes=2, env={"TUTTI_PLAN": plan, "TUTTI_LOG": "1"})
    check_hash(tutti, logged(log), "allgather", "4:1", "--plan", plan)
    assert {c["source"] for c in logged(log) if c["op"] == "allgather"} == {"plan"}


def test_variables_win_and_give_a_tuned_parallel(tutti, plan):
    env = {"TUTTI_PLAN": plan, "TUTTI_LOG": "1", "HCCL_BUFFSIZE": "3", RATIO: "0.87"}
    env["HCCL_ALGO"] = "allreduce:parallel{level0=mesh,level1=nhr};allgather:parallel{mesh,nhr}"
    env["HCCL_ALGO"] += ";broadcast:ring"
    log = play(tutti, 8, "training", nodes=2, env=env)
    options = ("--cluster", plan.parent / "cluster0.json", "--algo", "parallel", "--buffer", "3MiB")
    check_hash(tutti, logged(log), "allreduce", "8:1", *options, "--split", "0.87")
    check_hash(tutti, logged(log), "allgather", "8:1", *options, "--split", "0.87")
    assert "HCCL_ALGO wins over the plan" in log


def test_documented_algo_on_a_named_cluster(tutti, cluster):
    env = {"TUTTI_CLUSTER": cluster(), "TUTTI_LOG": "1", "HCCL_ALGO": "level0:NA; level1:ring"}
    calls = logged(play(tutti, 8, "training", nodes=2, env=env))
    options = ("--cluster", env["TUTTI_CLUSTER"])
    check_hash(tutti, calls, "allreduce", "8:1", *options, "--algo", "sequence{mesh,ring}")
    check_hash(tutti, calls, "allreduce", "2:4", *options, "--algo", "ring")
    check_hash(tutti, calls, "allgather", "4:1", *options)


def test_ranks_agree_on_their_plan(tutti, plan):
    script = '[ "$RANK" = 5 ] && unset TUTTI_PLAN; exec "$0" table sum'
    command = ("launch", "-n", 8, "--", "sh", "-c", script, program(tutti))
    done = tutti(*command, env={"TUTTI_PLAN": plan})
    assert done.stdout == "refused with 1\n" * 8
    assert re.search(r'rank 5 has "[^"]*no plan', done.stderr)
    assert "is for 8 ranks" in launch(tutti, 2, env={"TUTTI_PLAN": plan}).stderr


LAYOUT = """
#include <hccl/hccl.h>
#include <hccl/hccl_sym_win.h>
#define AT(member, offset) static_assert (offsetof (HcclCommConfig, member) == offset, #member)
AT (hcclOpExpansionMode, 288); AT (hcclJobID, 304); AT (hcclExecTimeOut, 316); AT (hcclQos, 2228);
AT (hcclBufferName, 2098); AT (hcclChannelSqDepth, 2240);
static_assert (sizeof (HcclCommConfig) == 2248 && sizeof (HcclRootInfo) == 4108, "sizes");
static_assert (sizeof (HcclSendRecvItem) == 32 && sizeof (aclrtPhysicalMemProp) == 32, "sizes");
int main () { uint32_t n = 0; aclrtGetDeviceCount (&n); return n != 2 || HcclResult::HCCL_SUCCESS; }
"""


def test_installed_files(tutti, tmp_path):
    build, prefix = tutti.binary.parent, tmp_path / "prefix"
    run(tutti, "cmake", "--install", build, "--prefix", prefix)
    lib = next(prefix.glob("lib*/**/libhccl.so")).parent
    headers = "".join(path.read_text() for path in prefix.glob("include/[ah]c*/*.h"))
    declared = set(re.findall(r"^\w[\w ]* \*?((?:Hccl|acl)\w+) \(", headers, re.MULTILINE))
    own = "".join(path.read_text() for path in prefix.glob("include/tutti/*.h"))
    declared |= set(re.findall(r"\b(tutti_job_\w+) \(", own))
    for name, wanted in [("hccl", declared), ("ascendcl", {s for s in declared if s[0] == "a"})]:
        symbols = run(tutti, "nm", "-D", "--defined-only", lib / f"lib{name}.so").stdout
        assert set(symbols.split()[2::3]) == wanted
    assert "simgrid" not in run(tutti, "ldd", lib / "libhccl.so").stdout

    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{prefix}/include", f"-L{lib}"]
    flags += re.findall(r"-fsanitize=[a-z,]+", (build / "compile_commands.json").read_text())[:1]
    flags += [f"-Wl,-rpath,{lib}", "-o", tmp_path / "a.out"]
    cc, cxx = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
    (tmp_path / "layout.cc").write_text(LAYOUT)
    run(tutti, cxx, "-std=c++14", tmp_path / "layout.cc", *flags, "-lascendcl")
    run(tutti, tmp_path / "a.out", env={"ASCEND_RT_VISIBLE_DEVICES": "2,5,3"})
    run(tutti, cc, "-std=c99", ROOT / "examples/allreduce.c", *flags, "-lhccl", "-lascendcl")
    assert "rank 2: 3 6 9 12\n" in tutti("launch", "-n", 3, "--", tmp_path / "a.out").stdout
    run(tutti, cc, ROOT / "examples/threads.c", *flags, "-lascendcl", "-lhccl", "-pthread")
    assert "rank 0 received 3\n" in run(tutti, tmp_path / "a.out").stdout
