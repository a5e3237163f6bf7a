"""Times an FSDP2 training step on tutti and on Gloo, in turn. It needs torch 2.6 or later.

HCCL_SOCKET_IFNAME=lo PYTHONPATH=python torchrun --nproc_per_node 2 scripts/bench/fsdp.py
"""

import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import tutti_torch  # noqa: F401 (registers the back-end)
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

SHAPES = [(64, 16), (256, 64), (512, 8), (512, 128)]  # the width, and a rank's tokens
N_LAYERS, N_STEPS = 4, 15


def make_step(group: dist.ProcessGroup, width: int, n_tokens: int) -> Callable[[], float]:
    torch.manual_seed(0)
    mesh = DeviceMesh.from_group(group, "cpu")
    layers = [torch.nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0) for _ in range(N_LAYERS)]
    model = torch.nn.Sequential(*layers)
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
    optimizer, tokens = torch.optim.SGD(model.parameters(), 0.01), torch.randn(n_tokens, width)

    def step() -> float:
        dist.barrier(group)
        start = time.perf_counter()
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()
        dist.barrier(group)
        return time.perf_counter() - start

    return step


def main() -> None:
    dist.init_process_group("tutti")
    groups = (dist.group.WORLD, dist.new_group(backend="gloo"))
    lines = ["| width | tokens | tutti (ms) | Gloo (ms) | ratio |", "|--:|--:|--:|--:|--:|"]
    for width, n_tokens in SHAPES:
        steps = [make_step(group, width, n_tokens) for group in groups]
        rounds = [[step() for step in steps] for _ in range(N_STEPS)]
        ours, theirs = (1e3 * statistics.median(column) for column in zip(*rounds))
        lines.append(f"| {width} | {n_tokens} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |")
    if dist.get_rank() == 0:
        print(*lines, sep="\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
