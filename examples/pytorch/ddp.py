"""Data parallelism with autocast: torchrun --nproc_per_node 4 ddp.py"""

import llama
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

options, config, device = llama.start()
device_ids = [device.index] if device.type == "cuda" else None
model = DistributedDataParallel(llama.Llama(config).to(device), device_ids, bucket_cap_mb=0.25)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)

for tokens, labels in llama.batches(options, config, dist.get_rank(), dist.get_world_size()):
    with torch.autocast(device.type, torch.bfloat16):
        loss = llama.cross_entropy(model(tokens.to(device)), labels.to(device))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    total = loss.detach()
    dist.all_reduce(total)
    if dist.get_rank() == 0:
        print(f"loss {total.item() / dist.get_world_size():.3f}")

if options.checkpoint and dist.get_rank() == 0:
    torch.save(model.module.state_dict(), options.checkpoint)
dist.barrier()
dist.destroy_process_group()
