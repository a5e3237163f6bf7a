"""Fully sharded data parallelism: torchrun --nproc_per_node 4 fsdp2.py"""

import llama
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

options, config, device = llama.start()
mesh = init_device_mesh(device.type, (dist.get_world_size(),))
model = llama.Llama(config)
policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for module in (*model.layers, model):
    fully_shard(module, mesh=mesh, mp_policy=policy)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)

for tokens, labels in llama.batches(options, config, dist.get_rank(), dist.get_world_size()):
    loss = llama.cross_entropy(model(tokens.to(device)), labels.to(device))
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).full_tensor()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"loss {loss.item():.3f}, norm of the gradients {norm:.3f}")

if options.checkpoint:
    dcp.save(model.state_dict(), checkpoint_id=options.checkpoint)
dist.destroy_process_group()
