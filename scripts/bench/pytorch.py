"""Times all_reduce through torch.distributed on tutti and on Gloo, in turn.

HCCL_SOCKET_IFNAME=lo PYTHONPATH=python torchrun --nproc_per_node 2 scripts/bench/pytorch.py
"""

import statistics
import time

import torch
import torch.distributed as dist
import tutti_torch  # noqa: F401 (registers the back-end)

SIZES = [1 << shift for shift in range(10, 27, 2)]
ROUNDS = 3


def median_seconds(tensor: torch.Tensor, group: dist.ProcessGroup) -> float:
    """Each call follows a barrier and counts with its slowest rank."""
    times = []
    for _ in range(max(5, min(100, (16 << 20) // tensor.numel() // 4))):
        dist.barrier(group)
        start = time.perf_counter()
        dist.all_reduce(tensor, group=group)
        times.append(time.perf_counter() - start)
    slowest = torch.tensor(times, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest.median())


def main() -> None:
    dist.init_process_group("tutti")
    groups = (dist.group.WORLD, dist.new_group(backend="gloo"))
    lines, ratios = ["| bytes | tutti (µs) | Gloo (µs) | ratio |", "|--:|--:|--:|--:|"], []
    for size in SIZES:
        tensor = torch.zeros(size // 4)
        rounds = [[median_seconds(tensor, group) for group in groups] for _ in range(ROUNDS)]
        ours, theirs = (min(column) for column in zip(*rounds))
        ratios.append(theirs / ours)
        lines.append(f"| {size:,} | {ours * 1e6:.0f} | {theirs * 1e6:.0f} | {ratios[-1]:.1f} |")
    if dist.get_rank() == 0:
        print(*lines, f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}", sep="\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
