"""`tutti run` and a libhccl program under a real mpirun and a real Slurm, on private hosts."""

import json
import shlex
import shutil

import pytest
from processes import run_on_rig

MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca plm_rsh_agent on"
ACROSS = "--mca oob_tcp_if_include 10.0.0.0/24 --host h0:2,h1:2 -x MASTER_ADDR=h0"


def check_jobs(tutti, rig, one_host, two_hosts):
    """Starts two ranks with the command `one_host`, and four with `two_hosts`."""
    run = shlex.join(tutti.command("run", "--bytes", "64KiB", "--iters", 3, "--format", "json"))
    program = shlex.quote(str(tutti.binary.parent / "tests/jobs/survivor"))
    script = f"""
        {one_host} {run} >one
        {two_hosts} {run} >two
        {one_host} {program} root 5000 6 >ranks; rm world
        {two_hosts} {program} root 5000 6 >>ranks
        {two_hosts} {program} launcher 5000 6 >>ranks
    """
    done = run_on_rig(tutti, *rig, "sh", "-ec", script)
    for name, shape in (("one", (1, 2, "shm")), ("two", (2, 2, "shm+tcp"))):
        (row,) = json.loads((tutti.folder / name).read_text())["results"]
        assert (row["nodes"], row["devices_per_node"], row["transport"]) == shape
        assert row["wrong"] == 0
    assert (tutti.folder / "ranks").read_text().count("finished") == 2 + 4 + 4
    assert "open to its network" not in done.stderr


def test_mpirun(tutti):
    if shutil.which("mpirun.openmpi") is None:
        pytest.skip("needs Open MPI")
    check_jobs(tutti, ("hosts", 2), f"{MPIRUN} -n 2", f"{MPIRUN} {ACROSS}")


def test_slurm(tutti):
    check_jobs(tutti, ("slurm",), "srun -N 1 -n 2", "srun -N 2 --ntasks-per-node 2")
