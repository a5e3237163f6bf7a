#!/usr/bin/env python3
"""Times a ring AllReduce in tutti and in SimGrid's SMPI, on the same flat cluster.

Exits with 1 unless the simulated times agree within 1 %, and tutti is 50 times as fast, and 3 times
with --fold off. Those targets are for the default size. Needs smpicc and smpirun, which come with
libsimgrid-dev.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

GIGABYTES_A_SECOND = 25
LATENCY_US = 1.0
MOST_DIFFERENCE = 0.01
LEAST_SPEEDUPS = {"auto": 50, "off": 3}
TIMEOUT_S = 1800

# Shared buffers spare SMPI the copying. No barrier comes first: all ranks start at one instant.
PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>

int main (int argc, char **argv)
{
  int rank;
  double slowest;

  MPI_Init (&argc, &argv);
  MPI_Comm_rank (MPI_COMM_WORLD, &rank);
  float *input = SMPI_SHARED_MALLOC (BYTES), *output = SMPI_SHARED_MALLOC (BYTES);
  double seconds = -MPI_Wtime ();
  MPI_Allreduce (input, output, BYTES / sizeof (float), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  seconds += MPI_Wtime ();
  MPI_Reduce (&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf ("%.9f\n", slowest * 1e6);
  SMPI_SHARED_FREE (input);
  SMPI_SHARED_FREE (output);
  return MPI_Finalize ();
}
"""

# A route has two links, so each has half the latency.
PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="flat" prefix="node" suffix="" radical="0-{last}" speed="1Gf" bw="{rate}GBps"
           lat="{latency}us" sharing_policy="SPLITDUPLEX"/>
</platform>
"""

# The ring, plain latency plus max-min sharing as in tutti, and no work that SMPI can do without.
SMPI_SETTINGS = {
    "smpi/allreduce": "lr",
    "smpi/reduce": "binomial",
    "network/model": "CM02",
    "network/crosstraffic": "0",
    "network/TCP-gamma": "1e18",
    "surf/precision": "1e-12",
    "smpi/simulate-computation": "no",
    "smpi/wtime": "0",
    "smpi/privatization": "no",
    "contexts/stack-size": "256",
}


class Timing(NamedTuple):
    simulated_us: float
    wall_s: float


def run(command: list[str], folder: Path) -> tuple[str, float]:
    """Returns the command's output and how long it took."""
    start = time.perf_counter()
    # timeout ends the whole process group, and so the simulator that smpirun starts.
    done = subprocess.run(
        ["timeout", str(TIMEOUT_S), *command],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout, time.perf_counter() - start


def time_smpi(ranks: int, size: int, folder: Path) -> Timing:
    platform = PLATFORM.format(last=ranks - 1, rate=GIGABYTES_A_SECOND, latency=LATENCY_US / 2)
    (folder / "platform.xml").write_text(platform)
    (folder / "hosts").write_text("".join(f"node{rank}\n" for rank in range(ranks)))
    (folder / "allreduce.c").write_text(PROGRAM)
    run(["smpicc", "-O2", f"-DBYTES={size}L", "allreduce.c", "-o", "allreduce"], folder)

    command = ["smpirun", "-np", str(ranks), "-platform", "platform.xml", "-hostfile", "hosts"]
    command += [f"--cfg={key}:{value}" for key, value in SMPI_SETTINGS.items()]
    output, wall_s = run([*command, "--log=root.thres:error", "./allreduce"], folder)
    return Timing(float(output), wall_s)


def time_tutti(tutti: Path, ranks: int, size: int, fold: str, folder: Path) -> Timing:
    nic = {"bandwidth": f"{GIGABYTES_A_SECOND} GB/s", "latency": f"{LATENCY_US} us"}
    cluster = {"nodes": ranks, "devices_per_node": 1, "nic": nic}
    (folder / "cluster.json").write_text(json.dumps(cluster))

    command = [str(tutti), "sim", "--cluster", "cluster.json", "--op", "allreduce"]
    command += ["--algo", "ring", "--bytes", str(size), "--fold", fold, "--format", "json"]
    output, wall_s = run(command, folder)
    return Timing(json.loads(output)["results"][0]["time_us"], wall_s)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=Path(__file__).parents[2] / "build/tutti")
    parser.add_argument("--ranks", type=int, default=512)
    parser.add_argument("--bytes", type=int, default=1 << 20)
    arguments = parser.parse_args()

    if arguments.ranks < 2 or not 0 < arguments.bytes < 1 << 33:
        parser.error("give at least 2 ranks, and fewer bytes than 8 GiB")
    if arguments.bytes % (4 * arguments.ranks) != 0:
        parser.error("--bytes must be 4 times a multiple of --ranks, or SMPI leaves its ring")
    for program in ("smpicc", "smpirun", str(arguments.tutti.resolve())):
        if shutil.which(program) is None:
            parser.error(f"{program} is missing; run scripts/setup.sh")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    ranks, size = arguments.ranks, arguments.bytes
    met = True

    with tempfile.TemporaryDirectory() as folder:
        smpi = time_smpi(ranks, size, Path(folder))
        print(f"{'SMPI':18} {smpi.simulated_us:10.2f} us simulated in {smpi.wall_s:7.3f} s")
        for fold, least in LEAST_SPEEDUPS.items():
            ours = time_tutti(arguments.tutti.resolve(), ranks, size, fold, Path(folder))
            difference = ours.simulated_us / smpi.simulated_us - 1
            speedup = smpi.wall_s / ours.wall_s
            met &= abs(difference) <= MOST_DIFFERENCE and speedup >= least
            print(
                f"tutti --fold {fold:5} {ours.simulated_us:10.2f} us simulated in"
                f" {ours.wall_s:7.3f} s: {difference:+.2%}, {speedup:.1f} times as fast"
                f" (target {least})"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
