#!/usr/bin/env python3
"""Compares `sim --reference` with the fast simulator on seeded clusters of every form.

It prints a table in Markdown, and the command of each call that differs by more than 1 %, with or
without folding. The exit status is 1 if there is such a call.
"""

from __future__ import annotations

import argparse
import json
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

TOLERANCE = 0.01
REDUCING = "allreduce reduce broadcast scatter allgather allgatherv reducescatter reducescatterv"
TEMPLATES = "ring nhr mesh mesh-oneshot rhd bruck pairwise tree double-tree chain"
ALGORITHMS = dict.fromkeys(REDUCING.split(), f"auto sequence parallel pipeline {TEMPLATES}") | {
    "alltoall": "mesh bruck pairwise",
    "alltoallv": "mesh pairwise",
    "barrier": "nhr tree",
    "sendrecv": "auto",
}
NETWORKS = ("torus 3x4", "mesh 3x3", "hypercube 4", "dragonfly 3x1", "fat-tree 4", "rails 3x4x2")
FAULTS = [{"node": 0, "mesh": [0, 1], "failed": True}, {"node": 1, "nic": 0, "factor": 0.3}]

Cluster = dict[str, Any]


def link(draw: random.Random, most: int = 100) -> Cluster:
    return {
        "bandwidth": f"{draw.randint(most // 10, most)} GB/s",
        "latency": f"{draw.randint(0, 5000)} ns",
    }


def nodes(draw: random.Random, kind: str = "switch", **intra: object) -> Cluster:
    return {
        "nodes": draw.randint(2, 5),
        "devices_per_node": 4,
        "intra": {"kind": kind} | link(draw, 400) | intra,
        "nic": {"per_node": draw.choice([1, 2, 4])} | link(draw, 50),
    }


def fabric(draw: random.Random, **fields: object) -> Cluster:
    return nodes(draw) | {"nodes": 6, "fabric": {"hop_latency": "300 ns"} | fields}


def random_graph(draw: random.Random) -> Cluster:
    """A ring through all vertices keeps it connected, and some further links go one way."""
    devices, switches = draw.randint(3, 14), draw.randint(0, 3)
    names = [f"d{i}" for i in range(devices)] + [f"s{i}" for i in range(switches)]
    draw.shuffle(names)
    ring = zip(names, names[1:] + names[:1])
    links: list[Cluster] = [{"from": a, "to": b} | link(draw) for a, b in ring]
    for _ in names:
        a, b = draw.sample(names, 2)
        links.append({"from": a, "to": b, "one_way": draw.random() < 0.3} | link(draw))
    return {"graph": {"devices": devices, "switches": switches, "links": links}}


def list_forms(tutti: Path) -> dict[str, Callable[[random.Random], Cluster]]:
    def generated(draw: random.Random) -> Cluster:
        command = [str(tutti), "topo", "generate", "--format=json", *draw.choice(NETWORKS).split()]
        return dict(json.loads(subprocess.check_output(command, timeout=60)))

    leaves = {"nodes_per_leaf": 2, "oversubscription": 3}
    return {
        "mesh": lambda draw: nodes(draw, "mesh"),
        "switch": nodes,
        "domains": lambda draw: nodes(draw, nodes=2),
        "pcie": lambda draw: nodes(draw, "pcie", devices_per_switch=2, uplink="20 GB/s"),
        "pcie-mix": lambda draw: nodes(draw, "pcie-mix", island=2, pcie=link(draw)),
        "ubx": lambda draw: nodes(draw, "ubx", island=2, switch=link(draw)),
        "pods": lambda draw: fabric(draw, **leaves, nodes_per_pod=4, pod_oversubscription=2),
        "rails": lambda draw: fabric(draw, **leaves, rail_optimized=True),
        "ecmp": lambda draw: fabric(draw, **leaves, ecmp={"uplinks": 3, "seed": draw.randrange(9)}),
        "torus": lambda draw: fabric(draw, kind="torus", dims=[3, 2]),
        "unlike nodes": lambda draw: nodes(draw)
        | {"node_ranges": [{"from": 1, "devices_per_node": 2, "nic": {"per_node": 1}}]},
        "faults": lambda draw: nodes(draw, "mesh") | {"faults": FAULTS},
        "textbook graphs": generated,
        "random graphs": random_graph,
    }


def draw_call(draw: random.Random, cluster: Cluster) -> list[str]:
    op = draw.choice(list(ALGORITHMS))
    words = ["--op", op, "--algo", draw.choice(ALGORITHMS[op].split())]
    words += ["--bytes", str(int(2 ** draw.uniform(8, 30)))]
    # With many loops in flight, the order of what happens at one instant matters most.
    if draw.random() < 0.2:
        words = ["--op", "allreduce", "--bytes", str(int(2 ** draw.uniform(21, 28)))]
    # Its lanes name paths, and may take the shares of several streams.
    elif op != "barrier" and draw.random() < 0.25:
        words[3] = "synth"
    if "graph" in cluster:
        words += ["--set", f"graph.routing={draw.choice(['hashed', 'spread'])}"]
    return words


def simulate(command: list[str]) -> dict[str, float]:
    done = subprocess.run([*command, "--format=json"], capture_output=True, text=True, timeout=700)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)}\n{done.stderr}")
    return dict(json.loads(done.stdout)["results"][0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=Path(__file__).parents[2] / "build/tutti")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calls", type=int, default=100, help="for each form of cluster")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the clusters")
    parser.add_argument("options", nargs="*", help="further options for sim, after --")
    args = parser.parse_args()
    misses = []

    print("| Clusters | Calls | Median with `--fold off` | Largest | Median by default | Largest |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, make in list_forms(args.tutti).items():
            differences: dict[str, list[float]] = {"off": [], "auto": []}
            for number in range(args.calls):
                draw = random.Random(f"{args.seed} {name} {number}")
                cluster = make(draw)
                path = (args.keep or Path(folder)) / f"{name.replace(' ', '-')}-{number}.json"
                path.write_text(json.dumps(cluster))
                command = [str(args.tutti), "sim", "--cluster", str(path)]
                command += draw_call(draw, cluster) + args.options
                row = simulate([*command, "--reference"])
                unfolded = simulate([*command, "--fold=off"])["time_us"]
                for fold, fast in ("off", unfolded), ("auto", row["fast_time_us"]):
                    differences[fold].append(abs(row["time_us"] / fast - 1))
                    if differences[fold][-1] > TOLERANCE:
                        words = shlex.join([*command, "--reference", f"--fold={fold}"])
                        misses.append(f"{100 * differences[fold][-1]:.2f} %: {words}")
            figures = (
                f"{100 * pick(own):.4f} %"
                for own in differences.values()
                for pick in (statistics.median, max)
            )
            print(f"| {name} | {args.calls} | {' | '.join(figures)} |", flush=True)
    print(*misses, sep="\n")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
