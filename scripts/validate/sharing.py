#!/usr/bin/env python3
"""Compares `tutti share` with `share --fold off` on seeded sets of two or three jobs.

It prints a table in Markdown. With --verbose it also prints each job and its command.
"""

from __future__ import annotations

import argparse
import json
import random
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

OPERATORS = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "sendrecv")
MODEL = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 4,
    "vocab_size": 32000,
}
NODES = 12


def call(draw: random.Random, nodes: int, model: Path) -> str:
    return f"sim --op {draw.choice(OPERATORS)} --bytes {draw.choice((32, 64, 128, 256))}MiB"


def step(draw: random.Random, nodes: int, model: Path) -> str:
    layout = draw.choice(("--tp 1 --zero 3", "--tp 1", "--tp 2", "--tp 2 --pp 2"))
    batch = f"--global-batch {4 * nodes} --seq-len {draw.choice((1024, 2048, 4096))}"
    return f"capacity --model {model} {layout} {batch}"


def draw_command(
    draw: random.Random, job: Callable[[random.Random, int, Path], str], model: Path
) -> list[str]:
    settings = [f"nodes_per_leaf={draw.choice((3, 4, 6))}"]
    settings += [f"oversubscription={draw.choice((2, 4, 8))}"]
    if draw.random() < 0.3:
        settings += ["ecmp.uplinks=2"]
    nodes = draw.sample(range(NODES), NODES)
    size = draw.choice((4, 6))
    places = [",".join(map(str, sorted(nodes[i : i + size]))) for i in range(0, NODES, size)]
    return [
        *("--cluster", draw.choice(("dgx-h100", "dgx-a100", "ascend-910b"))),
        *("--devices-per-node", "2", "--iterations", "3"),
        *(f"--set=fabric.{setting}" for setting in settings),
        *(f"{place} {job(draw, size, model)}" for place in places),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, default=Path(__file__).parents[2] / "build/tutti")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sets", type=int, default=30, help="of each kind of job")
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()

    print("| Jobs | Number | Slowdown, median and largest ", end="")
    print("| Error alone | Error when shared |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "config.json"
        model.write_text(json.dumps(MODEL))
        for name, job in {"single calls": call, "training steps": step}.items():
            errors: dict[str, list[float]] = {"alone_s": [], "iteration_s": []}
            slowdowns = []
            for number in range(args.sets):
                words = draw_command(random.Random(f"{args.seed} {name} {number}"), job, model)
                command = [str(args.tutti), "share", "--format=json", *words]
                fast, full = (
                    json.loads(subprocess.check_output(command + more, timeout=900))["results"]
                    for more in ([], ["--fold=off"])
                )
                for row, exact in zip(fast, full, strict=True):
                    slowdowns.append(exact["slowdown"])
                    ratios = {key: row[key] / exact[key] for key in errors}
                    for key, ratio in ratios.items():
                        errors[key].append(100 * abs(ratio - 1))
                    if args.verbose:
                        figures = (*ratios.values(), exact["slowdown"])
                        print(*(f"{figure:.3f}" for figure in figures), row["job"], flush=True)
                if args.verbose:
                    print("   ", shlex.join(command), flush=True)
            cells = [f"{statistics.median(slowdowns):.2f}, {max(slowdowns):.1f}"]
            for own in errors.values():
                deciles = statistics.quantiles(own, n=10, method="inclusive")
                cells.append(f"{deciles[4]:.1f}, {deciles[8]:.0f}, {max(own):.0f} %")
            print(f"| {name} | {len(slowdowns)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
