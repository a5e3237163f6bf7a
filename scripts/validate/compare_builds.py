#!/usr/bin/env python3
"""Checks that two builds give the same hashes and times for all presets, operators and algorithms.

Use it after a change that is meant to leave behaviour as it was.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
OPERATORS = (
    "allreduce reduce broadcast scatter allgather allgatherv reducescatter reducescatterv alltoall "
    "alltoallv alltoallvc sendrecv barrier"
).split()
# No preset has both a mesh and a switch, which `concurrent` needs.
UBX = {"kind": "ubx", "bandwidth": "28 GB/s", "island": 4, "switch": {"bandwidth": "50 GB/s"}}
UBX_NODE = ("--nodes", "1", "--devices-per-node", "4", "--set", f"intra={json.dumps(UBX)}")


def ask(binary: Path, *words: str) -> Any:
    done = subprocess.run(
        [binary, *words, "--format=json"], capture_output=True, text=True, check=False, timeout=600
    )
    return json.loads(done.stdout) if done.returncode == 0 else done.returncode


def cases(binary: Path, nodes: str, sizes: str) -> Iterator[list[str]]:
    served = {"auto": set(OPERATORS), "vendor": set(OPERATORS)}
    for algorithm in next(iter(ask(binary, "algos").values())):
        served.setdefault(algorithm["name"], set()).update(algorithm["operators"])
    for preset in sorted((ROOT / "topologies/presets").glob("*.json")):
        for algo, operators in served.items():
            calls = ["--op", ",".join(sorted(operators)), "--bytes", sizes, "--algo", algo]
            cluster = ["--cluster", preset.stem, "--nodes", nodes]
            yield ["sim", *cluster, *(UBX_NODE if algo == "concurrent" else ()), *calls]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("--nodes", default="3")
    parser.add_argument("--bytes", default="3000,1MiB,300MB")
    options = parser.parse_args()
    n_rows = n_refused = n_different = 0
    for words in cases(options.before, options.nodes, options.bytes):
        before, after = ask(options.before, *words), ask(options.after, *words)
        n_refused += isinstance(before, int)
        n_rows += 0 if isinstance(before, int) else len(before["results"])
        n_different += before != after
        if before != after or isinstance(before, int):
            print("different:" if before != after else "refused by both:", *words, flush=True)
    print(f"{n_rows} rows compared; {n_different} commands differ, and {n_refused} are refused")
    return 1 if n_different else 0


if __name__ == "__main__":
    sys.exit(main())
