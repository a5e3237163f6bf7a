"""HCCL's Python interface over tutti's libhccl.

`hccl.manage.api` makes and describes groups, `hccl.split.api` sets how gradients are fused, and
`hccl.collectives` runs collectives on NumPy arrays. Every failure is a ValueError.
"""

__version__ = "0.1.0"
