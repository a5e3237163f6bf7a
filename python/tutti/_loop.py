"""What an algorithm's function works with. Nothing here moves data: it only lists steps."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Union

MAX_STEPS, MAX_SPANS = 500_000, 100_000

Step = tuple[Union[str, int], ...]


class TooLong(ValueError):
    pass


class Trace:
    """The spans and the count of steps, which all programs of a file share."""

    def __init__(self) -> None:
        self.spans: dict[tuple[int, int, int, int], int] = {}  # the loop's data is number 0
        self.n_steps = 0


class Span:
    """Elements of a loop's data. Their number is not known, so that any size is served."""

    def __init__(self, trace: Trace, number: int) -> None:
        self._trace, self._number = trace, number

    def split(self, n: int) -> Parts:
        """Cuts it into n parts, whose sizes differ by at most one element."""
        if operator.index(n) < 1:
            raise ValueError(f"a span cannot be split into {n} parts")
        return Parts(self, operator.index(n))

    def _cut(self, n: int, first: int, end: int) -> Span:
        spans = self._trace.spans
        if len(spans) == MAX_SPANS:
            raise TooLong(f"an algorithm may use {MAX_SPANS:,} different spans")
        return Span(self._trace, spans.setdefault((self._number, n, first, end), len(spans) + 1))


class Parts:
    """`parts[i]` is one part, counted modulo their number. `parts[i:j]` joins adjacent ones."""

    def __init__(self, whole: Span, n: int) -> None:
        self._whole, self._n = whole, n

    def __len__(self) -> int:
        return self._n

    def __iter__(self) -> Iterator[Span]:
        return (self[i] for i in range(self._n))

    def __getitem__(self, index: int | slice) -> Span:
        if not isinstance(index, slice):
            first = operator.index(index) % self._n
            return self._whole._cut(self._n, first, first + 1)
        first, end, stride = index.indices(self._n)
        if stride != 1:
            raise ValueError("a span is contiguous, so parts cannot be joined with a stride")
        return self._whole._cut(self._n, first, max(first, end))


def _coordinates(rank: int, sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(rank // math.prod(sizes[:level]) % size for level, size in enumerate(sizes))


class Loop:
    """One rank's view of one piece of a call. Work on `data` in place, as if step by step.

    `size`, `index` and `root_index` give, for each level, the size of this rank's group, its place
    there, and the root's place. Ranks are numbered along level 0 first, and modulo `n_ranks`.
    """

    def __init__(self, trace: Trace, op: str, sizes: Sequence[int], rank: int, root: int) -> None:
        self.op = op
        self.rank, self.n_ranks, self.root = rank, math.prod(sizes), root
        self.size = tuple(sizes)
        self.index, self.root_index = _coordinates(rank, sizes), _coordinates(root, sizes)
        self.data = Span(trace, 0)
        self._trace = trace
        self._steps: list[Step] = []

    def rank_of(self, level: int, member: int) -> int:
        """The rank of a member, counted modulo its size, of this rank's group on that level."""
        shift = member % self.size[self._level(level)] - self.index[level]
        return self.rank + shift * math.prod(self.size[:level])

    def send(self, rank: int, span: Span) -> None:
        """The k-th send to a rank meets its k-th receive, and may wait for it."""
        self._transfer("send", rank, span)

    def recv(self, rank: int, span: Span) -> None:
        self._transfer("recv", rank, span)

    def recv_reduce(self, rank: int, span: Span) -> None:
        """Reduces what arrives into the span."""
        self._transfer("recv_reduce", rank, span)

    def fence(self) -> None:
        """All that follows waits for all that came before."""
        self._add("fence")

    def reduce_scatter(self, template: str, level: int, span: Span) -> Span:
        """Runs a built-in template in this rank's group of a level, and returns the rank's part of
        the span. So do the methods below."""
        return self._phase("reduce_scatter", template, level, span)

    def all_gather(self, template: str, level: int, span: Span) -> Span:
        return self._phase("all_gather", template, level, span)

    def all_reduce(self, template: str, level: int, span: Span) -> Span:
        return self._phase("all_reduce", template, level, span)

    def scatter(self, template: str, level: int, span: Span) -> Span:
        return self._phase("scatter", template, level, span)

    def gather(self, template: str, level: int, span: Span) -> Span:
        return self._phase("gather", template, level, span)

    def reduce(self, template: str, level: int, span: Span) -> Span:
        return self._phase("reduce", template, level, span)

    def broadcast(self, template: str, level: int, span: Span) -> Span:
        return self._phase("broadcast", template, level, span)

    def _level(self, level: int) -> int:
        if not 0 <= operator.index(level) < len(self.size):
            raise ValueError(f"there is no level {level}; the algorithm has {len(self.size)}")
        return operator.index(level)

    def _number_of(self, span: Span) -> int:
        if not isinstance(span, Span) or span._trace is not self._trace:
            raise TypeError(f"expected a span of this loop's data, not {type(span).__name__}")
        return span._number

    def _transfer(self, kind: str, rank: int, span: Span) -> None:
        self._add(kind, operator.index(rank) % self.n_ranks, self._number_of(span))

    def _phase(self, kind: str, template: str, level: int, span: Span) -> Span:
        self._add(kind, self._level(level), self._number_of(span), template)
        return span.split(self.size[level])[self.index[level]]

    def _add(self, *step: str | int) -> None:
        self._trace.n_steps += 1
        if self._trace.n_steps > MAX_STEPS:
            raise TooLong(
                f"an algorithm may have {MAX_STEPS:,} steps, over all ranks and parameters; "
                "use fewer of those, or templates, which count as one step"
            )
        self._steps.append(step)
