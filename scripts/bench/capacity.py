#!/usr/bin/env python3
"""Times `tutti capacity` on very large jobs, on searches, and on the published runs of a runs.csv.

Exits with 1 unless each step takes under 5 s, the median run under 0.5 s and each search under 30.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts" / "validate"))

from training_runs import Planner, read_runs  # noqa: E402

STEP_LIMIT_S, MEDIAN_LIMIT_S, SEARCH_LIMIT_S, TIMEOUT_S = 5, 0.5, 30, 600
# A cluster, a model, and the other options.
STEPS = [
    "dgx-a100 gpt3-175b --tp 8 --pp 8 --vpp 6 --dp 192 --global-batch 6144",
    "dgx-a100 gpt3-175b --dp 12288 --zero 3 --recompute full --global-batch 12288",
    "dgx-h100 llama3-405b --tp 8 --cp 128 --pp 16 --vpp 8 --seq-len 1048576 --global-batch 16",
    "hgx-h800 deepseek-v3 --pp 16 --dp 128 --ep 64 --schedule dualpipe --global-batch 15360",
    "gb200-nvl72 deepseek-v3 --pp 4 --vpp 4 --dp 1024 --ep 256 --global-batch 16384",
    "gb200-nvl72 llama3-405b --tp 2 --dp 2304 --zero 3 --recompute full --global-batch 4608",
    "ascend-a3 deepseek-v3 --pp 16 --dp 128 --ep 64 --skew 0.3 --global-batch 15360",
]
SEARCHES = [
    "dgx-h100 llama3-405b --nodes 2048 --global-batch 2048",
    "dgx-a100 llama3-405b --nodes 2048 --global-batch 2048",
    "gb200-nvl72 llama3-405b --nodes 4096 --global-batch 2048",
    "hgx-h800 deepseek-v3 --nodes 256 --global-batch 15360",
    "dgx-h100 llama3-70b --target-step 15s",
]


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_job(program: Path, job: str) -> float:
    cluster, model, *options = job.split()
    command = [str(program), "capacity", "--cluster", cluster, "--model", model, *options]
    start, used = time.monotonic(), processor_seconds()
    subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_S)
    seconds = time.monotonic() - start
    print(
        f"| `{cluster}` | `{model}` | `{' '.join(options)}` "
        f"| {seconds:.2f} s | {processor_seconds() - used:.2f} s |"
    )
    return seconds


def time_runs(program: Path, path: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        planner = Planner(program, Path(folder))
        times: list[float] = [planner.predict(run).wall_seconds for run in read_runs(path)]
    median = statistics.median(times)
    print(f"\n{len(times)} runs: {median:.2f} s in the median, and {max(times):.2f} s at most.")
    return median < MEDIAN_LIMIT_S and max(times) < STEP_LIMIT_S


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=Path, help="a runs.csv")
    parser.add_argument("--tutti", type=Path, default=ROOT / "build" / "tutti")
    args = parser.parse_args()

    print("| Cluster | Model | Options | Time | Processor time |\n|---|---|---|---|---|")
    passed = [time_job(args.tutti, job) < STEP_LIMIT_S for job in STEPS]
    passed += [time_job(args.tutti, job) < SEARCH_LIMIT_S for job in SEARCHES]
    if args.runs:
        passed.append(time_runs(args.tutti, args.runs))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
