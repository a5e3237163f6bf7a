"""The installations of MPI, and the settings with which each is tried."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speed.results import CROWDED, Suite

HERE = Path(__file__).resolve().parent
OPEN_MPI, MPICH = "Open MPI", "MPICH"
TIMEOUT_S = 300

# Spares the peers a page fault for each page of their scratch in every call.
HEAP_KEPT = ["env", "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4000000000"]


class Peer(NamedTuple):
    family: str
    version: str
    mpirun: str
    program: str

    @property
    def name(self) -> str:
        return f"{self.family} {self.version}"


def output_of(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(str(error))
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build_peer(mpicc: str, mpirun: str, folder: Path) -> Peer:
    said = output_of([mpirun, "--version"])
    version = re.search(r"\d+\.\d+\.\d+", said)
    if version is None or not ("HYDRA" in said or re.search("Open(RTE| MPI)", said)):
        sys.exit(f"{mpirun} belongs neither to Open MPI nor to MPICH")
    family = MPICH if "HYDRA" in said else OPEN_MPI
    program = folder / f"speed_{family.replace(' ', '').lower()}_{version[0]}"
    # conda's wrappers would look for conda's compiler.
    compiler = ["env", "OMPI_CC=cc", "MPICH_CC=cc", mpicc, "-O2", "-o", str(program)]
    output_of([*compiler, str(HERE / "timer.c"), str(HERE / "mpi.c")])
    return Peer(family, version[0], mpirun, str(program))


def find(prefixes: list[Path], folder: Path) -> list[Peer]:
    """Debian's two, and those under the prefixes."""
    pairs = [(f"mpicc.{flavour}", f"mpirun.{flavour}") for flavour in ("openmpi", "mpich")]
    pairs += [(str(each / "bin/mpicc"), str(each / "bin/mpirun")) for each in prefixes]
    for mpicc, _ in pairs:
        if shutil.which(mpicc) is None:
            sys.exit(f"{mpicc} is missing; run scripts/install.sh speed, and check any --mpi")
    return [build_peer(mpicc, mpirun, folder) for mpicc, mpirun in pairs]


def mca(**settings: str) -> list[str]:
    return [word for setting in settings.items() for word in ("--mca", *setting)]


def open_mpi_launches(peer: Peer, suite: Suite) -> list[list[str]]:
    """Copying through a ring, by a system call, and through UCX each win at some sizes."""
    is_new = int(peer.version.split(".")[0]) >= 5
    start = [peer.mpirun, "--allow-run-as-root", "-np", str(suite.ranks), "--oversubscribe"]
    if not is_new:  # Version 5's launcher refuses this setting.
        start += mca(oob_tcp_if_include="lo")
    start += mca(mpi_yield_when_idle=str(int(suite == CROWDED)))
    if suite.transport == "tcp":
        ways = [mca(pml="ob1", btl="self,tcp", btl_tcp_if_include="lo")]
    elif is_new:
        ways = [mca(pml="ob1", btl="self,sm", smsc=way) for way in ("cma", "^cma")]
    else:
        ways = [
            mca(pml="ob1", btl="self,vader", btl_vader_single_copy_mechanism=way)
            for way in ("cma", "none")
        ]
    if suite == CROWDED:
        blocks = HERE / "blocks.rankfile"
        in_blocks = ["--map-by", f"rankfile:file={blocks}"] if is_new else ["-rf", str(blocks)]
        bindings = [["--bind-to", "core:overload-allowed"], ["--bind-to", "none"], in_blocks]
        return [start + way + binding for way in ways for binding in bindings]
    if is_new and suite.transport == "shm":
        ways.append(
            ["-x", "UCX_TLS=self,sm", *mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any")]
        )
    return [[*start, *way, "--bind-to", "core"] for way in ways]


def mpich_launches(peer: Peer, suite: Suite) -> list[list[str]]:
    start = [peer.mpirun, "-np", str(suite.ranks), "-hosts", "127.0.0.1", "-bind-to", "core"]
    if suite == CROWDED:  # MPICH never yields, and takes a time slice for each message there.
        return []
    has_cma = tuple(map(int, peer.version.split("."))) >= (4, 3)
    if suite.transport == "tcp":
        # conda's build has both, and its UCX does not start over TCP on loopback.
        has_ofi = "ofi" in output_of([str(Path(peer.mpirun).with_name("mpichversion")), "--device"])
        ofi = ["MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"]
        ucx = ["UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo"]
        return [[*(ofi if has_ofi else ucx), "MPIR_CVAR_NOLOCAL=1", *start]]
    return [
        ["UCX_TLS=self,sm", f"MPIR_CVAR_CH4_CMA_ENABLE={cma}", *start] for cma in range(1 + has_cma)
    ]


def commands(peer: Peer, suite: Suite) -> list[list[str]]:
    launches = mpich_launches if peer.family == MPICH else open_mpi_launches
    return [[*HEAP_KEPT, *launch, peer.program] for launch in launches(peer, suite)]
