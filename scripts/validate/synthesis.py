#!/usr/bin/env python3
"""Tunes large calls, and prints each time over its optimum or bound, with the seconds it took.

`graphs FOLDER` takes the graphs that FOLDER/optima.csv lists, at 4 GB. `presets` takes each preset
without its costs, at 1 GB, both whole and with one failed link.
"""

from __future__ import annotations

import argparse
import csv
import json
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
ON_GRAPHS = "allgather,reducescatter,broadcast,allreduce,alltoall"
ON_PRESETS = ON_GRAPHS + ",reduce,scatter,allgatherv,reducescatterv,alltoallv,alltoallvc,sendrecv"
LINK_FIELDS = ("nodes", "devices_per_node", "intra", "nic", "fabric")
TIMEOUT_SECONDS = 600


def tune(tutti: Path, cluster: Path, op: str, size: str) -> tuple[dict[str, Any], float]:
    """Returns the result, and the processor time."""
    command = [str(tutti), "tune", "--cluster", str(cluster), "--op", op, "--bytes", size]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    done = subprocess.run(
        [*command, "--format", "json"], capture_output=True, timeout=TIMEOUT_SECONDS, check=True
    )
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return json.loads(done.stdout)["results"][0], seconds


def check_graphs(options: argparse.Namespace) -> None:
    print("graph,op,algo,time_over_optimum,bound_over_optimum,seconds")
    with (options.folder / "optima.csv").open() as lines:
        graphs = [row for row in csv.DictReader(lines) if Path(row["name"]).match(options.only)]
    for graph in graphs:
        for op in (options.op or ON_GRAPHS).split(","):
            parts = ["allgather", "reducescatter"] if op == "allreduce" else [op]
            if int(graph["devices"]) > 64 and op != "allgather":
                continue
            optimum = 4e6 * sum(float(graph[f"{part}_s_per_gb"]) for part in parts)
            row, seconds = tune(options.tutti, options.folder / f"{graph['name']}.json", op, "4GB")
            ratios = f"{row['time_us'] / optimum:.3f},{row['bound_us'] / optimum:.3f}"
            print(f'{graph["name"]},{op},"{row["algo"]}",{ratios},{seconds:.1f}', flush=True)


def bare_clusters(preset: Path) -> dict[str, dict[str, Any]]:
    """By the link that has failed. Links keep their data sheet's rates."""
    whole = {
        key: value for key, value in json.loads(preset.read_text()).items() if key in LINK_FIELDS
    }
    for key, latency in (("intra", "1 us"), ("nic", "3 us")):
        whole[key] = {"latency": latency} | whole[key]
        whole[key].pop("efficiency", None)
        whole[key].pop("ramp", None)
    faults: dict[str, Any] = {}
    if whole["nodes"] > whole["intra"].get("nodes", 1):
        faults["nic"] = 1
    if whole["intra"]["kind"] == "mesh":
        faults["mesh"] = [1, 2]
    return {"none": whole} | {
        part: whole | {"faults": [{"node": 0, part: which, "failed": True}]}
        for part, which in faults.items()
    }


def check_presets(options: argparse.Namespace) -> None:
    print("preset,failed,op,algo,time_over_bound,seconds")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cluster.json"
        for preset in sorted((ROOT / "topologies/presets").glob(f"{options.only}.json")):
            for failed, cluster in bare_clusters(preset).items():
                path.write_text(json.dumps(cluster))
                for op in (options.op or ON_PRESETS).split(","):
                    row, seconds = tune(options.tutti, path, op, "1GB")
                    result = f'"{row["algo"]}",{row["time_us"] / row["bound_us"]:.3f},{seconds:.1f}'
                    print(f"{preset.stem},{failed},{op},{result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=ROOT / "build/tutti")
    parser.add_argument("--only", default="*", help="a pattern for the clusters' names")
    parser.add_argument("--op", help="a list of operators")
    kinds = parser.add_subparsers(required=True)
    graphs = kinds.add_parser("graphs")
    graphs.add_argument("folder", type=Path)
    graphs.set_defaults(check=check_graphs)
    kinds.add_parser("presets").set_defaults(check=check_presets)
    options = parser.parse_args()
    options.check(options)


if __name__ == "__main__":
    main()
