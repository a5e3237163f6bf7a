#!/usr/bin/env python3
"""Compares `tutti capacity --serve` with the published latencies of an inference.csv.

The tables go to standard output as Markdown.
"""

from __future__ import annotations

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from training import ROOT, print_table
from training_runs import TIMEOUT_SECONDS, Run

PRESETS = {"a100": "dgx-a100", "h100": "dgx-h100", "mi300x": "mi300x"}
FIELDS = {"first_token": "first_token_s", "end_to_end": "latency_s"}
OPTIONS = ["precision", "tp", "batch", "input_len", "output_len"]


def llama(layers: int, heads: int, kv_heads: int, mlp: int, vocabulary: int) -> dict[str, Any]:
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": 128 * heads,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": mlp,
        "vocab_size": vocabulary,
    }


CONFIGS = {
    "gptj-6b": {"model_type": "gptj", "n_layer": 28, "n_embd": 4096, "n_head": 16},
    "llama2-7b": llama(32, 32, 32, 11008, 32000),
    "llama2-70b": llama(80, 64, 8, 28672, 32000),
    "llama3.1-405b": llama(126, 128, 8, 53248, 128256),
    "falcon-180b": {
        "model_type": "falcon",
        "num_hidden_layers": 80,
        "hidden_size": 14848,
        "num_attention_heads": 232,
        "num_kv_heads": 8,
        "new_decoder_architecture": True,
        "vocab_size": 65024,
    },
}


def predict(program: Path, run: Run, config: Path) -> float:
    config.write_text(json.dumps(CONFIGS[run["model"]]))
    command = [str(program), "capacity", "--serve", "--model", str(config), "--format", "json"]
    command += ["--cluster", PRESETS[run["accelerator"]]]
    command += [f"--{name.replace('_', '-')}={run[name]}" for name in OPTIONS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if done.returncode != 0:
        raise SystemExit(f"{run['source']} {run['model']}: {done.stderr}")
    return float(json.loads(done.stdout)["results"][0][FIELDS[run["metric"]]])


def summary(name: str, ratios: list[float]) -> list[object]:
    errors = [100 * abs(ratio - 1) for ratio in ratios]
    return [name, len(ratios), median(errors), f"{median(ratios):.2f}", max(errors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("latencies", type=Path, help="the inference.csv")
    parser.add_argument("--tutti", type=Path, default=ROOT / "build/tutti")
    parser.add_argument("--rows", action="store_true", help="also list every row")
    options = parser.parse_args()

    with options.latencies.open(newline="", encoding="utf-8-sig") as file:
        runs = list(csv.DictReader(file))
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "config.json"
        pairs = [(r, predict(options.tutti, r, config) / float(r["latency_s"])) for r in runs]

    rows = [
        summary(name, [ratio for run, ratio in pairs if run[column] == name])
        for column in ("source", "accelerator", "model")
        for name in dict.fromkeys(run[column] for run in runs)
    ]
    print_table(
        "Source, device or model | Rows | Median error | Predicted / measured | Worst",
        [*rows, summary("all", [ratio for _, ratio in pairs])],
    )
    if options.rows:
        columns = ["accelerator", "model", "batch", "input_len", "latency_s"]
        print_table(
            "Device | Model | Batch | Prompt | Measured (s) | Predicted / measured",
            [[*(run[column] for column in columns), f"{ratio:.2f}"] for run, ratio in pairs],
        )


if __name__ == "__main__":
    main()
