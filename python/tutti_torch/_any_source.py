"""Receives from any rank. HCCL has none, so each waits here until some rank is seen to send."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from tutti_torch._lane import Ending, Lane, enter

_FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 2e-5, 2e-3

# Starts a receive with this tag from a rank that is sending one, if there is such a rank.
Claim = Callable[[torch.Tensor, int], "Ending | None"]


@dataclass
class _Receive:
    tensor: torch.Tensor
    tag: int
    began: float = field(default_factory=time.monotonic)
    ending: Ending = field(default_factory=Ending)


class AnySource:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._posted: list[_Receive] = []

    def receive(self, lane: Lane, claim: Claim, tensor: torch.Tensor, tag: int) -> Ending:
        receive = _Receive(tensor, tag)
        with self._lock:
            self._posted.append(receive)
        lane.run_aside(lambda: self._serve(claim))
        return receive.ending

    def _serve(self, claim: Claim) -> None:
        enter()
        pause = _FIRST_PAUSE_SECONDS
        while self._match_all(claim):
            time.sleep(pause)
            pause = min(2 * pause, _LAST_PAUSE_SECONDS)

    def _match_all(self, claim: Claim) -> bool:
        """Receives with one tag match in the order of their calls. Returns whether any is left."""
        with self._lock:
            left: list[_Receive] = []
            for receive in self._posted:
                is_next = all(earlier.tag != receive.tag for earlier in left)
                if not (is_next and self._match(claim, receive)):
                    left.append(receive)
            self._posted = left
            return bool(left)

    def _match(self, claim: Claim, receive: _Receive) -> bool:
        try:
            started = claim(receive.tensor, receive.tag)
            if started is None and time.monotonic() - receive.began > self._seconds:
                raise RuntimeError(f"a receive from any rank timed out after {self._seconds:g} s")
        except RuntimeError as error:
            receive.ending.settle(error)
            return True
        if started is not None:
            receive.ending.source = started.source
            started.outcome().add_done_callback(lambda end: receive.ending.settle(end.exception()))
        return started is not None
