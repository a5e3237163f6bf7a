#!/usr/bin/env python3
"""Derives the default 80 % interval from the errors on clusters that a fit has not seen.

The CSV file has a row for each measurement. Its columns are cluster, op, nodes, time_us (measured)
and bytes, with these from `tutti sim --format csv`: predicted_us (its time_us), bound_us,
vendor_choice, latency_share and leaves_domain. Other columns are ignored.

It writes topologies/cluster/uncertainty.c, and prints how the interval does on each cluster when
that is left out of the derivation too. The formula is that of sim/predict/interval.c, without what
that adds beyond a cluster's own calibration. Other scripts can call `derive_and_write`.
"""

import argparse
import csv
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Points: TypeAlias = NDArray[Any]

DEFAULT_FILE = Path(__file__).resolve().parents[2] / "topologies/cluster/uncertainty.c"
LONG_BYTES = 16 << 20
SENDS = ("alltoall", "alltoallv", "alltoallvc", "sendrecv")
INSIDE = 0.8
# Rows with a smaller or larger share of latency show the errors of bandwidth or of latency alone.
MOSTLY_BANDWIDTH, MOSTLY_LATENCY = 0.25, 0.6
COVERED_SCALES = 0.95
# No published measurement gives these two.
OWN_ALGORITHMS = 1.15
BEYOND = 1.03


@dataclass(frozen=True)
class Uncertainty:
    errors: Vector  # logarithms, by [leaves a domain][low, high][latency, bandwidth]
    sends: float
    nodes: int

    def ends(self, points: Points) -> tuple[Vector, Vector]:
        """The logarithms of the interval's ends over the prediction."""
        errors = self.errors[points["between"].astype(int)]
        beyond = np.log2(np.maximum(points["nodes"] / self.nodes, 1)) * np.log(BEYOND)
        low, high = (
            spread(points, errors[:, end, 0], errors[:, end, 1], self.sends) + beyond
            for end in (0, 1)
        )
        return np.minimum(np.maximum(-low, points["least"]), 0), high


def read_points(rows: Iterable[Mapping[str, Any]]) -> Points:
    records = []
    for row in rows:
        predicted = float(row["predicted_us"])
        least = float(row["bound_us"]) / (2 if "nvls" in row["vendor_choice"].lower() else 1)
        records.append(
            (
                row["cluster"],
                int(row["nodes"]),
                int(row["bytes"]) >= LONG_BYTES,
                row["op"] in SENDS,
                str(row["leaves_domain"]).lower() == "true",
                float(row["latency_share"]),
                np.log(float(row["time_us"]) / predicted),
                np.log(least / predicted) if least > 0 else -np.inf,
                1.0,
            )
        )
    names = "cluster,nodes,long,sends,between,share,error,least,weight"
    points = np.array(np.rec.fromrecords(records, names=names))
    _, cluster, sizes = np.unique(points["cluster"], return_inverse=True, return_counts=True)
    points["weight"] /= sizes[cluster]
    return points


def spread(points: Points, latency: Vector, bandwidth: Vector, sends: float) -> Vector:
    share = points["share"]
    power = np.where(points["sends"], sends, 1)
    return np.asarray(power * np.hypot(share * latency, (1 - share) * bandwidth))


def weighted_quantile(values: Vector, weights: Vector, share: float) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(np.cumsum(weights[order]), share * weights.sum())])


def shortest_interval(points: Points) -> list[float]:
    """A cluster is far slower than predicted more often than far faster, so the tails differ."""
    windows = [
        [weighted_quantile(points["error"], points["weight"], low + part) for part in (0, INSIDE)]
        for low in np.linspace(0.1, 0.9, 17) * (1 - INSIDE)
    ]
    low, high = min(windows, key=lambda ends: ends[1] - ends[0])
    return [max(-low, 0), max(high, 0)]


def derive(points: Points) -> Uncertainty:
    nodes = int(weighted_quantile(points["nodes"], points["weight"], COVERED_SCALES))
    points = points[points["nodes"] <= nodes]  # larger scales have their own widening
    parts = (points["share"] > MOSTLY_LATENCY, points["share"] < MOSTLY_BANDWIDTH)
    errors = [
        np.transpose([shortest_interval(points[part & reach]) for part in parts])
        for reach in (~points["between"], points["between"])
    ]
    of_sends, of_others = (
        weighted_quantile(abs(each["error"]), each["weight"], 0.5)
        for each in (points[points["sends"]], points[~points["sends"]])
    )
    return Uncertainty(np.array(errors), max(1, of_sends / of_others), nodes)


def validate(points: Points) -> str:
    """A Markdown table, with each cluster left out of the derivation in turn."""
    inside, widths = np.zeros(len(points)), np.zeros(len(points))
    names = sorted(set(points["cluster"]))
    for name in names:
        own = points["cluster"] == name
        low, high = derive(points[~own]).ends(points[own])
        inside[own] = (low <= points["error"][own]) & (points["error"][own] <= high)
        widths[own] = np.exp(high - low)

    def line(name: str, chosen: NDArray[np.bool_], weights: Vector) -> str:
        long = chosen & points["long"]
        cells = [f"{100 * np.average(inside[chosen], weights=weights[chosen]):.0f}", "-", "-"]
        if long.any():
            cells[1] = f"{100 * np.average(inside[long], weights=weights[long]):.0f}"
            cells[2] = f"{weighted_quantile(widths[long], weights[long], 0.5):.2f}"
        return f"| {name} | {' | '.join(cells)} |"

    everything = np.full(len(points), True)
    return "\n".join(
        [
            "| Cluster | Inside (%) | From 16 MiB (%) | Median high / low from 16 MiB |",
            "|---|--:|--:|--:|",
            *(line(name, points["cluster"] == name, points["weight"]) for name in names),
            line("**All clusters, weighted equally**", everything, points["weight"]),
            line("**All measurements**", everything, np.ones(len(points))),
        ]
    )


def source_of(uncertainty: Uncertainty) -> str:
    ranges = [
        f"  .{reach}.{part} = {{ {np.exp(-errors[0, i]):.3f}, {np.exp(errors[1, i]):.3f} }},"
        for reach, errors in zip(("inside", "between"), uncertainty.errors, strict=True)
        for i, part in enumerate(("latency", "bandwidth"))
    ]
    lines = [
        "/* Written by scripts/fit/uncertainty.py. */",
        '#include "topologies/cluster/uncertainty.h"',
        "",
        "const TuttiUncertainty tutti_default_uncertainty = {",
        *ranges,
        f"  .sends = {uncertainty.sends:.2f},",
        f"  .own_algorithms = {OWN_ALGORITHMS},",
        f"  .beyond = {BEYOND},",
        f"  .nodes = {uncertainty.nodes},",
        "};",
    ]
    return "\n".join(lines) + "\n"


def derive_and_write(rows: Iterable[Mapping[str, Any]], output: Path = DEFAULT_FILE) -> str:
    """Writes the default for `rows` of the CSV file, and returns the table of its validation."""
    points = read_points(rows)
    output.write_text(source_of(derive(points)))
    return validate(points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_FILE)
    options = parser.parse_args()
    with options.predictions.open(newline="", encoding="utf-8-sig") as file:
        print(derive_and_write(csv.DictReader(file), options.output))


if __name__ == "__main__":
    main()
