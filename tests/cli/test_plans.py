"""How commands use a plan."""

import json

import pytest

MIB = 1 << 20


@pytest.fixture
def plan(tmp_path, cluster):
    entries = [
        {"op": "allreduce", "max_bytes": 4095, "algo": "nhr", "tuned": [{"bytes": 64}]},
        {
            "op": "allreduce",
            "min_bytes": "4 KiB",
            "max_bytes": "8 MiB",
            "algo": "parallel{mesh,nhr}",
            "split": 0.75,
            "loop_bytes": "1 MiB",
            "tuned": [{"bytes": 4 * MIB}],
        },
        {"group": "2:4", "op": "allgather", "algo": "auto", "tuned": [{"bytes": 1024}]},
    ]
    path = tmp_path / "plan.json"
    described = json.loads(cluster().read_text())
    path.write_text(json.dumps({"version": 1, "cluster": described, "entries": entries}))
    return path


def test_a_plan_alone_goes_through_its_tuned_sizes(tutti, plan):
    def cases(*args):
        rows = tutti.results("sim", "--plan", plan, *args)
        return [(row["op"], row["group"], row["bytes"]) for row in rows]

    world = [("allreduce", None, 64), ("allreduce", None, 4 * MIB)]
    groups = [("allgather", "2:4", 1024)]
    assert cases() == world + groups
    assert cases("--op", "allreduce") == world
    assert cases("--group", "2:4") == groups
    assert cases("--bytes", 5000) == [("allreduce", None, 5000)]


def test_an_entry_gives_what_its_options_would(tutti, plan, cluster):
    options = ("--algo", "parallel", "--split", 0.75, "--loop", "1MiB")
    direct = tutti.result("sim", "--cluster", cluster(), "--bytes", "3MiB", *options)
    assert tutti.result("sim", "--plan", plan, "--bytes", "3MiB") == direct
    assert tutti.result("sim", "--plan", plan, "--bytes", "3MiB", "--algo", "parallel") == direct
    assert tutti("sim", "--plan", plan, "--cluster", cluster()).stderr == ""


@pytest.mark.parametrize("command", ["sim", "verify"])
@pytest.mark.parametrize(
    ("args", "covered"),
    [
        ("--op reduce", "allreduce from 0 B to 8 MiB on all 8 ranks"),
        ("--op reduce --bytes 64", "does not cover reduce of 64 B"),
        ("--bytes 9MiB", "does not cover allreduce of 9 MiB"),
        ("--group 4", "in groups of 2:4"),
        ("--op allgather --bytes 1KiB", "in groups of 2:4"),
        ("--nodes 3", "does not cover 12 ranks; it covers 8"),
        ("--cluster ascend-910b --nodes 2", "does not cover 16 ranks"),
        ("--bytes 4MiB --buffer 4KiB", "the plan needs"),
    ],
)
def test_what_a_plan_does_not_cover_is_refused(tutti, plan, command, args, covered):
    assert covered in tutti.refuses(command, "--plan", plan, *args.split())


def test_ranks_must_be_the_plans(tutti, plan):
    assert "the plan covers 8 ranks" in tutti.refuses("verify", "--plan", plan, "--ranks", 4)
    tutti("verify", "--plan", plan, "--ranks", 8)


def test_options_win_over_the_plan_and_say_so(tutti, plan):
    args = ("sim", "--plan", plan, "--bytes", "4MiB")
    planned, changed = tutti.result(*args), tutti.result(*args, "--split", 0.25)
    assert (changed["split"], changed["loop_bytes"]) == (0.25, MIB)
    assert changed["schedule_hash"] != planned["schedule_hash"]
    assert tutti.result(*args, "--algo", "ring")["algo"] == "ring"
    assert tutti.result(*args, "--set", "nic.bandwidth=1GB/s")["time_us"] > planned["time_us"]
    assert "--split overrides the plan" in tutti(*args, "--split", 0.25).stderr
    assert "cluster given overrides" in tutti(*args, "--set", "nic.latency=9us").stderr


def test_a_faulty_plan_names_its_file_and_key(tutti, plan):
    plan.write_text(plan.read_text().replace('"split"', '"spilt"'))
    assert "plan.json: entries[1].spilt" in tutti.refuses("sim", "--plan", plan)
    assert "absent.json" in tutti.refuses("sim", "--plan", "absent.json")
