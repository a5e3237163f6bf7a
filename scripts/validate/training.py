#!/usr/bin/env python3
"""Compares `tutti capacity` with the published training runs of a runs.csv.

The tables go to standard output as Markdown. --plot needs matplotlib.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import mean, median

from training_runs import Planner, Prediction, Run, by_source, grouped, preset_of, read_runs, spread

ROOT = Path(__file__).resolve().parents[2]
N_TIMED, N_OTHERS = 9, 8
RANKED_SOURCE = "vtrain-multi"
# For each source and preset, the settings of a fit that left the source out.
LeftOut = dict[str, dict[str, list[str]]]


def print_table(heads: str, rows: Iterable[Iterable[object]]) -> None:
    print(f"\n| {heads} |\n" + "|---" * (heads.count("|") + 1) + "|")
    for row in rows:
        print("|", " | ".join(f"{x:.1f} %" if isinstance(x, float) else str(x) for x in row), "|")


def settings_for(run: Run, left_out: LeftOut) -> list[str]:
    settings = left_out[run["source"]][preset_of(run)] if left_out else []
    return [word for setting in settings for word in ("--set", setting)]


def after_one_step(planner: Planner, runs: list[Run], left_out: LeftOut) -> list[Prediction]:
    """Fits in turn to a few runs of each source and accelerator, and predicts others of those."""
    file, predictions = planner.folder / "fitted.json", []
    for own in grouped(runs, lambda run: (run["source"], run["accelerator"])).values():
        for timed in spread(own, N_TIMED):
            fit = ["--measured-step", f"{timed['step_time_s']}s", "--fit", str(file)]
            planner.predict(timed, settings_for(timed, left_out) + fit)
            others = spread([run for run in own if run is not timed], N_OTHERS)
            predictions += [planner.predict(run, file=file) for run in others]
    return predictions


def median_error(predictions: list[Prediction]) -> float:
    return median(each.error for each in predictions)


def print_errors(predictions: list[Prediction], fitted: list[Prediction]) -> None:
    sources, refits = by_source(predictions), by_source(fitted)
    rows: list[list[object]] = [
        [
            source,
            len(own),
            median_error(own),
            f"{median(each.ratio for each in own):.2f}",
            max(each.error for each in own),
            median_error(refits[source]) if source in refits else "",
            sum(each.result["fits"] for each in own),
        ]
        for source, own in sources.items()
    ]
    before, after = (mean(map(median_error, g.values())) if g else "" for g in (sources, refits))
    n_fitting = sum(each.result["fits"] for each in predictions)
    print_table(
        "Source | Runs | Median error | Predicted / measured | Worst | After one step | Fits",
        [*rows, ["all; errors are means", len(predictions), before, "", "", after, n_fitting]],
    )


def interval_of(predictions: list[Prediction]) -> tuple[float, float]:
    """Where 80 % of measured over predicted steps lie, if each source weighs the same."""
    sources = by_source(predictions).values()
    points = sorted(
        (1 / each.ratio, 1 / len(own) / len(sources)) for own in sources for each in own
    )
    shares = [sum(weight for _, weight in points[: i + 1]) for i in range(len(points))]
    low, high = (next(p[0] for p, s in zip(points, shares) if s >= end) for end in (0.1, 0.9))
    return low, high


def write_interval(predictions: list[Prediction]) -> None:
    """A preset without runs keeps the default, which is wider."""
    sys.path.append(str(ROOT / "scripts/fit"))
    write = importlib.import_module("device_constants").write
    low, high = interval_of(predictions)
    values = {
        "step_interval.low": math.floor(100 * low) / 100,
        "step_interval.high": math.ceil(100 * high) / 100,
    }
    source = "the errors on published training runs, each source left out of the fit"
    for preset in {preset_of(each.run) for each in predictions}:
        write(preset, values, source)


def print_interval(name: str, predictions: list[Prediction]) -> None:
    low, high = interval_of(predictions)
    covered = mean(
        mean(
            p.result["step_time_low_s"]
            <= float(p.run["step_time_s"])
            <= p.result["step_time_high_s"]
            for p in own
        )
        for own in by_source(predictions).values()
    )
    print(f"\n{name}, 80 % of steps take {low:.2f} to {high:.2f} times the prediction,", end=" ")
    print(f"and the printed interval holds {100 * covered:.0f} %.")


def print_memory(predictions: list[Prediction]) -> None:
    errors = [
        100 * abs(each.result["memory_gb"] * 1e9 / 2**30 / float(each.run["peak_memory_gib"]) - 1)
        for each in predictions
        if each.run["peak_memory_gib"]
    ]
    if errors:
        print(f"\nPeak memory of {len(errors)} runs is off by {median(errors):.1f} %", end=" ")
        print(f"in the median, and by {max(errors):.1f} % at worst.")


def print_ranking(predictions: list[Prediction]) -> None:
    rows = []
    series = grouped(by_source(predictions).get(RANKED_SOURCE, []), lambda each: each.run["model"])
    for model, own in series.items():
        first = min(own, key=lambda each: each.result["step_time_s"]).run
        fastest = min(own, key=lambda each: float(each.run["step_time_s"])).run
        loss = 100 * (float(first["step_time_s"]) / float(fastest["step_time_s"]) - 1)
        rows.append([model, len(own), *(r["run"].split("-")[-1] for r in (first, fastest)), loss])
    print_table("Model | Layouts | Ranked first | Fastest measured | Slower by", rows)


def plot(predictions: list[Prediction], path: Path) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    figure, axes = pyplot.subplots(figsize=(7, 7), layout="tight")
    for i, (source, own) in enumerate(by_source(predictions).items()):
        measured = [float(each.run["step_time_s"]) for each in own]
        predicted = [each.result["step_time_s"] for each in own]
        axes.loglog(measured, predicted, "o^s"[i % 3], markersize=4, alpha=0.7, label=source)
    ends = axes.get_xlim()
    axes.plot(ends, ends, "k", linewidth=0.6)
    axes.fill_between(ends, *([f * end for end in ends] for f in (0.8, 1.2)), color="0.9", zorder=0)
    axes.set(xlabel="measured step (s)", ylabel="predicted step (s); the band is ± 20 %")
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--tutti", type=Path, default=ROOT / "build/tutti")
    parser.add_argument("--sample", type=int, help="at most so many runs of a source and preset")
    parser.add_argument("--left-out", type=Path, help="as scripts/fit/steps.py writes it")
    parser.add_argument("--one-step", action="store_true", help="also try --measured-step")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--write", action="store_true", help="rewrite the presets' step_interval")
    args = parser.parse_args()
    if args.write and not args.left_out:
        parser.error("--write needs --left-out, since errors on fitted runs are too small")
    runs = read_runs(args.runs, args.sample)
    left_out = json.loads(args.left_out.read_text()) if args.left_out else {}

    with tempfile.TemporaryDirectory() as folder:
        planner = Planner(args.tutti, Path(folder))
        predictions = [planner.predict(run, settings_for(run, left_out)) for run in runs]
        fitted = after_one_step(planner, runs, left_out) if args.one_step else []
    print_errors(predictions, fitted)
    print_ranking(predictions)
    print_memory(predictions)
    print_interval("With no fit", predictions)
    if fitted:
        print_interval("After one step", fitted)
    walls = [each.wall_seconds for each in predictions]
    print(f"\nPredictions took {median(walls):.2f} s in the median, {max(walls):.1f} s at most.")
    if args.write:
        write_interval(predictions)
    if args.plot:
        plot(predictions, args.plot)


if __name__ == "__main__":
    main()
