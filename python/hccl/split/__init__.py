"""How gradients are fused; see `hccl.split.api`."""
