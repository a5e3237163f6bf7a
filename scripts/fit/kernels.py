#!/usr/bin/env python3
"""Fits the presets' kernel constants to the times of lone kernels. Needs numpy and scipy.

The folder holds matmul.csv, attention.csv and decode-attention.csv. The table, in Markdown, gives
the median error on shapes that a fit did not see: shapes fall into three folds, a weight's with all
its inputs, and each fold is predicted from the other two. --write then fits to all of them.
"""

from __future__ import annotations

import argparse
import csv
import subprocess
import zlib
from dataclasses import dataclass
from pathlib import Path

import device_constants
import numpy as np
from scipy.optimize import least_squares

N_FOLDS = 3
SOURCE = "fitted to github.com/ai-dynamo/aiconfigurator"
# The preset of each measured device, and then those that borrow its constants.
PRESETS = {
    "a100": ["dgx-a100", "pcie-box"],
    "h100": ["dgx-h100", "hgx-h800"],
    "h200": ["dgx-h200"],
    "b200": ["dgx-b200", "dgx-b300"],
    "gb200": ["gb200-nvl72"],
}
# In the order of fitting, with first guesses. Each kind builds on the constants before it.
CONSTANTS: dict[str, dict[str, float]] = {
    "bf16": {"burst_efficiency": 0.8, "memory_efficiency": 0.8, "start": 3, "tile": 1},
    "fp8": {f"row_scaled.{k}": v for k, v in dict(efficiency=1, cast=10, start=2, tile=4).items()},
    "attention": {
        f"attention.{k}": v for k, v in dict(efficiency=0.8, softmax=300, start=8, tile=4).items()
    },
    "decode": {"decode_start": 10},
}
SHARES = ("kernels.burst_efficiency", "kernels.memory_efficiency")

Constants = dict[str, float]


@dataclass(frozen=True)
class Kernel:
    device: str
    kind: str
    sizes: tuple[str, ...]
    time_us: float

    @property
    def fold(self) -> int:
        return zlib.crc32(" ".join(self.sizes[1:]).encode()) % N_FOLDS


def read_kernels(folder: Path) -> list[Kernel]:
    heads = ("heads", "kv_heads", "head_dim")
    files = [
        ("matmul.csv", "", ("m", "n", "k")),
        ("attention.csv", "attention", ("batch", "seq_len", *heads)),
        ("decode-attention.csv", "decode", ("batch", "context", *heads)),
    ]
    kernels = []
    for name, kind, columns in files:
        with (folder / name).open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                sizes = tuple(row[column] for column in columns)
                time = float(row["time_us"])
                kernels.append(Kernel(row["device"], kind or row["dtype"], sizes, time))
    return kernels


def ratios(program: Path, constants: Constants, kernels: list[Kernel]) -> np.ndarray:
    """Predicted over measured."""
    settings = [device_constants.setting(*each) for each in constants.items()]
    done = subprocess.run(
        [program, PRESETS[kernels[0].device][0], *settings],
        input="".join(f"{kernel.kind} {' '.join(kernel.sizes)}\n" for kernel in kernels),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=60,
    )
    return np.array(done.stdout.split(), float) / [kernel.time_us for kernel in kernels]


def fit_kind(program: Path, known: Constants, kernels: list[Kernel]) -> Constants:
    guesses = {f"kernels.{key}": value for key, value in CONSTANTS[kernels[0].kind].items()}
    found = least_squares(
        lambda values: np.log(ratios(program, known | dict(zip(guesses, values)), kernels)),
        list(guesses.values()),
        bounds=(0.01, [1 if key in SHARES else 900 for key in guesses]),
        x_scale=list(guesses.values()),
        diff_step=1e-3,
        ftol=1e-4,
        loss="soft_l1",
        f_scale=0.03,
    )
    return dict(zip(guesses, found.x))


def fit(program: Path, kernels: list[Kernel]) -> Constants:
    constants: Constants = {}
    for kind in CONSTANTS:
        if own := [kernel for kernel in kernels if kernel.kind == kind]:
            constants |= fit_kind(program, constants, own)
    return constants


def errors_left_out(program: Path, kernels: list[Kernel]) -> dict[str, list[float]]:
    errors: dict[str, list[float]] = {kind: [] for kind in CONSTANTS}
    for fold in range(N_FOLDS):
        constants = fit(program, [kernel for kernel in kernels if kernel.fold != fold])
        unseen = [kernel for kernel in kernels if kernel.fold == fold]
        for kernel, ratio in zip(unseen, ratios(program, constants, unseen)):
            errors[kernel.kind].append(100 * abs(ratio - 1))
    return {"products": errors["bf16"] + errors["fp8"]} | errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", type=Path, default=device_constants.ROOT / "build")
    parser.add_argument("--write", action="store_true", help="rewrite the presets")
    args = parser.parse_args()
    target = "fit_kernel_times"
    subprocess.run(["cmake", "--build", args.build, "-t", target], check=True, stdout=2)
    program = args.build / "scripts/fit" / target
    kernels = read_kernels(args.folder)

    print("| Device | all products |", " | ".join(CONSTANTS), "|")
    print("|---" * (2 + len(CONSTANTS)) + "|")
    for device, (preset, *borrowers) in PRESETS.items():
        own = [kernel for kernel in kernels if kernel.device == device]
        errors = errors_left_out(program, own).values()
        print(
            f"| {device} |", " | ".join(f"{np.median(e):.1f} %" if e else "" for e in errors), "|"
        )
        if args.write:
            constants = fit(program, own)
            device_constants.write(preset, constants, SOURCE)
            for borrower in borrowers:
                device_constants.write(borrower, constants, f"fitted for {preset}, and borrowed")


if __name__ == "__main__":
    main()
