"""Measured clusters, and the two ways to predict them: estimates, and the simulator."""

import copy
import csv
import ctypes
import io
import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Vector: TypeAlias = NDArray[np.float64]
Row = dict[str, str]

LONG_BYTES = 16 << 20
TIMEOUT_S = 600

# What the sources say of the hardware, where the nominal file does not.
DATA_SHEETS: dict[str, Json] = {
    "polaris-a100": {"vendor.cpu": "amd"},
    "sophia-dgx-a100": {"vendor.cpu": "amd"},
    "aws-p5": {"vendor.cpu": "amd"},
}

# What `tutti calibrate` finds to be off. Fits use this, but predictions do not know it.
FOUND = dict.fromkeys(("abci-v100", "alps-gh200", "polaris-a100"), ("vendor.ll128.nic.enabled",))

# By the sources' own notes, messages on these node counts and below these sizes time something
# else: one thread that launches for all GPUs, or another cluster. They count in every error, but in
# no fit.
UNFITTED = {"mi300x": (2, 256 << 20), "mi355x-pollara": (1, 8 << 20), "rtx4090-8": (1, 128 << 10)}


def with_fields(description: Json, fields: Json) -> Json:
    """A copy with values at dotted paths."""
    changed = copy.deepcopy(description)
    for path, value in fields.items():
        *parents, key = path.split(".")
        place = changed
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = value
    return changed


class Tutti:
    def __init__(self, build: Path) -> None:
        targets = ["--target", "tutti", "fit_estimates"]
        subprocess.run(["cmake", "--build", build, *targets], check=True, stdout=subprocess.DEVNULL)
        self.command = build / "tutti"
        self.library = ctypes.CDLL(str(build.resolve() / "scripts/fit/libfit_estimates.so"))
        self.library.fit_read_points.restype = ctypes.c_void_p

    def run(self, *arguments: str, given: str = "") -> str:
        command = [str(self.command), *arguments]
        done = subprocess.run(
            command, input=given, capture_output=True, text=True, timeout=TIMEOUT_S, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
        return done.stdout


def kind_of(sheet: Json, generation: str) -> str:
    return "pcie" if sheet["intra"]["kind"] == "pcie" else generation


@dataclass
class Cluster:
    name: str
    kind: str
    sheet: Json  # the nominal hardware, with no latency
    rows: list[Row]
    tutti: Tutti
    points: list[tuple[int, int]]  # for each file: its points, and how many

    def column(self, name: str) -> Vector:
        return np.array([float(row[name]) for row in self.rows])

    def described(self, costs: Json) -> str:
        fitting = {path: value for path, value in costs.items() if self.has(path)}
        return json.dumps(with_fields(self.sheet, fitting))

    def has(self, path: str) -> bool:
        return "nic" in self.sheet or not path.startswith("nic.")

    def as_found(self, costs: Json) -> Json:
        return costs | dict.fromkeys(FOUND.get(self.name, ()), False)

    def is_fitted(self) -> NDArray[np.bool_]:
        nodes, below = UNFITTED.get(self.name, (0, 0))
        return np.asarray((self.column("nodes") != nodes) | (self.column("bytes") >= below))

    def estimate(self, costs: Json) -> Vector:
        """Microseconds for each row."""
        text = self.described(costs).encode()
        parts = [np.empty(n) for _, n in self.points]
        for (points, _), part in zip(self.points, parts, strict=True):
            self.tutti.library.fit_estimate(ctypes.c_void_p(points), text, part.ctypes)
        return np.concatenate(parts) * 1e6

    def simulate(self, costs: Json) -> list[Row]:
        """What `tutti sim` gives for each row, with no option but the case."""
        results: list[Row] = []
        for (op, nodes, devices), rows in itertools.groupby(self.rows, sweep_of):
            sizes = ",".join(row["bytes"] for row in rows)
            case = ["--op", op, "--nodes", nodes, "--devices-per-node", devices, "--bytes", sizes]
            arguments = ["sim", "--cluster", "/dev/stdin", *case, "--format", "csv"]
            printed = self.tutti.run(*arguments, given=self.described(costs))
            results += csv.DictReader(io.StringIO(printed))
        return results


def sweep_of(row: Row) -> tuple[str, str, str]:
    return row["op"], row["nodes"], row["devices_per_node"]


def read_cluster(path: Path, tutti: Tutti) -> Cluster:
    name = path.name.removesuffix(".cluster.json")
    sheet = with_fields(json.loads(path.read_text()), DATA_SHEETS.get(name, {}))
    for link in ("intra", "nic"):
        sheet.get(link, {}).pop("latency", None)
    probe = tutti.run("sim", "--cluster", str(path), "--bytes", "8", "--format", "json")
    kind = kind_of(sheet, json.loads(probe)["results"][0]["generation"])

    cluster = Cluster(name, kind, sheet, [], tutti, [])
    for file in sorted(path.parent.glob(f"{name}*.csv")):
        rows = list(csv.DictReader(file.read_text().splitlines()))
        points = tutti.library.fit_read_points(json.dumps(sheet).encode(), bytes(file))
        if points is None:
            raise ValueError(f"{file} cannot be fitted")
        cluster.rows += rows
        cluster.points.append((points, len(rows)))
    return cluster


def read_clusters(folder: Path, tutti: Tutti) -> list[Cluster]:
    return [read_cluster(path, tutti) for path in sorted(folder.glob("*.cluster.json"))]
