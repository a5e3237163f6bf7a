#!/usr/bin/env python3
"""Lists where `--algo vendor` predicts that twice the bytes take under 0.9 times as long.

It checks every preset, and exits with status 1 if it finds such a step.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPERATORS = "allreduce,allgather,reducescatter,broadcast,reduce,alltoall,sendrecv"
LEAST_RATIO = 0.9
STEP = "{bytes} bytes take {time_us:.0f} us by {vendor_choice}"
TIMEOUT_SECONDS = 600


def find_drops(tutti: Path, preset: str, nodes: str, op: str, sizes: str) -> Iterator[str]:
    command = [str(tutti), "sim", "--cluster", preset, "--nodes", nodes, "--algo", "vendor"]
    command += ["--op", op, "--bytes", sizes, "--format", "json"]
    rows = json.loads(subprocess.check_output(command, timeout=TIMEOUT_SECONDS))["results"]
    for pair in zip(rows, rows[1:]):
        if pair[1]["time_us"] < LEAST_RATIO * pair[0]["time_us"]:
            step = ", but ".join(STEP.format(**row) for row in pair)
            yield f"{op} on {nodes} x {preset}: {step}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=ROOT / "build/tutti")
    parser.add_argument("--only", default="*", help="a pattern for the presets' names")
    parser.add_argument("--nodes", default="1,2,4,16")
    parser.add_argument("--op", default=OPERATORS)
    parser.add_argument("--bytes", default="1KiB..4GiB")
    options = parser.parse_args()
    presets = sorted(p.stem for p in (ROOT / "topologies/presets").glob(f"{options.only}.json"))
    if not presets:
        parser.error(f"no preset matches {options.only}")
    status = 0
    for case in product(presets, options.nodes.split(","), options.op.split(",")):
        for drop in find_drops(options.tutti.resolve(), *case, options.bytes):
            print(drop, flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
