"""The sum of sparse tensors, as DDP needs it for the gradients of an embedding."""

from __future__ import annotations

from ctypes import c_void_p

import torch

from tutti_torch._lane import Ending, Lane, Mark, call
from tutti_torch._tensors import BYTES, blocks

# A peer with another shape could make this rank write out of bounds. Old torch always checks.
_CHECKED = (
    {"check_invariants": True} if hasattr(torch.sparse, "check_sparse_tensor_invariants") else {}
)


def all_reduce(comm: c_void_p, lane: Lane, tensor: torch.Tensor, size: int) -> Ending:
    """Every rank gathers the entries of all, and adds them up in the order of the ranks."""

    def gather(rows: torch.Tensor, counts: list[int]) -> torch.Tensor:
        whole = rows.new_empty(sum(counts), *rows.shape[1:])
        row_bytes = rows.shape[1:].numel() * rows.element_size()
        sent = (rows.data_ptr(), len(rows) * row_bytes)
        received = (whole.data_ptr(), *blocks(counts, row_bytes))
        call("HcclAllGatherV", *sent, *received, BYTES, comm, lane.stream)
        Mark(lane, None).wait()
        return whole

    def add_up() -> None:
        with torch.no_grad():
            mine = tensor.coalesce()
            counts = gather(torch.tensor([len(mine.values())]), [1] * size).tolist()
            indices = gather(mine.indices().t().contiguous(), counts).t()
            values = gather(mine.values().contiguous(), counts)
            total = torch.sparse_coo_tensor(indices, values, tensor.shape, **_CHECKED)
            tensor.copy_(total.coalesce())

    return lane.start_aside(add_up)
