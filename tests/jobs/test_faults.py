"""One fault of each kind in a libhccl job. scripts/validate/faults.py draws many more."""

import re
import sys

import pytest
from processes import SCRIPTS, run_on_rig

sys.path.insert(0, str(SCRIPTS / "validate"))
from faults import LIMIT, Fault, inflict  # noqa: E402

FAULTS = {
    "rank 0 before it listens": Fault("joining", 0, straggler=1),
    "before it calls": Fault("spawned", 2, meeting="root"),
    "with a late rank": Fault("joining", 1, meeting="root", straggler=3, unaided=True),
    "the root, with a late rank": Fault("joining", 0, meeting="root", straggler=3, unaided=True),
    "while links open": Fault("joined", 7, ranks=8, nodes=1, count=1),
    "in a message": Fault("joined", 3, count=1 << 19, delay=0.05, extras=("subgroup",)),
    "rank 0, whose child lives on": Fault("joined", 0, delay=0.02, extras=("fork",)),
    "frozen": Fault("joined", 1, delay=0.02, freeze=True),
}


@pytest.mark.parametrize("name", FAULTS)
def test_survivors_name_the_rank_and_carry_on(tutti, name):
    assert inflict(tutti.binary.parent, FAULTS[name]) < LIMIT


def test_a_full_control_group_gives_the_bytes_needed(tutti):
    """The group is a mock with 300 kB to spare, under the names of both versions."""
    script = r"""
        mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory
        echo 1300000 | tee memory.max >memory/memory.limit_in_bytes
        printf 'anon 0\nshmem 1000000\ntotal_rss 0\ntotal_shmem 1000000\n' >memory.stat
        cp memory.stat memory; "$@"
    """
    program = [tutti.binary.parent / "tests/jobs/survivor", "table", 1, 1]
    job = tutti.command("launch", "-n", 2, "--", *program)
    said = run_on_rig(tutti, "hosts", 0, "sh", "-ec", script, "-", *job, status=1).stdout
    assert len(re.findall(r" error .*reserve \d+ bytes of shared memory", said)) == 2, said
