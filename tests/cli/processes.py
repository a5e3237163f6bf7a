"""Watching the processes of a job, and starting them on private hosts."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"

slow = pytest.mark.skipif("SLOW_TESTS" not in os.environ, reason="slow; set SLOW_TESTS=1")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_on_rig(tutti, rig, *words, status=0, timeout=90):
    """Runs scripts/rig-RIG.sh in the test's folder, and skips the test where that cannot work."""
    done = subprocess.run(
        [SCRIPTS / f"rig-{rig}.sh", *map(str, words)],
        cwd=tutti.folder,
        env=tutti.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        check=False,
    )
    if done.returncode == 77:
        pytest.skip(done.stderr)
    assert done.returncode == status, done.stderr
    return done
