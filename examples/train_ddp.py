"""Trains a small model with DistributedDataParallel, and prints the last loss.

torchrun --nproc_per_node 4 examples/train_ddp.py [BACKEND]
"""

import sys

import torch
import torch.distributed as dist
import tutti_torch  # noqa: F401 (registers the back-end)


def main() -> None:
    dist.init_process_group(sys.argv[1] if len(sys.argv) > 1 else "tutti")
    torch.manual_seed(dist.get_rank())
    layers = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)

    for _ in range(50):
        inputs = torch.randn(32, 16)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    total = loss.detach()
    dist.all_reduce(total)
    if dist.get_rank() == 0:
        print(f"{total.item() / dist.get_world_size():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
