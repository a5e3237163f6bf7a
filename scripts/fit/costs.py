#!/usr/bin/env python3
"""Fits the costs of NCCL and RCCL to all measured clusters together, and judges the fit.

The folder holds NAME.cluster.json and NAME*.csv for each cluster. This writes the costs of each
kind of hardware, which the presets name, to topologies/presets/costs. It then leaves out each
cluster in turn, fits again, and predicts that cluster from its data sheet. The errors go to
standard output as Markdown, and give the default 80 % interval. The predictions are kept in the
build folder, as held-out.csv. Needs SciPy and matplotlib.
"""

import argparse
import json
import sys
from pathlib import Path

import held_out
import numpy as np
import uncertainty
from joint import TOLERANCE, Fit, Member, N, costs_of
from measured import Cluster, Json, Row, Tutti, read_clusters, with_fields
from priors import FIELDS, KINDS

ROOT = Path(__file__).resolve().parents[2]
# Measurements have determined a field if they narrow its doubt to this share.
NARROWED = 0.7
ASSUMED = {"vendor.monotonic": True}


def show(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def fit_all(clusters: list[Cluster]) -> Fit:
    fit = Fit([Member(cluster, np.zeros(N), np.ones(len(cluster.rows))) for cluster in clusters])
    # Making large errors count at first finds the right valley.
    fit.descend(8, 4 * TOLERANCE)
    fit.descend(20)
    for member in fit.members:
        show(f"simulating {member.cluster.name}")
        member.correct()
    fit.descend(20)
    return fit


def range_measured(clusters: list[Cluster]) -> Json:
    rows = [row for cluster in clusters for row in cluster.rows]
    ranges: Json = {"operators": ", ".join(sorted({row["op"] for row in rows}))}
    for column in ("nodes", "devices_per_node", "bytes"):
        values = [int(row[column]) for row in rows]
        ranges[column] = {"from": 1 if column == "nodes" else min(values), "to": max(values)}
    return ranges


def write_costs(fit: Fit, kind: str) -> None:
    own = [member.cluster for member in fit.members if member.cluster.kind == kind]
    costs = costs_of(kind, fit.predict(kind), digits=4)
    fitted = f"fitted to {len(fit.members)} published clusters, {len(own)} of them {kind}"
    sources = {
        field.path: fitted if doubt < NARROWED else f"{fitted}, but only loosely determined"
        for field, doubt in zip(FIELDS, fit.doubts(kind), strict=True)
        if field.path in costs
    }
    costs |= ASSUMED
    sources |= dict.fromkeys(ASSUMED, "assumed")
    costs["calibrated"] = range_measured(own)
    sources["calibrated"] = "the range of " + ", ".join(cluster.name for cluster in own)
    notes = {"notes": "Written by scripts/fit/costs.py"}
    text = json.dumps(with_fields(notes, costs) | {"sources": sources}, indent=2)
    (ROOT / f"topologies/presets/costs/{kind}.json").write_text(text + "\n")


def predict_left_out(fit: Fit, cluster: Cluster) -> list[Row]:
    show(f"leaving out {cluster.name}")
    others = fit.without(cluster)
    others.descend(8)
    results = cluster.simulate(costs_of(cluster.kind, others.predict(cluster.kind)) | ASSUMED)
    return [
        result | row | {"cluster": cluster.name, "predicted_us": result["time_us"]}
        for row, result in zip(cluster.rows, results, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--plot", type=Path, default=ROOT / "docs/images/accuracy-data-sheet.png")
    parser.add_argument("--only-fit", action="store_true", help="leave no cluster out")
    options = parser.parse_args()

    clusters = read_clusters(options.folder, Tutti(options.build))
    clusters = [cluster for cluster in clusters if cluster.kind in KINDS]
    if not clusters:
        parser.error(f"{options.folder} holds no cluster of GPUs")
    fit = fit_all(clusters)
    for kind in KINDS:
        write_costs(fit, kind)
    if not options.only_fit:
        predictions = {cluster.name: predict_left_out(fit, cluster) for cluster in clusters}
        held_out.print_table(predictions)
        held_out.plot(predictions, options.plot)
        rows = [row for each in predictions.values() for row in each]
        held_out.save(rows, options.build / "held-out.csv")
        print(uncertainty.derive_and_write(rows))


if __name__ == "__main__":
    main()
