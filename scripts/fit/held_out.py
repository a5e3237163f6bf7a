"""Shows how well clusters are predicted by fits that have not seen them."""

import csv
import itertools
from pathlib import Path
from statistics import mean, median

from matplotlib.figure import Figure
from measured import LONG_BYTES, Row, sweep_of

Predictions = dict[str, list[Row]]

SHORT_BYTES = 1 << 20
SIZES = (range(2**63 - 1), range(SHORT_BYTES), range(LONG_BYTES, 2**63 - 1))
COLUMNS = 4


def median_error(rows: list[Row], sizes: range) -> float | None:
    errors = [
        abs(float(row["predicted_us"]) / float(row["time_us"]) - 1)
        for row in rows
        if int(row["bytes"]) in sizes
    ]
    return 100 * median(errors) if errors else None


def print_table(predictions: Predictions) -> None:
    print("| Cluster left out | All sizes | Below 1 MiB | From 16 MiB |\n|---|--:|--:|--:|")
    table = [[median_error(rows, sizes) for sizes in SIZES] for rows in predictions.values()]
    for name, errors in zip(predictions, table, strict=True):
        cells = ("-" if error is None else f"{error:.1f}" for error in errors)
        print(f"| {name} |", " | ".join(cells), "|")
    columns = [[e for e in column if e is not None] for column in zip(*table, strict=True)]
    for name, average in (("Mean", mean), ("Median", median)):
        print(f"| **{name}** |", " | ".join(f"**{average(c):.1f}**" for c in columns), "|")
    print()


def save(rows: list[Row], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)


def plot(predictions: Predictions, path: Path) -> None:
    n_rows = -(-len(predictions) // COLUMNS)
    figure = Figure(figsize=(3.6 * COLUMNS, 3 * n_rows), layout="constrained")
    figure.suptitle("Measured (dots), and predicted with that cluster left out (lines)")
    for index, (name, rows) in enumerate(predictions.items()):
        axes = figure.add_subplot(n_rows, COLUMNS, index + 1)
        axes.set(title=name, xlabel="bytes", ylabel="time (µs)", xscale="log", yscale="log")
        for _, group in itertools.groupby(rows, sweep_of):
            sweep = [
                [float(row[key]) for key in ("bytes", "predicted_us", "time_us")] for row in group
            ]
            sizes, predicted, measured = zip(*sweep, strict=True)
            (line,) = axes.plot(sizes, predicted, linewidth=1)
            axes.plot(sizes, measured, ".", markersize=4, color=line.get_color())
    figure.savefig(path, dpi=72)
