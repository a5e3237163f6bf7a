"""scripts/install.sh, against stand-ins for the system's tools."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/install.sh"


def calls_made(folder, user, missing):
    log = folder / "log"
    log.touch()
    tools = {
        "id": f"echo {user}",
        "dpkg-query": f'case " $* " in *" {missing} "*) exit 1;; esac; echo installed',
        "apt-get": 'echo "apt-get $*" >>"$LOG"',
        "sudo": 'printf "sudo " >>"$LOG"; exec "$@"',
    }
    for name, body in tools.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:{os.defpath}", "LOG": str(log)}
    subprocess.run([SCRIPT, "build", "test"], env=env, check=True, timeout=60)
    return log.read_text().splitlines()


@pytest.mark.parametrize(("user", "command"), [(0, "apt-get"), (1000, "sudo apt-get")])
def test_installs_only_what_is_missing(tmp_path, user, command):
    update, install = calls_made(tmp_path, user, "libcjson-dev")
    assert update.startswith(command) and update.endswith(" update")
    assert install.startswith(command) and install.endswith("recommends libcjson-dev")


def test_does_nothing_if_the_named_groups_are_there(tmp_path):
    assert calls_made(tmp_path, 1000, "clang-tidy") == []
