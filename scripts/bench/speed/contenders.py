"""How each library is built, started and set up."""

import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speed.results import CROWDED, HCCL, RUN, SHM, Suite, Times

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PEERS = OPEN_MPI, MPICH = "Open MPI", "MPICH"
TIMEOUT_S = 300

# Spares the peers a page fault for each page of their scratch in every call.
HEAP_KEPT = ["env", "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4000000000"]

# The least that the ranks must write in all, in buffers of the size: (sums, copies).
LEAST_WORK = {
    "allreduce": (1, 1),
    "reduce": (1, 0),
    "allgather": (0, 2),
    "reducescatter": (1, 0),
    "broadcast": (0, 1),
    "alltoall": (0, 2),
}


class Programs(NamedTuple):
    tutti: str
    hccl: str
    limit: str
    open_mpi: str
    mpich: str


def keep_to_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def output_of(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(str(error))
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def rows_of(command: Sequence[str]) -> list[dict[str, str]]:
    return list(csv.DictReader(output_of(command).splitlines()))


class Contender(NamedTuple):
    name: str
    command: tuple[str, ...]

    def measure(self) -> Times:
        return [float(row["time_us"]) for row in rows_of(self.command)]


def build_peer(flavour: str, folder: Path) -> str:
    program, sources = folder / f"speed_{flavour}", [HERE / "timer.c", HERE / "mpi.c"]
    if shutil.which(f"mpicc.{flavour}") is None:
        sys.exit(f"mpicc.{flavour} is missing; run scripts/install.sh speed")
    if not program.exists() or any(s.stat().st_mtime > program.stat().st_mtime for s in sources):
        output_of([f"mpicc.{flavour}", "-O2", "-o", str(program), *map(str, sources)])
    return str(program)


def build(folder: Path) -> Programs:
    output_of(["cmake", "--build", str(folder), "--target", "tutti", "speed_hccl", "speed_limit"])
    own = folder / "scripts/bench/speed"
    return Programs(
        str(folder / "tutti"),
        str(own / "speed_hccl"),
        str(own / "speed_limit"),
        build_peer("openmpi", own),
        build_peer("mpich", own),
    )


def open_mpi_settings(suite: Suite) -> list[dict[str, str]]:
    """Copying through a ring and by a system call each win at some sizes, as may binding."""
    ways = ["none"] if suite.transport == "tcp" else ["cma", "none"]
    policies = ["core:overload-allowed", "none"] if suite == CROWDED else ["core"]
    bindings = [{"hwloc_base_binding_policy": policy} for policy in policies]
    if suite == CROWDED:
        bindings.append({"rmaps_rank_file_path": str(HERE / "blocks.rankfile")})
    return [{"btl_vader_single_copy_mechanism": way, **bound} for way in ways for bound in bindings]


def open_mpi(suite: Suite, settings: dict[str, str]) -> list[str]:
    settings = {
        "pml": "ob1",
        "btl": "self,tcp" if suite.transport == "tcp" else "self,vader",
        "btl_tcp_if_include": "lo",
        "oob_tcp_if_include": "lo",
        "mpi_yield_when_idle": str(int(suite == CROWDED)),
        **settings,
    }
    command = ["mpirun.openmpi", "--allow-run-as-root", "-np", str(suite.ranks)]
    command.append("--oversubscribe")
    return command + [word for setting in settings.items() for word in ("--mca", *setting)]


def mpich(suite: Suite) -> list[str]:
    command = ["mpirun.mpich", "-np", str(suite.ranks), "-hosts", "127.0.0.1", "-bind-to", "core"]
    if suite.transport == "shm":
        return ["UCX_TLS=self,sm", *command]
    return ["UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo", "MPIR_CVAR_NOLOCAL=1", *command]


def through_hccl(programs: Programs, op: str, sizes: str) -> Contender:
    return Contender(HCCL, (programs.tutti, "launch", "-n", "2", "--", programs.hccl, op, sizes))


def of_suite(programs: Programs, suite: Suite, op: str, sizes: list[int]) -> list[Contender]:
    listed = ",".join(map(str, sizes))
    run = [programs.tutti, "run", "--ranks", str(suite.ranks), "--transport", suite.transport]
    contenders = [Contender(RUN, (*run, "--op", op, "--bytes", listed, "--format", "csv"))]
    if suite == SHM and op == "allreduce":
        contenders.append(through_hccl(programs, op, listed))
    for settings in open_mpi_settings(suite):
        command = [*HEAP_KEPT, *open_mpi(suite, settings), programs.open_mpi, op, listed]
        contenders.append(Contender(OPEN_MPI, tuple(command)))
    if suite != CROWDED:  # MPICH never yields, and takes a time slice for each message there.
        contenders.append(Contender(MPICH, (*HEAP_KEPT, *mpich(suite), programs.mpich, op, listed)))
    return contenders


def memory_limit(programs: Programs, suite: Suite, op: str, sizes: list[int]) -> Times:
    """The time in which two cores, each with its own memory, could share the least work."""
    rows = rows_of([programs.limit, *(str(size // 2) for size in sizes)])
    adding, copying = (
        [float(row["time_us"]) for row in rows if row["op"] == kind] for kind in ("add", "copy")
    )
    sums, copies = LEAST_WORK[op]
    if suite == CROWDED:  # Reading 8 inputs and writing 8 outputs is the traffic of 8 copies.
        sums, copies = 0, suite.ranks
    return [sums * add + copies * copy for add, copy in zip(adding, copying)]
