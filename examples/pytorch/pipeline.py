"""A 1F1B pipeline of FSDP2 stages: torchrun --nproc_per_node 4 pipeline.py --batch 4"""

import llama
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

options, config, device = llama.start()
shape = (options.degree, dist.get_world_size() // options.degree)
mesh = init_device_mesh(device.type, shape, mesh_dim_names=("pp", "dp"))
index = mesh["pp"].get_local_rank()
model = llama.Llama(config, index, options.degree).to(device)
policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for module in (*model.layers, model):
    fully_shard(module, mesh=mesh["dp"], mp_policy=policy, reshard_after_forward=False)
stage = PipelineStage(model, index, options.degree, device, group=mesh["pp"].get_group())
schedule = Schedule1F1B(stage, options.batch, loss_fn=llama.cross_entropy)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)

for tokens, labels in llama.batches(options, config, mesh["dp"].get_local_rank(), shape[1]):
    losses: list[torch.Tensor] = []
    inputs = [tokens.to(device)] if stage.is_first else []
    target = labels.to(device) if stage.is_last else None
    schedule.step(*inputs, target=target, losses=losses, return_outputs=False)
    optimizer.step()
    optimizer.zero_grad()
    loss = torch.stack(losses).mean().detach() if losses else torch.zeros((), device=device)
    dist.all_reduce(loss)
    if dist.get_rank() == 0:
        print(f"loss {loss.item() / shape[1]:.3f}")

dist.destroy_process_group()
