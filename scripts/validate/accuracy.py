#!/usr/bin/env python3
"""Measures how well `--algo vendor` predicts sweeps that calibration did not see.

The folder holds NAME.csv and NAME.cluster.json for each cluster. Each scale, and then each
operator, is left out in turn: `tutti calibrate` gets the rest, and `tutti sim` predicts it.
The tables go to standard output as Markdown. --plots needs matplotlib.
"""

from __future__ import annotations

import argparse
import csv
import importlib
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

LONG_BYTES = 16 << 20
TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Point:
    op: str
    nodes: int
    devices_per_node: int
    bytes: int
    time_us: float

    @property
    def scale(self) -> str:
        return f"{self.nodes} x {self.devices_per_node}"

    @property
    def sweep(self) -> str:
        return f"{self.op} {self.scale}"


Key = Callable[[Point], str]
Predictions = dict[Point, float]
KEYS: dict[str, Key] = {"scale": lambda point: point.scale, "operator": lambda point: point.op}


def read_points(path: Path) -> list[Point]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            Point(
                row["op"],
                int(row["nodes"]),
                int(row["devices_per_node"]),
                int(row["bytes"]),
                float(row["time_us"]),
            )
            for row in csv.DictReader(file)
        ]


def group(points: Iterable[Point], key: Key) -> dict[str, list[Point]]:
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(key(point), []).append(point)
    return groups


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, text=True, timeout=TIMEOUT_SECONDS)


def simulate(tutti: Path, cluster: Path, sweep: list[Point]) -> Predictions:
    first = sweep[0]
    output = run(
        *(tutti, "sim", "--cluster", cluster, "--algo", "vendor", "--format", "json"),
        *("--nodes", first.nodes, "--devices-per-node", first.devices_per_node),
        *("--op", first.op, "--bytes", ",".join(str(point.bytes) for point in sweep)),
    )
    times = [result["time_us"] for result in json.loads(output)["results"]]
    return dict(zip(sweep, times))


def predict(tutti: Path, nominal: Path, seen: list[Point], unseen: list[Point]) -> Predictions:
    with tempfile.TemporaryDirectory() as folder:
        measured, fitted = Path(folder, "seen.csv"), Path(folder, "fitted.json")
        with measured.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(vars(seen[0])))
            writer.writeheader()
            writer.writerows(map(vars, seen))
        run(
            tutti,
            "calibrate",
            "--no-cross-validation",
            "--cluster",
            nominal,
            "-o",
            fitted,
            measured,
        )
        predictions: Predictions = {}
        for sweep in group(unseen, lambda point: point.sweep).values():
            predictions |= simulate(tutti, fitted, sweep)
        return predictions


def leave_out(tutti: Path, path: Path, key: Key) -> Predictions:
    """Returns no predictions if leaving one group out would leave nothing."""
    points = read_points(path)
    predictions: Predictions = {}
    for name, unseen in group(points, key).items():
        if seen := [point for point in points if key(point) != name]:
            predictions |= predict(tutti, path.with_suffix(".cluster.json"), seen, unseen)
    return predictions


def median_error(predictions: Predictions, points: Iterable[Point], least: int) -> float | None:
    errors = [abs(predictions[p] / p.time_us - 1) for p in points if p.bytes >= least]
    return 100 * median(errors) if errors else None


def percent(error: float | None) -> str:
    return "-" if error is None else f"{error:.1f}"


def both_errors(predictions: Predictions, points: Iterable[Point]) -> list[str]:
    return [percent(median_error(predictions, points, least)) for least in (0, LONG_BYTES)]


def print_table(what: str, clusters: dict[str, Predictions]) -> None:
    print(f"| Cluster | All sizes | From 16 MiB | Each {what} left out: all sizes (from 16 MiB) |")
    print("|---|--:|--:|---|")
    for name, predictions in clusters.items():
        parts = [
            "{}: {} ({})".format(part, *both_errors(predictions, points))
            for part, points in group(predictions, KEYS[what]).items()
        ]
        cells = [name, *both_errors(predictions, predictions), "; ".join(parts)]
        print("|", " | ".join(cells), "|")
    means = []
    for least in (0, LONG_BYTES):
        errors = [median_error(each, each, least) for each in clusters.values()]
        known = [error for error in errors if error is not None]
        means.append(percent(mean(known) if known else None))
    print(f"| **Mean** | **{means[0]}** | **{means[1]}** | |\n")


def plot(path: Path, what: str, clusters: dict[str, Predictions]) -> None:
    columns = 3
    rows = -(-len(clusters) // columns)
    figure = importlib.import_module("matplotlib.figure").Figure(
        figsize=(4.2 * columns, 3.4 * rows), layout="constrained"
    )
    figure.suptitle(f"Measured (dots), and predicted with that {what} left out (lines)")
    for index, (name, predictions) in enumerate(clusters.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set(title=name, xlabel="bytes", ylabel="time (µs)", xscale="log", yscale="log")
        for label, sweep in group(predictions, lambda point: point.sweep).items():
            sizes = [point.bytes for point in sweep]
            (line,) = axes.plot(sizes, [predictions[p] for p in sweep], linewidth=1, label=label)
            axes.plot(sizes, [p.time_us for p in sweep], ".", markersize=4, color=line.get_color())
        axes.legend(fontsize=7, frameon=False)
    figure.savefig(path, dpi=80)


def has_cluster(path: Path) -> bool:
    return path.with_suffix(".cluster.json").exists()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tutti", type=Path, default=Path(__file__).parents[2] / "build/tutti")
    parser.add_argument("--only", default="*", help="a pattern for the clusters' names")
    parser.add_argument("--plots", type=Path, help="a folder for accuracy-*.png")
    parser.add_argument("--jobs", type=int, default=2, help="clusters at once")
    options = parser.parse_args()
    paths = sorted(options.folder.glob(f"{options.only}.csv"))
    paths = [path for path in paths if has_cluster(path)]
    if not paths:
        parser.error(f"{options.folder} holds no {options.only}.csv")
    with ThreadPoolExecutor(options.jobs) as pool:
        tutti = options.tutti.resolve()
        tasks = {
            what: {path.stem: pool.submit(leave_out, tutti, path, key) for path in paths}
            for what, key in KEYS.items()
        }
    for what in KEYS:
        found = {name: task.result() for name, task in tasks[what].items()}
        if clusters := {name: each for name, each in found.items() if each}:
            print_table(what, clusters)
            if options.plots:
                plot(options.plots / f"accuracy-{what}.png", what, clusters)


if __name__ == "__main__":
    main()
