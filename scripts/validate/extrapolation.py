#!/usr/bin/env python3
"""Measures whether calibrating on a cluster's smallest scale helps to predict its larger ones.

The folder is as for accuracy.py. The table goes to standard output as Markdown.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from statistics import mean

import accuracy


def compare(tutti: Path, path: Path) -> tuple[str, list[float | None]] | None:
    """Returns the smallest scale, and the errors before and after: all sizes, then long ones."""
    points, nominal = accuracy.read_points(path), path.with_suffix(".cluster.json")
    scale = min(points, key=lambda point: point.nodes * point.devices_per_node).scale
    seen = [point for point in points if point.scale == scale]
    unseen = [point for point in points if point.scale != scale]
    if not unseen or not accuracy.has_cluster(path):
        return None
    before: accuracy.Predictions = {}
    for sweep in accuracy.group(unseen, lambda point: point.sweep).values():
        before |= accuracy.simulate(tutti, nominal, sweep)
    after = accuracy.predict(tutti, nominal, seen, unseen)
    return scale, [
        accuracy.median_error(predictions, unseen, least)
        for least in (0, accuracy.LONG_BYTES)
        for predictions in (before, after)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tutti", type=Path, default=Path(__file__).parents[2] / "build/tutti")
    parser.add_argument("--only", default="*", help="a pattern for the clusters' names")
    options = parser.parse_args()
    print("| Cluster | Fitted on | Before | After | From 16 MiB: before | After |")
    print("|---|---|--:|--:|--:|--:|")
    rows = []
    for path in sorted(options.folder.glob(f"{options.only}.csv")):
        if found := compare(options.tutti.resolve(), path):
            scale, errors = found
            rows.append(errors)
            print("|", " | ".join([path.stem, scale, *map(accuracy.percent, errors)]), "|")
    means = [mean(error for error in column if error is not None) for column in zip(*rows)]
    print("| **Mean** | |", " | ".join(f"**{error:.1f}**" for error in means), "|")


if __name__ == "__main__":
    main()
