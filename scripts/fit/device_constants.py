"""Reads and rewrites the constants under `device` in the presets."""

from __future__ import annotations

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PRESETS = ROOT / "topologies/presets"
TIMES = ("start", "tile", "issue")


def text_of(key: str, value: float) -> str | float:
    """Times are in microseconds."""
    return f"{value:.6g} us" if key.endswith(TIMES) else float(f"{value:.6g}")


def setting(key: str, value: float) -> str:
    return f"device.{key}={text_of(key, value)}"


def read(preset: str, key: str) -> float:
    value = json.loads((PRESETS / f"{preset}.json").read_text())["device"]
    for name in key.split("."):
        value = value[name]
    return float(str(value).removesuffix(" us"))


def write(preset: str, values: dict[str, float], source: str) -> None:
    path = PRESETS / f"{preset}.json"
    cluster = json.loads(path.read_text())
    for key, value in values.items():
        *parents, last = key.split(".")
        place = cluster["device"]
        for name in parents:
            place = place.setdefault(name, {})
        place[last] = text_of(key, float(f"{value:.3g}"))
        cluster["sources"][f"device.{key}"] = source
    path.write_text(json.dumps(cluster, indent=2, ensure_ascii=False) + "\n")
