"""Fixtures for tests of the built command, which ctest names in TUTTI_BINARY."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAUNCHERS = ("RANK", "WORLD_SIZE", "MASTER_", "TUTTI_", "HCCL_", "SLURM_", "OMPI_", "PMI")


class Tutti:
    """Runs the command in a test's own folder. Arguments may be paths or numbers."""

    def __init__(self, binary, folder, home):
        self.binary = binary
        self.folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHERS)}
        self.env["HOME"] = str(home)

    def command(self, *args):
        return [str(self.binary), *map(str, args)]

    def __call__(self, *args, status=0, env=None, timeout=120):
        """Returns the finished process, having checked its exit status unless that is None."""
        done = subprocess.run(
            self.command(*args),
            cwd=self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
        assert status in (None, done.returncode), done.stderr
        return done

    def json(self, command, *args, **options):
        output = self(command, "--format", "json", *args, **options).stdout
        return json.loads(output, parse_constant=pytest.fail)

    def results(self, *args, **options):
        return self.json(*args, **options)["results"]

    def result(self, *args, **options):
        (only,) = self.results(*args, **options)
        return only

    def refuses(self, *args, **options):
        """Returns the message that comes with exit status 2."""
        done = self(*args, status=2, **options)
        assert done.stdout == ""
        return done.stderr


@pytest.fixture
def tutti(tmp_path, tmp_path_factory):
    binary = Path(os.environ.get("TUTTI_BINARY", ROOT / "build/tutti")).resolve()
    return Tutti(binary, tmp_path, tmp_path_factory.mktemp("home"))


@pytest.fixture
def unsanitized(tutti):
    """For a long test that gives many inputs to code which shorter tests run too."""
    if b"libasan" in tutti.binary.read_bytes():
        pytest.skip("too long under a sanitizer")


@pytest.fixture
def cluster(tmp_path):
    """Writes a bare cluster of meshes with a NIC a device. Keywords add or replace fields."""

    def write(nodes=2, devices=4, **fields):
        path = tmp_path / f"cluster{len(list(tmp_path.glob('cluster*.json')))}.json"
        description = {
            "version": 1,
            "nodes": nodes,
            "devices_per_node": devices,
            "intra": {"kind": "mesh", "bandwidth": "28 GB/s", "latency": "1 us"},
            "nic": {"per_node": devices, "bandwidth": "25 GB/s", "latency": "2 us"},
        }
        path.write_text(json.dumps(description | fields))
        return path

    return write


@pytest.fixture
def build(tmp_path):
    """Compiles a plug-in as a user would."""

    def compile_source(source):
        (tmp_path / "mine.c").write_text(source)
        command = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", "-o", "mine.so", "mine.c"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=60)
        return "mine.so"

    return compile_source
