#!/usr/bin/env python3
"""Usage: scripts/bench/preload.py [BUILD]

Prints the time that libtutti-nccl adds to calls that it passes on. It needs no GPU: the library
behind it returns at once. The plan also has schedules, so that groups are held.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def write_plan(path: Path) -> None:
    cluster = json.loads((ROOT / "topologies/presets/dgx-h100.json").read_text())
    cluster |= {"nodes": 1, "devices_per_node": 2}
    cluster["nic"]["per_node"] = 2
    entries = [
        {"op": op, "group": "2", "min_bytes": 2**power, "max_bytes": 2 ** (power + 1) - 1}
        | {"algo": "vendor" if power < 20 else "ring"}
        for op in ("allreduce", "allgather", "reducescatter", "broadcast")
        for power in range(10, 35)
    ]
    path.write_text(json.dumps({"version": 1, "cluster": cluster, "entries": entries}))


def times(build: Path, **settings: str) -> dict[str, float]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("TUTTI_")}
    timer = build / "tests/nccl/preload_timer"
    lines = subprocess.check_output([timer], env=env | settings, text=True).splitlines()
    return {name: float(time) for name, time in (line.split("\t") for line in lines)}


def main() -> None:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build").resolve()
    targets = ["--target", "preload_timer", "tutti-nccl"]
    subprocess.run(["cmake", "--build", str(build), *targets], check=True, stdout=sys.stderr)
    preload = str(build / "lib/libtutti-nccl.so")
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder) / "plan.json"
        write_plan(plan)
        bare = times(build)
        idle = times(build, LD_PRELOAD=preload)
        planned = times(build, LD_PRELOAD=preload, TUTTI_PLAN=str(plan))
    print(f"{'added time (ns)':32}{'no plan':>10}{'plan':>10}")
    for name, time in bare.items():
        print(f"{name:32}{idle[name] - time:10.0f}{planned[name] - time:10.0f}")


if __name__ == "__main__":
    main()
