"""What the checks of `tutti sim` against `tutti run` share."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DEFAULT_BINARY = Path(__file__).resolve().parents[2] / "build/tutti"


def results(output: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = json.loads(output)["results"]
    return rows


def ask(binary: Path, *words: str | Path) -> list[dict[str, Any]]:
    command = [binary, *words, "--format", "json"]
    return results(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


@dataclass
class Case:
    """One choice at one size, as it was predicted, and every time that it was measured at."""

    options: list[str]
    predicted: dict[str, Any]
    times: list[float] = field(default_factory=list)

    def add(self, measured: dict[str, Any]) -> None:
        if measured["schedule_hash"] != self.predicted["schedule_hash"]:
            raise SystemExit(f"sim and run had different schedules for {' '.join(self.options)}")
        self.times.append(measured["time_us"])

    @property
    def best(self) -> float:
        """Noise only adds time."""
        return min(self.times)

    @property
    def error(self) -> float:
        return 100 * (float(self.predicted["time_us"]) / self.best - 1)


def judge(what: str, value: float, *, least: float = -1e9, most: float = 1e9) -> bool:
    holds = least <= value <= most
    limit = f"at most {most:g}" if most < 1e9 else f"at least {least:g}"
    print(f"{what}: {value:.2f} ({limit}) {'ok' if holds else 'MISSED'}")
    return holds
