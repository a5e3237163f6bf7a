"""Watching the processes of a job, and starting them on private hosts."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[1] / "scripts"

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


def listeners(pid):
    """Returns the family and address of each socket on which the process listens."""
    links = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        try:
            links.append(os.readlink(path))
        except FileNotFoundError:
            continue
    found = []
    for fields in map(str.split, Path("/proc/net/tcp").read_text().splitlines()):
        if fields[3] == "0A" and f"socket:[{fields[9]}]" in links:
            host, port = fields[1].split(":")
            assert host == "0100007F", "a job on one machine listens on loopback only"
            found.append((socket.AF_INET, ("127.0.0.1", int(port, 16))))
    for fields in map(str.split, Path("/proc/net/unix").read_text().splitlines()):
        if fields[3] == "00010000" and f"socket:[{fields[6]}]" in links:
            found.append((socket.AF_UNIX, "\0" + fields[7][1:]))
    return found


def run_on_rig(tutti, rig, *words, status=0, timeout=90):
    """Runs scripts/rigs/RIG.sh in the test's folder, and skips the test where that cannot work."""
    done = subprocess.run(
        [SCRIPTS / f"rigs/{rig}.sh", *map(str, words)],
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
