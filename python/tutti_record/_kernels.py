"""What an operator is to the kernel model: a product, attention, or so many bytes of traffic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from tutti_record._trace import Attributes

aten = torch.ops.aten
Tensors = Sequence[torch.Tensor]

# The place of the first of the two factors.
_PRODUCTS = {"mm": 0, "bmm": 0, "_scaled_mm": 0, "_int_mm": 0, "_grouped_mm": 0}
_PRODUCTS |= {"addmm": 1, "addmm_": 1, "baddbmm": 1, "baddbmm_": 1, "_addmm_activation": 1}
_ATTENTION = "_scaled_dot_product_"
# These touch only some elements of their first argument.
_LOOKUPS = {"embedding", "index", "index_select", "gather", "take", "nll_loss_forward"}
_UPDATES = {
    "index_put_",
    "_index_put_impl_",
    "index_add_",
    "index_copy_",
    "scatter_",
    "scatter_add_",
}
_TF32_BITS = 19


def has_shape_of_its_own(name: str) -> bool:
    return name in _PRODUCTS or name.startswith((_ATTENTION, "convolution"))


def traffic(tensors: Tensors) -> int:
    """A broadcast element is read once."""
    total = 0
    for tensor in tensors:
        sizes = (size for size, stride in zip(tensor.shape, tensor.stride()) if stride)
        total += min(math.prod(sizes), tensor.numel()) * tensor.element_size()
    return total


def _bits(tensor: torch.Tensor, allows_tf32: bool) -> int:
    is_tf32 = tensor.dtype == torch.float32 and allows_tf32
    return _TF32_BITS if is_tf32 else 8 * int(tensor.element_size())


def _products(count: int, m: int, n: int, k: int, bits: int) -> Attributes:
    return {"tutti_product": (count, m, n, k, bits), "num_ops": 2 * count * m * n * k}


def _product(left: torch.Tensor, right: torch.Tensor) -> Attributes:
    """A grouped product shares its rows out evenly."""
    count = max(left.shape[:-2].numel(), right.shape[:-2].numel())
    rows = -(-left.shape[:-1].numel() // max(count, 1))
    bits = _bits(left, torch.backends.cuda.matmul.fp32_precision == "tf32")
    return _products(count, rows, right.shape[-1], left.shape[-1], bits)


def _convolution(name: str, args: Sequence[Any], outputs: Tensors) -> list[Attributes]:
    """As the products that cuDNN makes of it."""
    is_forward = name == "convolution"
    source, weight, result = (*args[:2], outputs[0]) if is_forward else (*args[1:3], args[0])
    is_transposed, groups = (args[6], args[8]) if is_forward else (args[7], args[9])
    narrow = source if is_transposed else result
    m, n, k = narrow.numel() // narrow.shape[1], weight.shape[0] // groups, weight[0].numel()
    shapes = [(m, n, k)] if is_forward else [(m, k, n)] * args[10][0] + [(n, k, m)] * args[10][1]
    if n == 1:  # One filter a channel does not use the matrix units.
        return [{"tensor_size": traffic([source, result])} for _ in shapes]
    bits = _bits(weight, torch.backends.cudnn.conv.fp32_precision != "ieee")
    return [_products(groups, *shape, bits) for shape in shapes]


def _attention(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Attributes:
    named = dict(zip((argument.name for argument in func._schema.arguments), args)) | kwargs
    query, value = named["query"], named["value"]
    is_causal, is_backward = bool(named.get("is_causal")), "backward" in func.name()
    n_heads, n_queries, length = query.shape[:-2].numel(), query.shape[-2], value.shape[-2]
    sizes = (query.shape[-1], value.shape[-1])
    n_ops = n_heads * n_queries * length * sum(sizes) * (5 if is_backward else 2) // (1 + is_causal)
    shape = (n_heads, n_queries, length, *sizes, is_causal, is_backward, _bits(query, True))
    return {"tutti_attention": tuple(map(int, shape)), "num_ops": n_ops}


def describe(
    func: Any, args: Sequence[Any], kwargs: dict[str, Any], read: Tensors, written: Tensors
) -> list[Attributes]:
    """The attributes of each kernel that the operator launches."""
    name = func._opname
    if name.startswith("convolution"):
        return _convolution(name, args, written)
    if name in _LOOKUPS:
        read = [*read[1:], *written]
    elif name in _UPDATES:
        read, written = read[1:], [read[-1]] * 2
    elif name == "nll_loss_backward":
        read = []
    size: Attributes = {"tensor_size": traffic(read) + traffic(written)}
    if name in _PRODUCTS:
        return [size | _product(*args[_PRODUCTS[name] :][:2])]
    return [size | _attention(func, args, kwargs) if name.startswith(_ATTENTION) else size]


def _fused_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> torch.Tensor:
    """A mask changes neither the shapes nor, in this model, the time."""
    inputs = [query, key, value]
    if query.dim() != 4:
        inputs = [each.reshape(1, -1, *each.shape[-2:]) for each in inputs]
    output = aten._scaled_dot_product_flash_attention(*inputs, dropout_p, is_causal)[0]
    if value.shape[-1] != query.shape[-1]:
        output = output[..., :1].expand(*output.shape[:-1], value.shape[-1]).contiguous()
    return output if query.dim() == 4 else output.reshape(*query.shape[:-1], -1)


def _fused_dropout(input: torch.Tensor, p: float, train: bool) -> torch.Tensor:
    return aten.native_dropout(input, p, train)[0] if train and p > 0 else input.view_as(input)


def _fused_rms_norm(
    input: torch.Tensor, shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> torch.Tensor:
    return aten._fused_rms_norm(input, shape, weight, eps)[0]


def _rms_norm_results(
    input: torch.Tensor, shape: Sequence[int], weight: Any, eps: float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    rows = (*input.shape[: input.dim() - len(shape)], *[1] * len(shape))
    return input.new_empty(input.shape), input.new_empty(rows, dtype=torch.float32)


def _per_channel(count: int, input: torch.Tensor, *_: object) -> tuple[torch.Tensor, ...]:
    return tuple(input.new_empty(input.shape[1], dtype=torch.float32) for _ in range(count))


# Where a GPU has one kernel, and torch would split the operator up for a CPU.
FUSED = {
    aten.scaled_dot_product_attention.default: _fused_attention,
    aten.dropout.default: _fused_dropout,
    aten.rms_norm.default: _fused_rms_norm,
}
# The results of CUDA's kernels that have no counterpart for the meta device.
RESULTS: dict[Any, Callable[..., Any]] = {
    aten._fused_rms_norm.default: _rms_norm_results,
    aten.batch_norm_stats.default: partial(_per_channel, 2),
    aten.batch_norm_gather_stats_with_counts.default: partial(_per_channel, 2),
    aten.batch_norm_backward_reduce.default: partial(_per_channel, 4),
    aten.batch_norm_elemt.default: lambda input, *_: torch.empty_like(input),
    aten.batch_norm_backward_elemt.default: lambda input, *_: torch.empty_like(input),
}
_library = torch.library.Library("aten", "IMPL")


def install() -> None:
    # Recurrent layers and attention then come as products, and not as one unknown kernel.
    torch.backends.cudnn.is_acceptable = lambda tensor: False
    torch.backends.mkldnn.enabled = False
    torch.backends.mha.set_fastpath_enabled(False)
    for func, kernel in FUSED.items():
        _library.impl(func, kernel, "AutogradCPU")
    # With a kernel of its own it gets its derivative, and is no longer split up.
    _library.impl(aten._fused_rms_norm.default, _rms_norm_results, "CPU")
