"""libnccl-tuner-tutti.so, called as NCCL calls it. The numbers are those of NCCL's source."""

import subprocess

import pytest
from gpu_plans import entry, write_plan

BROADCAST, REDUCE, ALLGATHER, REDUCESCATTER, ALLREDUCE, SEND = 0, 1, 2, 3, 4, 6
TREE, RING, NVLS, NVLS_TREE, PAT = 0, 1, 4, 5, 6
LL, LL128, SIMPLE = range(3)
UNCHANGED = [0]
KIB = 1024


def forces(group, op, pattern, protocol, *sizes):
    parameters = {"pattern": [TREE, RING, NVLS, NVLS_TREE, PAT].index(pattern)}
    return entry(group, op, "vendor", *sizes, parameters=parameters | {"protocol": protocol})


@pytest.fixture
def host(tutti, tmp_path):
    built = tutti.binary.parent

    def call(*numbers, plan="plan.json"):
        command = [built / "tests/nccl/nccl_tuner_host", built / "lib/libnccl-tuner-tutti.so"]
        return subprocess.run(
            [*command, *map(str, numbers)],
            cwd=tmp_path,
            env=tutti.env | {"TUTTI_PLAN": plan},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    return call


@pytest.fixture
def changes(host):
    """Gives the algorithm and protocol that were forced, if any, and the channels."""

    def call(*numbers, **options):
        done = host(*numbers, **options)
        assert done.returncode == 0, done.stderr
        return list(map(int, done.stdout.split()))

    return call


@pytest.fixture(autouse=True)
def plan(tmp_path):
    return write_plan(
        tmp_path / "plan.json",
        *(4, 8),
        forces("32", "allreduce", TREE, SIMPLE, KIB, 128 * KIB),
        entry("32", "allreduce", "vendor", 128 * KIB + 1, 256 * KIB),
        entry("32", "allreduce", "ring", 256 * KIB + 1, 512 * KIB, engine="rounds"),
        forces("32", "allreduce", NVLS_TREE, SIMPLE, 512 * KIB + 1),
        forces("32", "broadcast", RING, SIMPLE),
        forces("32", "reduce", RING, LL),
        forces("32", "reducescatter", RING, LL128),
        forces("4:8", "allgather", PAT, SIMPLE),
        forces("8", "allreduce", NVLS, SIMPLE),
        forces("2:8", "allreduce", TREE, LL),
        forces("2:16", "allreduce", TREE, LL, 0, KIB),
        forces("2:16", "allreduce", RING, SIMPLE, KIB + 1, 2 * KIB),
        entry("2:16", "allreduce", "vendor", 2 * KIB + 1, 3 * KIB),
    )


@pytest.mark.parametrize("version", range(2, 8))
def test_every_interface_forces_the_entry_and_nothing_else(changes, version):
    # The Simple protocol takes a channel for each 32 KiB.
    assert changes(version, 32, 4, ALLREDUCE, 128 * KIB) == [TREE, SIMPLE, 4]
    assert changes(version, 32, 4, ALLREDUCE, KIB) == [TREE, SIMPLE, 1]
    assert changes(version, 32, 4, ALLREDUCE, KIB - 1) == UNCHANGED


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ((32, 4, BROADCAST, 64 * KIB), [RING, SIMPLE, 2]),
        ((32, 4, REDUCE, KIB), [RING, LL, 1]),
        ((32, 4, REDUCESCATTER, KIB), [RING, LL128, 1]),
        ((4, 4, ALLGATHER, KIB), [PAT, SIMPLE, 1]),
        ((8, 1, ALLREDUCE, 2**20), [NVLS, SIMPLE, 0]),
        ((32, 4, ALLREDUCE, 2**20), [NVLS_TREE, SIMPLE, 0]),
        ((32, 4, ALLREDUCE, 200 * KIB), UNCHANGED),  # plain vendor
        ((32, 4, ALLREDUCE, 300 * KIB), UNCHANGED),  # tutti's own schedule
        ((32, 4, ALLREDUCE, 2**31), UNCHANGED),
        ((32, 4, ALLGATHER, KIB), UNCHANGED),
        ((32, 4, SEND, KIB), UNCHANGED),
        ((32, 8, ALLREDUCE, KIB), UNCHANGED),
        ((16, 2, ALLREDUCE, KIB), UNCHANGED),
        ((4, 1, ALLGATHER, KIB), UNCHANGED),
        ((32, 4, ALLREDUCE, KIB, TREE, SIMPLE, -1), UNCHANGED),
        ((32, 4, REDUCE, KIB, RING, LL, 102400), UNCHANGED),  # as for 8-bit floats
        ((32, 4, REDUCE, KIB, RING, LL, 500), [RING, LL, 1]),
    ],
)
def test_a_call_gets_its_entry_if_nccl_can_use_it(changes, call, expected):
    assert changes(5, *call) == expected


def test_groups_that_look_alike_are_followed_only_where_they_agree(changes):
    found = [changes(5, 2, 2, ALLREDUCE, size * KIB) for size in (1, 2, 3, 4)]
    assert found == [[TREE, LL, 1], UNCHANGED, UNCHANGED, [TREE, LL, 1]]


def test_the_oldest_interface_gets_only_what_is_surely_usable(changes):
    assert changes(2, 32, 4, REDUCESCATTER, KIB) == UNCHANGED
    assert changes(2, 4, 4, ALLGATHER, KIB) == UNCHANGED
    assert changes(2, 8, 1, ALLREDUCE, KIB) == [NVLS, SIMPLE, 0]
    assert changes(2, 8, 1, ALLREDUCE, KIB, NVLS, SIMPLE, -1) == UNCHANGED


@pytest.mark.parametrize("name", ["missing.json", "broken.json"])
def test_a_plan_that_cannot_be_read_fails_the_communicator(host, tmp_path, name):
    (tmp_path / "broken.json").write_text("{")
    done = host(4, 32, 4, ALLREDUCE, KIB, plan=name)
    assert done.returncode == 5  # ncclInvalidUsage
    assert any(line.startswith("level 2") and name in line for line in done.stderr.splitlines())


def test_without_a_plan_it_warns_and_changes_nothing(host):
    done = host(5, 32, 4, ALLREDUCE, KIB, plan="")
    assert (done.returncode, done.stdout) == (0, "0\n")
    assert "TUTTI_PLAN is not set" in done.stderr
