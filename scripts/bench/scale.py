#!/usr/bin/env python3
"""Times the simulator on large and imperfect clusters, and plots how its cost grows.

Prints a Markdown row for each case. Times are processor times, so other load matters little. Exits
with 1 if a case fails or misses its target.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

TIMEOUT_S = 120
MOST_MEGABYTES = 2000
PLOTTED_NODES = [8 << i for i in range(12)]

SIM = "sim --cluster dgx-h100 --bytes 1GiB"
HASHED = "--set fabric.ecmp.uplinks=32"
SCATTERED = "--set fabric.scatter=1 --set fabric.oversubscription=4"
STEP = (
    "capacity --cluster dgx-h100 --model llama3-405b --tp 8 --pp 16 --vpp 8 --dp 128"
    " --global-batch 2048 --nodes 2048"
)
FLAT = {"nodes": 1000, "devices_per_node": 1, "nic": {"bandwidth": "25 GB/s", "latency": "1 us"}}


def slow_nics(count: int, nodes: int) -> str:
    """NICs at half speed, spread over the nodes and the rails."""
    faults = [
        {"node": (2 * i + 1) * nodes // (2 * count), "nic": (3 * i + 1) % 8, "factor": 0.5}
        for i in range(count)
    ]
    return f"--set {shlex.quote('faults=' + json.dumps(faults))}"


class Case(NamedTuple):
    title: str
    command: str
    most_seconds: float


CASES = [
    Case("AllReduce, 2,048 nodes, perfect", f"{SIM} --nodes 2048", 10),
    Case("AllReduce, 2,048 nodes, two slow NICs", f"{SIM} --nodes 2048 {slow_nics(2, 2048)}", 10),
    Case("AllReduce, 2,048 nodes, hashed", f"{SIM} --nodes 2048 {HASHED}", 10),
    Case("AllGather, 2,048 nodes, scattered", f"{SIM} --nodes 2048 --op allgather {SCATTERED}", 10),
    Case("Broadcast, 2,048 nodes", f"{SIM} --nodes 2048 --op broadcast", 10),
    Case("Llama 3 405B, 2,048 nodes, perfect", STEP, 10),
    Case("Llama 3 405B, 2,048 nodes, two slow NICs", f"{STEP} {slow_nics(2, 2048)}", 10),
    Case("AlltoAll, 128 nodes, hashed", f"{SIM} --nodes 128 --op alltoall {HASHED}", 10),
    Case("AlltoAllV, 128 nodes", f"{SIM} --nodes 128 --op alltoallv", 10),
    Case("AllReduce, 131,072 nodes, perfect", f"{SIM} --nodes 131072", 5),
    Case(
        "AllReduce, 16,384 nodes, ten slow NICs", f"{SIM} --nodes 16384 {slow_nics(10, 16384)}", 30
    ),
    Case(
        "AllGather of 8 MiB, 64 nodes",
        "sim --cluster dgx-h100 --nodes 64 --op allgather --bytes 8MiB",
        2,
    ),
    Case(
        "The fewest nodes for Llama 3 70B",
        "capacity --cluster dgx-h100 --model llama3-70b --target-step 15s",
        2,
    ),
    Case(
        "Ring of 1,000 ranks, `--fold off`",
        "sim --cluster flat.json --algo ring --bytes 1MiB --fold off",
        2.6,
    ),
]


def curves(nodes: int) -> dict[str, str]:
    return {
        "AllReduce": f"{SIM} --nodes {nodes}",
        "AllReduce, two slow NICs": f"{SIM} --nodes {nodes} {slow_nics(2, nodes)}",
        "Broadcast": f"{SIM} --nodes {nodes} --op broadcast",
    }


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    result: dict[str, Any] | None  # None if the command failed


def measure(tutti: Path, command: str, folder: Path) -> Cost:
    line = ["timeout", str(TIMEOUT_S), str(tutti), *shlex.split(command), "--format", "json"]
    path = folder / "output.json"
    with path.open("w") as output, subprocess.Popen(line, cwd=folder, stdout=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
    result = json.loads(path.read_text())["results"][0] if status == 0 else None
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, result)


def prediction(result: dict[str, Any] | None) -> str:
    if result is None:
        return "failed"
    if "time_us" in result:
        return f"{result['time_us'] / 1e3:,.2f} ms"
    return f"{result['step_time_s']:,.3f} s"


def run_cases(tutti: Path, pattern: str, folder: Path) -> bool:
    met = True
    print("| Case | Prediction | Time | Target | Memory |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        if not re.search(pattern, case.title):
            continue
        cost = measure(tutti, case.command, folder)
        met &= cost.result is not None and cost.seconds < case.most_seconds
        met &= cost.megabytes < MOST_MEGABYTES
        print(
            f"| {case.title} | {prediction(cost.result)} | {cost.seconds:.1f} s"
            f" | {case.most_seconds:g} s | {cost.megabytes:,.0f} MB |",
            flush=True,
        )
    return met


def plot(tutti: Path, path: Path, folder: Path) -> bool:
    import matplotlib  # Only --plot needs it.
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tutti", "font.size": 9})
    figure = Figure(figsize=(10, 4), layout="constrained")
    time, memory = figure.subplots(1, 2)
    met = True
    for label in curves(1):
        costs = []
        for nodes in PLOTTED_NODES:
            cost = measure(tutti, curves(nodes)[label], folder)
            print(f"{label}, {nodes} nodes: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")
            met &= cost.result is not None
            costs.append(cost)
        time.loglog(PLOTTED_NODES, [cost.seconds for cost in costs], marker="o", label=label)
        memory.loglog(PLOTTED_NODES, [cost.megabytes for cost in costs], marker="o", label=label)
    for axes, unit in ((time, "processor seconds"), (memory, "peak memory (MB)")):
        top = axes.get_ylim()[1]
        ends = [PLOTTED_NODES[-1] / 64, PLOTTED_NODES[-1]]
        axes.loglog(ends, [top / 64, top], "--", color="grey", label="in proportion to the nodes")
        axes.set_xticks(PLOTTED_NODES[1::2], [f"{n:,}" for n in PLOTTED_NODES[1::2]])
        axes.set_xticks([], minor=True)
        axes.set(xlabel="nodes of dgx-h100", ylabel=unit)
        axes.grid(alpha=0.3)
    time.legend(loc="upper left")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=Path(__file__).parents[2] / "build/tutti")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases, by their titles")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="draw the growth instead")
    arguments = parser.parse_args()
    tutti = arguments.tutti.resolve()
    if not tutti.is_file():
        parser.error(f"{tutti} is missing; run scripts/setup.sh")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "flat.json").write_text(json.dumps(FLAT))
        if arguments.plot:
            return 0 if plot(tutti, arguments.plot, folder) else 1
        return 0 if run_cases(tutti, arguments.only, folder) else 1


if __name__ == "__main__":
    sys.exit(main())
