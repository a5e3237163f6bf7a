"""Cuts a list of gradients into the segments that are each reduced by one call."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

DEFAULT_PERCENTAGES = (96.54, 3.46)


@dataclass
class Strategy:
    last_indices: tuple[int, ...] = ()
    percentages: tuple[float, ...] = ()

    def segments(self, sizes: Sequence[int]) -> list[range]:
        """`sizes` are the gradients' bytes."""
        if self.last_indices and not self.percentages:
            ends = _ends_by_index(self.last_indices, len(sizes))
        else:
            ends = _ends_by_size(self.percentages or DEFAULT_PERCENTAGES, sizes)
        bounds = sorted({0, *ends, len(sizes)})
        return [range(start, stop) for start, stop in zip(bounds, bounds[1:])]


def _ends_by_index(last_indices: Sequence[int], n_gradients: int) -> list[int]:
    if last_indices[-1] >= n_gradients:
        raise ValueError(f"idxList holds {last_indices[-1]}, but there are {n_gradients} gradients")
    return [index + 1 for index in last_indices]


def _ends_by_size(percentages: Sequence[float], sizes: Sequence[int]) -> list[int]:
    """A segment ends with the gradient that reaches its share, counted in exact decimals."""
    reached = [0, *accumulate(sizes)]
    shares = accumulate(Fraction(str(percentage)) / 100 for percentage in percentages[:-1])
    return [bisect_left(reached, min(share, Fraction(1)) * reached[-1]) for share in shares]
