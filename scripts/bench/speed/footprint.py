"""What a rank costs beside its buffers: memory during a call, and processor time between calls."""

import csv
import os
import subprocess
import sys

from speed.contenders import Programs, through_hccl
from speed.report import markdown, size_name

CASES = [("allreduce", 2, 100 << 20), ("allreduce", 2, 1 << 30)]
CASES += [("alltoall", 2, 100 << 20), ("alltoall", 2, 1 << 30), ("alltoall", 8, 100 << 20)]


def memory_row(programs: Programs, op: str, ranks: int, size: int) -> list[str]:
    command = [programs.tutti, "run", "--ranks", str(ranks), "--op", op, "--bytes", str(size)]
    command += ["--warmup", "0", "--iters", "1", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        rows = list(csv.DictReader(process.stdout or []))
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    scratch = int(rows[0]["scratch_bytes"])
    rest = usage.ru_maxrss * 1024 - 2 * size - scratch
    return [op, str(ranks), size_name(size), f"{scratch / 2**20:.1f}", f"{rest / 2**20:.1f}"]


def table(programs: Programs) -> str:
    header = ["Operator", "Ranks", "Size", "Scratch (MiB)", "All but buffers and scratch (MiB)"]
    (idle,) = through_hccl(programs, "idle", "8").measure()
    return (
        "### A rank's peak resident memory\n\n"
        + markdown(header, [memory_row(programs, *case) for case in CASES], n_texts=1)
        + f"In one idle second, from 0.1 s after its last call, a process with a libhccl\n"
        f"communicator used {idle:.0f} µs of processor time.\n"
    )
