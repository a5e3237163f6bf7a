#!/usr/bin/env python3
"""Usage: record.py TUTTI [calls] [large]

Checks `tutti record` on the scripts of examples/pytorch. Run it with a Python that has torch 2.10
or later, on a machine without GPUs.

calls: each script really runs on 4 ranks over tutti's back-end, whose library lists its calls.
       Every rank's operators, groups and sizes must equal those of the recording.
large: Llama 3 8B is recorded on 512 ranks, and its step is compared with `tutti capacity`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SCRIPTS = ROOT / "examples/pytorch"
SMALL = {"ddp.py": "", "fsdp2.py": "", "tp_fsdp2.py": "", "pipeline.py": "--batch 4"}
# The script's options, and those of `tutti capacity` for the same layout.
LARGE = {
    "fsdp2.py": ("", "--dp 512 --global-batch 512"),
    "tp_fsdp2.py": ("--degree 2 --batch 2", "--tp 2 --dp 256 --micro-batch 2 --global-batch 512"),
    "pipeline.py": ("--degree 4 --batch 8", "--pp 4 --dp 128 --global-batch 1024"),
}
MAX_SECONDS, MAX_BYTES, MAX_ERROR = 120, 4e9, 0.15

ON_TUTTI = """
import os, runpy, sys, torch.distributed as dist, tutti_torch
initialise, sys.argv = dist.init_process_group, sys.argv[1:]
dist.init_process_group = lambda backend: initialise("tutti")
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""
SIZES = {"int8": 1, "uint8": 1, "fp16": 2, "bf16": 2, "int32": 4, "fp32": 4, "int64": 8, "fp64": 8}
Call = tuple[str, int, int]  # the operator, the group's ranks (2 for a message), the input's bytes


def varint(data: bytes, at: int) -> tuple[int, int]:
    end = next(place for place in range(at, len(data)) if data[place] < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(data[at:end])), end


def fields(data: bytes, has_keys: bool = True) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(data):
        key, at = varint(data, at) if has_keys else (2, at)
        value, at = varint(data, at)
        yield key >> 3, data[at : at + value] if key & 7 == 2 else value
        at += value if key & 7 == 2 else 0


def recorded_calls(path: Path) -> Counter[Call]:
    first, *nodes = [list(fields(data)) for _, data in fields(path.read_bytes(), False)][1:]
    groups = json.loads(dict(fields(dict(first)[8]))[1][2:-2])
    sizes = {group["pg_name"].encode(): len(group["ranks"]) for group in groups}
    calls: Counter[Call] = Counter()
    for node in nodes:
        pairs = [[value for _, value in fields(data)] for number, data in node if number == 10]
        attributes, name = dict(pairs), dict(node)[2].decode().replace("_", "")
        if b"comm_size" in attributes:
            n_ranks = sizes[attributes[b"pg_name"]] if b"comm_type" in attributes else 2
            calls[name, n_ranks, attributes[b"comm_size"]] += 1
    return calls


def real_calls(path: Path) -> Counter[Call]:
    calls: Counter[Call] = Counter()
    for call in map(json.loads, path.read_text().splitlines()[1:]):
        size = SIZES[call.get("dtype", "fp32")]
        if call["op"] == "sendrecv":
            name = "send" if call.get("sends") else "recv"
            calls[name, 2, call[f"{name}s"][0]["count"] * size] += 1
        else:
            n_blocks = (
                call["ranks"] if call["op"] in ("reducescatter", "scatter", "alltoall") else 1
            )
            calls[call["op"], call["ranks"], call.get("count", 0) * size * n_blocks] += 1
    return calls


def python(script: str, options: str) -> list[str]:
    return [sys.executable, str(SCRIPTS / script), *options.split()]


def check_calls(tutti: str, script: str, options: str) -> bool:
    command = python(script, options)
    env = {"TUTTI_RECORD": "real", "HCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    env = {"PYTHONPATH": str(ROOT / "python")} | dict(os.environ) | env
    real_run = [tutti, "launch", "-n", "4", "--", sys.executable, "-c", ON_TUTTI, *command[1:]]
    subprocess.run(real_run, env=env, check=True, stdout=subprocess.DEVNULL, timeout=900)
    recording = [tutti, "record", "-n", "4", "-o", "trace", "--", *command]
    subprocess.run(recording, check=True, stdout=subprocess.DEVNULL, timeout=900)
    roles = sorted(int(path.suffixes[0][1:]) for path in Path("trace").iterdir())
    counts, are_equal = [], True
    for rank in range(4):
        role = max(role for role in roles if role <= rank)
        real = real_calls(Path(f"real/calls.{rank}.jsonl"))
        recorded = recorded_calls(Path(f"trace/trace.{role}.et"))
        counts.append(sum(real.values()))
        if real != recorded:
            are_equal = False
            print(f"rank {rank}: only real {real - recorded}, only recorded {recorded - real}")
    print(f"{script}: the ranks make {counts} calls:", "equal" if are_equal else "DIFFERENT")
    return are_equal


def memory_below(pid: int) -> int:
    """Of a process and its children, with shared pages counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return own + sum(memory_below(int(child)) for child in children)


def result(tutti: str, options: str) -> Any:
    command = [tutti, *options.split(), "--cluster", "dgx-h100", "--format", "json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["results"][0]


def check_large(tutti: str, script: str, options: str, layout: str) -> bool:
    command = [tutti, "record", "-n", "512", "-o", "trace", "--"]
    began, before, peak = time.monotonic(), os.times(), 0
    with subprocess.Popen(command + python(script, f"--model 8b {options}")) as recording:
        while recording.poll() is None:
            peak = max(peak, memory_below(recording.pid))
            time.sleep(0.5)
    seconds, busy = time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])
    if recording.returncode != 0:
        return False
    ours = result(tutti, "replay trace")
    theirs = result(tutti, f"capacity --model llama3-8b --zero 3 --recompute none {layout}")
    error = ours["step_time_s"] / theirs["step_time_s"] - 1
    print(
        f"{script}: {seconds:.0f} s ({busy:.0f} s of processor time) and {peak / 1e9:.1f} GB; "
        f"step {ours['step_time_s']:.3f} s, capacity {theirs['step_time_s']:.3f} s ({error:+.1%}); "
        f"tensors {ours['peak_memory_gb']:.1f} GB, "
        f"capacity {theirs['memory_gb'] - theirs['reserved_gb']:.1f} GB"
    )
    return bool(seconds < MAX_SECONDS and peak < MAX_BYTES and abs(error) < MAX_ERROR)


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    tutti, parts, passed = os.path.abspath(sys.argv[1]), sys.argv[2:] or ["calls", "large"], []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if "calls" in parts:
            passed += [check_calls(tutti, *item) for item in SMALL.items()]
        if "large" in parts:
            passed += [check_large(tutti, script, *both) for script, both in LARGE.items()]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
