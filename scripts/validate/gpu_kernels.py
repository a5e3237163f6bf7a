#!/usr/bin/env python3
"""Times bf16 products and causal attention on this machine's GPU, and compares them with a preset.

It needs PyTorch for CUDA, and `cmake --build build -t fit_kernel_times`. Nothing is fitted. Each
kernel is timed in a CUDA graph, on random numbers that are not in the GPU's cache. A pause before
each trial keeps the GPU off its power limit.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS = (1, 24, 200, 1000, 3000, 12000)
# Outputs and inputs of the weights of some common models.
WEIGHTS = (
    (2304, 768),
    (1600, 6400),
    (4608, 3584),
    (3584, 18944),
    (13824, 5120),
    (28672, 4096),
    (8192, 3584),
    (50304, 2048),
)
SEQUENCES = ((16, 384), (4, 1536), (1, 3000), (2, 6144), (1, 20000))
HEADS = ((12, 12, 64), (28, 4, 128), (40, 8, 128), (16, 8, 256))
ATTENTION = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "FlashAttention-2": SDPBackend.FLASH_ATTENTION}
N_CALLS, N_TRIALS, PAUSE_SECONDS = 8, 5, 0.03

Shape = tuple[int, ...]


def microseconds(kernel: Callable[..., object], *shapes: Shape) -> float:
    copies = [
        [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in shapes]
        for _ in range(N_CALLS)
    ]
    kernel(*copies[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for operands in copies:
            kernel(*operands)
    cache = torch.empty(2**27, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times: list[float] = []
    for _ in range(N_TRIALS):
        time.sleep(PAUSE_SECONDS)
        cache.sum()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / N_CALLS)
    return statistics.median(times)


def measure() -> Iterator[tuple[str, str, float]]:
    """Gives each kernel's kind, its line for fit_kernel_times, and its time."""
    for m, (n, k) in itertools.product(TOKENS, WEIGHTS):
        yield "products", f"bf16 {m} {n} {k} 0 0", microseconds(functional.linear, (m, k), (n, k))
    attend = partial(functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    for name, (batch, length), (heads, kv_heads, size) in itertools.product(
        ATTENTION, SEQUENCES, HEADS
    ):
        shapes = [(batch, count, length, size) for count in (heads, kv_heads, kv_heads)]
        line = f"attention {batch} {length} {heads} {kv_heads} {size}"
        with sdpa_kernel(ATTENTION[name]):
            yield f"attention, {name}", line, microseconds(attend, *shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster", help="the preset of this GPU, such as dgx-h100")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    args = parser.parse_args()
    ratios: dict[str, list[float]] = {}
    for kind, line, measured in measure():
        command = [args.build / "scripts/fit/fit_kernel_times", args.cluster]
        predicted = float(subprocess.check_output(command, input=line, text=True, timeout=60))
        ratios.setdefault(kind, []).append(predicted / measured)
        print(f"{kind}: {line}: {measured:.1f} us, predicted {predicted:.1f}", flush=True)

    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Kernels | Shapes | Median error | Predicted over measured |\n|---|---|---|---|")
    for kind, own in ratios.items():
        error = 100 * statistics.median(abs(ratio - 1) for ratio in own)
        spread = f"{min(own):.2f} to {max(own):.2f}, median {statistics.median(own):.2f}"
        print(f"| {kind} | {len(own)} | {error:.1f} % | {spread} |")


if __name__ == "__main__":
    main()
