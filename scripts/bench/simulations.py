#!/usr/bin/python3
"""Times a thousand small simulations from Python, each a call with a size of its own.

PYTHONPATH=python scripts/bench/simulations.py
"""

import os
import time
from typing import Any

import tutti

N_CALLS = 1000
MESH = {"nodes": 1, "devices_per_node": 8, "intra": {"kind": "mesh", "bandwidth": "28 GB/s"}}
CASES: dict[str, dict[str, Any]] = {
    "a bare mesh of 8, from a dict": {"cluster": MESH},
    "`dgx-h100`, 1 node, `ring`": {"cluster": "dgx-h100", "nodes": 1, "algo": "ring"},
    "`dgx-h100`, 1 node, `vendor`": {"cluster": "dgx-h100", "nodes": 1},
    "`dgx-h100`, 4 nodes, `vendor`": {"cluster": "dgx-h100", "nodes": 4},
    "`ascend-910b`, 2 nodes, `vendor`": {"cluster": "ascend-910b", "nodes": 2},
    "`ascend-910b`, 4 nodes, `auto`": {"cluster": "ascend-910b", "nodes": 4, "for_": "tutti"},
}


def main() -> None:
    print("| AllReduce of 1 to 1,000 KiB on | Time | Processor time |\n|---|--:|--:|")
    for title, options in CASES.items():
        start, used = time.perf_counter(), sum(os.times()[:4])
        for k in range(1, N_CALLS + 1):
            tutti.simulate(bytes=1024 * k, **options)
        seconds, used = time.perf_counter() - start, sum(os.times()[:4]) - used
        print(f"| {title} | {seconds:.2f} s | {used:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
