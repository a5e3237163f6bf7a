"""Turns the rows of a runs.csv into `tutti capacity` commands, and runs them."""

from __future__ import annotations

import csv
import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

TIMEOUT_SECONDS = 120
# The preset of each accelerator, and how the accelerator differs from it.
ACCELERATORS = {
    "a100": ["dgx-a100"],
    "a100-80gb": ["dgx-a100"],
    "a100-40gb": ["dgx-a100", "device.memory=40GiB"],
    "h100": ["dgx-h100"],
    "h100-96gb-500w": ["dgx-h100", "device.memory=96GiB"],
    "h200": ["dgx-h200"],
    "h800": ["hgx-h800"],
    "b200": ["dgx-b200"],
    "gb200": ["gb200-nvl72"],
    "ascend-910b": ["ascend-910b"],
}
# Columns that are options of the same name, and then those whose 0 and 1 stand for words.
OPTIONS = "seq_len global_batch micro_batch tp pp vpp cp ep dp zero recompute precision".split()
SWITCHES = {
    "sequence_parallel": ("--sequence-parallel", "off", "on"),
    "flash_attention": ("--attention", "unfused", "flash"),
}

Run = dict[str, str]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Prediction:
    run: Run
    result: dict[str, Any]
    wall_seconds: float

    @property
    def ratio(self) -> float:
        return float(self.result["step_time_s"]) / float(self.run["step_time_s"])

    @property
    def error(self) -> float:
        return 100 * abs(self.ratio - 1)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def spread(items: list[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def by_source(predictions: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    return grouped(predictions, lambda each: each.run["source"])


def preset_of(run: Run) -> str:
    return ACCELERATORS[run["accelerator"]][0]


def read_runs(path: Path, sample: int | None = None) -> list[Run]:
    """At most `sample` runs of each source and preset, spread evenly over its rows."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        groups = grouped(csv.DictReader(file), lambda run: (run["source"], preset_of(run)))
    return [run for own in groups.values() for run in spread(own, sample or len(own))]


def config_of(run: Run) -> dict[str, Any]:
    keys = {
        "num_hidden_layers": "layers",
        "hidden_size": "hidden",
        "intermediate_size": "ffn_hidden",
        "num_attention_heads": "heads",
        "vocab_size": "vocab",
        "max_position_embeddings": "seq_len",
        "num_key_value_heads": "kv_heads",
    }
    experts = {"num_experts_per_tok": "experts_per_token"}
    if run["experts"] and not run["kv_heads"]:
        family = "deepseek_v3"
        keys |= experts | {"n_routed_experts": "experts"}
        keys |= {"moe_intermediate_size": "expert_ffn_hidden"}
    elif run["experts"]:
        family = "mixtral"
        keys |= experts | {"num_local_experts": "experts", "intermediate_size": "expert_ffn_hidden"}
    elif run["gated_mlp"] == "1":
        family = "llama"
    elif run["kv_heads"] != run["heads"]:
        family = "nemotron"
    else:
        family = "gpt_neox"
        del keys["num_key_value_heads"]
    return {"model_type": family} | {key: int(run[name]) for key, name in keys.items() if run[name]}


def cluster_options(run: Run, file: Path | None = None) -> list[str]:
    preset, *settings = ACCELERATORS[run["accelerator"]]
    gpus, per_node = int(run["gpus"]), int(run["gpus_per_node"])
    if run["nic_gbps_per_gpu"]:
        settings.append(f"nic.bandwidth={run['nic_gbps_per_gpu']}Gb/s")
    words = ["--cluster", str(file or preset), "--nodes", str(-(-gpus // per_node))]
    words += ["--devices-per-node", str(min(gpus, per_node))]
    return words + [word for setting in settings for word in ("--set", setting)]


def layout_options(run: Run) -> list[str]:
    """What the source does not say is left to tutti's defaults."""
    words = []
    for name in OPTIONS:
        if run[name]:
            words += ["--" + name.replace("_", "-"), run[name]]
    for name, (option, *values) in SWITCHES.items():
        if run[name]:
            words += [option, values[int(run[name])]]
    return words


@dataclass(frozen=True)
class Planner:
    program: Path
    folder: Path  # for the files that it writes

    def predict(self, run: Run, more: Iterable[str] = (), file: Path | None = None) -> Prediction:
        config = self.folder / "config.json"
        config.write_text(json.dumps(config_of(run)))
        command = [str(self.program), "capacity", "--model", str(config), "--format", "json"]
        command += [*cluster_options(run, file), *layout_options(run), *more]
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        if done.returncode != 0:
            raise SystemExit(f"{run['source']} {run['run']}: {done.stderr}")
        return Prediction(run, json.loads(done.stdout)["results"][0], time.monotonic() - start)
