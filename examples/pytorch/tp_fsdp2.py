"""Tensor and sequence parallelism within FSDP2: torchrun --nproc_per_node 4 tp_fsdp2.py"""

import llama
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate, Shard, parallel

options, config, device = llama.start()
shape = (dist.get_world_size() // options.degree, options.degree)
mesh = init_device_mesh(device.type, shape, mesh_dim_names=("dp", "tp"))
with torch.device("meta"):
    model = llama.Llama(config)

ends = {
    "embedding": parallel.RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(1)),
    "norm": parallel.SequenceParallel(),
    "head": parallel.ColwiseParallel(input_layouts=Shard(1), use_local_output=False),
}
parallel.parallelize_module(model, mesh["tp"], ends)
policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for layer in model.layers:
    plan = {name: parallel.ColwiseParallel() for name in ("q", "k", "v", "gate", "up")}
    plan |= {name: parallel.RowwiseParallel(output_layouts=Shard(1)) for name in ("o", "down")}
    plan |= {name: parallel.SequenceParallel() for name in ("attention_norm", "mlp_norm")}
    parallel.parallelize_module(layer, mesh["tp"], plan)
    for norm in (layer.attention_norm, layer.mlp_norm):
        norm.register_forward_hook(lambda _, __, h: h.redistribute(placements=[Replicate()]))
    fully_shard(layer, mesh=mesh["dp"], mp_policy=policy)
fully_shard(model, mesh=mesh["dp"], mp_policy=policy)
model.to_empty(device=device)
for parameter in model.parameters():
    torch.nn.init.normal_(parameter.to_local(), std=0.02)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

for tokens, labels in llama.batches(options, config, mesh["dp"].get_local_rank(), shape[0]):
    with parallel.loss_parallel():
        loss = llama.cross_entropy(model(tokens.to(device)), labels.to(device))
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"loss {loss.item():.3f}")

dist.destroy_process_group()
