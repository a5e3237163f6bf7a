#!/usr/bin/env python3
"""Prints two tables of docs/internals/accuracy.md: tuned over the bound, and auto over tuned."""

import argparse
import json
import statistics
import subprocess
from collections.abc import Iterable
from typing import Any

PRESETS = [
    "ascend-910b",
    "ascend-a3",
    "ascend-950",
    "dgx-a100",
    "dgx-h100",
    "dgx-b200",
    "mi300x",
    "pcie-box",
]
OPERATORS = [
    "allreduce",
    "reduce",
    "broadcast",
    "scatter",
    "allgather",
    "allgatherv",
    "reducescatter",
    "reducescatterv",
    "alltoall",
    "alltoallv",
    "alltoallvc",
    "sendrecv",
    "barrier",
]


def results(tutti: str, command: str, preset: str, op: str, sizes: str) -> list[dict[str, Any]]:
    options = ["--cluster", preset, "--op", op, "--bytes", sizes, "--format", "json"]
    options += ["--for", "tutti"]
    done = subprocess.run([tutti, command, *options], capture_output=True, check=True)
    return list(json.loads(done.stdout)["results"])


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(corner: str) -> None:
    print_row([corner, *PRESETS])
    print("|---" + "|--:" * len(PRESETS) + "|")


def over_bound(tutti: str, preset: str, op: str) -> str:
    (tuned,) = results(tutti, "tune", preset, op, "1GB")
    if op == "barrier":
        return f"{tuned['time_us']:.0f} µs"
    return f"{tuned['time_us'] / tuned['bound_us']:.2f}"


def auto_over_tuned(tutti: str, preset: str, op: str) -> float:
    auto, tuned = (results(tutti, name, preset, op, "1KiB..1GiB") for name in ("sim", "tune"))
    pairs = zip(auto, tuned, strict=True)
    return statistics.geometric_mean(a["time_us"] / t["time_us"] for a, t in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["bound", "auto"])
    parser.add_argument("--op", default="allreduce", help="operators of the auto table")
    parser.add_argument("--tutti", default="build/tutti")
    args = parser.parse_args()

    if args.table == "bound":
        print_header("tuned / bound")
        for op in OPERATORS:
            print_row([op, *(over_bound(args.tutti, preset, op) for preset in PRESETS)])
        return
    print_header("auto / tuned")
    for op in args.op.split(","):
        print_row([op, *(f"{auto_over_tuned(args.tutti, preset, op):.2f}" for preset in PRESETS)])


if __name__ == "__main__":
    main()
