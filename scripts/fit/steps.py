#!/usr/bin/env python3
"""Fits the constants that only training runs determine. Needs numpy and scipy.

It predicts a sample of runs.csv, again with each constant moved a little, and fits to those slopes.
So the presets should be near the answer already: if they move far, run it again. The runs of one
source and accelerator share an offset, which is fitted and then dropped. So the constants follow
mostly from how those runs differ, and a prior holds what they leave open. --left-out writes, for
each source, the settings of a fit without it, which scripts/validate/training.py takes.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import device_constants
import numpy as np
from scipy.optimize import least_squares

sys.path.append(str(device_constants.ROOT / "scripts/validate"))
training_runs = importlib.import_module("training_runs")

STEP = 0.1
# How far all runs of a source and accelerator are off together, and how far each is by itself.
SOURCE_DOUBT, RUN_DOUBT = 0.06, 0.05
# A source's runs are near duplicates, so together they count as no more than so many.
MAX_INDEPENDENT_RUNS = 8
# Presets of one generation share their constants. The last has no runs, and takes the common ones.
GENERATIONS = {
    "ampere": ["dgx-a100"],
    "hopper": ["dgx-h100", "dgx-h200", "hgx-h800"],
    "blackwell": ["dgx-b200", "dgx-b300", "gb200-nvl72"],
    "ascend": ["ascend-910b", "ascend-a3"],
    "other": ["ascend-950", "mi300x", "mi355x", "pcie-box"],
}
PRESETS = {preset: name for name, presets in GENERATIONS.items() for preset in presets}


@dataclass(frozen=True)
class Prior:
    """Doubts are standard deviations of logarithms: for all devices, and of one generation."""

    value: float
    common_doubt: float
    own_doubt: float


PRIORS = {
    "efficiency": Prior(0.88, 0.1, 0.08),  # times the burst's
    "kernels.fp8_efficiency": Prior(1, 0.1, 0.05),
    "kernels.clock_spread": Prior(0.025, 0.5, 0.1),
    "kernels.issue": Prior(25, 0.5, 0.2),
    "kernels.attention.backward": Prior(2.6, 0.06, 0.03),  # five products against two
    "kernels.native.traffic": Prior(2, 0.4, 0.1),
    "kernels.native.attention": Prior(0.5, 0.2, 0.25),
}
UNKNOWNS = [(key, group) for key in PRIORS for group in ("common", *GENERATIONS)]


@dataclass(frozen=True)
class Slopes:
    source: str
    accelerator: str
    preset: str
    miss: float  # the logarithm of predicted over measured, with the preset as it is
    by_key: dict[str, float]


def prior_of(preset: str, key: str) -> float:
    if key == "efficiency":
        return PRIORS[key].value * device_constants.read(preset, "kernels.burst_efficiency")
    # FlashAttention 2 is the best that Ampere has, and on Blackwell PyTorch's stacks call cuDNN.
    if key == "kernels.native.attention" and PRESETS[preset] != "hopper":
        return 0.9
    return PRIORS[key].value


def constants_of(preset: str, unknowns: np.ndarray) -> dict[str, float]:
    found = dict(zip(UNKNOWNS, unknowns))
    values = {
        key: prior_of(preset, key) * math.exp(found[key, "common"] + found[key, PRESETS[preset]])
        for key in PRIORS
    }
    return values | {key: min(values[key], 1) for key in ("efficiency", "kernels.native.attention")}


def measure_slopes(program: Path, run: dict[str, str], folder: Path) -> Slopes:
    planner, preset = training_runs.Planner(program, folder), training_runs.preset_of(run)
    base = planner.predict(run)
    slopes = {}
    for key in PRIORS:
        if ("native" in key and base.result["kernels"] != "native") or (
            "fp8" in key and run["precision"] != "fp8"
        ):
            continue
        value = device_constants.read(preset, key) * math.exp(-STEP)
        moved = planner.predict(run, ["--set", device_constants.setting(key, value)])
        slopes[key] = math.log(base.ratio / moved.ratio) / STEP
    return Slopes(run["source"], run["accelerator"], preset, math.log(base.ratio), slopes)


def fit(points: list[Slopes]) -> np.ndarray:
    counts = Counter(point.source for point in points)
    weights = np.array([min(1, MAX_INDEPENDENT_RUNS / counts[p.source]) ** 0.5 for p in points])
    stacks = sorted({(point.source, point.accelerator) for point in points})
    stack_of = [stacks.index((point.source, point.accelerator)) for point in points]
    doubts = [
        PRIORS[key].common_doubt if group == "common" else PRIORS[key].own_doubt
        for key, group in UNKNOWNS
    ] + [SOURCE_DOUBT] * len(stacks)
    now = {(p, key): device_constants.read(p, key) for p in PRESETS for key in PRIORS}

    def residuals(unknowns: np.ndarray) -> np.ndarray:
        values = {preset: constants_of(preset, unknowns) for preset in PRESETS}
        misses = [
            point.miss
            + sum(
                slope * math.log(values[point.preset][key] / now[point.preset, key])
                for key, slope in point.by_key.items()
            )
            for point in points
        ]
        scaled = (np.array(misses) + unknowns[len(UNKNOWNS) :][stack_of]) / RUN_DOUBT
        # Its square grows only linearly, so that a run with a cause of its own cannot dominate.
        robust = scaled * np.sqrt(2 / (np.sqrt(1 + scaled**2) + 1))
        return np.concatenate([weights * robust, unknowns / doubts])

    return np.array(least_squares(residuals, np.zeros(len(doubts))).x[: len(UNKNOWNS)])


def settings_without(source: str, points: list[Slopes]) -> dict[str, list[str]]:
    unknowns = fit([point for point in points if point.source != source])
    return {
        preset: [device_constants.setting(*each) for each in constants_of(preset, unknowns).items()]
        for preset in PRESETS
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--tutti", type=Path, default=device_constants.ROOT / "build/tutti")
    parser.add_argument("--sample", type=int, default=10, help="runs of a source and preset")
    parser.add_argument("--left-out", type=Path)
    parser.add_argument("--write", action="store_true", help="rewrite the presets")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runs = training_runs.read_runs(args.runs, args.sample)
        # A pipeline of unknown schedule would blame the device for its bubble.
        runs = [run for run in runs if run["pp"] == "1" or run["vpp"]]
        points = [measure_slopes(args.tutti, run, Path(folder)) for run in runs]

    if args.left_out:
        sources = {run["source"] for run in training_runs.read_runs(args.runs)}
        args.left_out.write_text(json.dumps({s: settings_without(s, points) for s in sources}))
    unknowns = fit(points)
    for preset in PRESETS:
        values = constants_of(preset, unknowns)
        print(preset, *(f"{key}={value:.3g}" for key, value in values.items()))
        if args.write:
            has_runs = any(point.preset == preset for point in points)
            source = "fitted to published training runs" + ("" if has_runs else " of other devices")
            device_constants.write(preset, values, source)


if __name__ == "__main__":
    main()
