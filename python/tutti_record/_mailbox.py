"""A private folder through which the ranks' processes and the driver talk."""

from __future__ import annotations

import os
import pickle
import time
from pathlib import Path
from typing import Any

from tutti_record._trace import RecordError

POLL_SECONDS = 0.005
_TIMEOUT_SECONDS = 600


class PeerEnded(BaseException):  # noqa: N818 (it need not be an error)
    """The rank that was to send has ended or was stopped."""


class Mailbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "wanted").mkdir()

    def put(self, key: str, value: object) -> None:
        draft = self.folder / f"draft.{os.getpid()}"
        draft.write_bytes(pickle.dumps(value))
        draft.replace(self.folder / key)

    def has(self, key: str) -> bool:
        return (self.folder / key).exists()

    def get(self, key: str) -> Any:
        return pickle.loads((self.folder / key).read_bytes())

    def want(self, rank: int) -> None:
        """Asks the driver for a process for this rank."""
        (self.folder / "wanted" / str(rank)).touch()

    def wanted(self) -> list[int]:
        return sorted(map(int, os.listdir(self.folder / "wanted")))

    def await_message(self, sender: int, key: str) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        self.want(sender)
        while time.monotonic() < deadline:
            has_ended = self.has(f"trace.{sender}")
            if self.has(key):
                return
            if has_ended:
                raise PeerEnded(sender)
            time.sleep(POLL_SECONDS)
        raise RecordError(f"rank {sender} has sent nothing for {_TIMEOUT_SECONDS} s")
