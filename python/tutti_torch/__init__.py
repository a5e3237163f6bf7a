"""A torch.distributed back-end: import it, then init_process_group("tutti")."""

import inspect

import torch.distributed as dist

from tutti_torch._group import ProcessGroupTutti

__all__ = ["ProcessGroupTutti", "register"]


def register() -> None:
    """Importing the package does this, and so does a torch that loads its back-ends by itself."""
    if hasattr(dist.Backend, "TUTTI"):
        return
    takes_devices = "devices" in inspect.signature(dist.Backend.register_backend).parameters
    options = {"devices": ["cpu", "cuda"]} if takes_devices else {}
    dist.Backend.register_backend("tutti", ProcessGroupTutti, **options)


register()
