"""Who may join a job, and where it listens."""

import json
import stat
import subprocess
from pathlib import Path

import pytest
from processes import free_port, listeners, wait_until

SECRET = ".tutti/secret"
WAYS = ["run", "probe", "launcher", "table"]


@pytest.fixture
def start(tutti):
    """Starts one rank of a job with no token, in one of the ways to do that."""
    port, started = free_port(), []

    def start_rank(way, number, size=2, **env):
        survivor = [tutti.binary.parent / "tests/jobs/survivor", way, "8", "6"]
        commands = {"run": tutti.command("run", "--bytes", 8), "probe": tutti.command("probe")}
        job = {"RANK": number, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1"}
        job |= {"MASTER_PORT": port - 1}
        if way == "table":
            devices = [{"rank_id": r, "device_id": r} for r in range(size)]
            devices[0]["host_port"] = port
            servers = [{"server_id": "one", "device": devices}]
            table = tutti.folder / f"table{len(started)}.json"
            table.write_text(
                json.dumps({"version": "1.0", "status": "completed", "server_list": servers})
            )
            job |= {"RANK_TABLE_FILE": table, "LOCAL_RANK": number}
        env = tutti.env | {k: str(v) for k, v in (job | env).items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        command = commands.get(way, survivor)
        started.append(subprocess.Popen(command, cwd=tutti.folder, env=env, **pipes))
        return started[-1]

    yield start_rank
    for process in started:
        process.kill()
        process.communicate()


def finish(*ranks):
    said = [process.communicate(timeout=100)[0] for process in ranks]
    assert [process.returncode for process in ranks] == [0] * len(ranks), said


def failure(process):
    said = process.communicate(timeout=30)[0]
    assert process.returncode != 0
    return said


@pytest.mark.parametrize("way", WAYS)
def test_another_home_is_refused_and_the_job_goes_on(start, tmp_path, way):
    first = start(way, 0)
    said = failure(start(way, 1, HOME=tmp_path))
    assert "Set TUTTI_TOKEN to one secret" in said and SECRET in said
    assert "does not let rank 1 in" in failure(start(way, 1, TUTTI_TOKEN="none"))
    if way == "probe":  # which would go on measuring for long
        assert first.poll() is None
    else:
        finish(first, start(way, 1))


@pytest.mark.parametrize("way", ["run", "launcher", "table"])
@pytest.mark.parametrize("token", ["none", "shared"])
def test_a_token_needs_no_home(start, tmp_path, way, token):
    finish(*(start(way, i, HOME=tmp_path / f"absent{i}", TUTTI_TOKEN=token) for i in range(2)))


def test_a_root_info_is_its_own_token(start, tmp_path):
    finish(*(start("root", i, HOME=tmp_path / f"absent{i}") for i in range(2)))


def test_ranks_that_come_at_once_make_one_private_secret(tutti, start):
    finish(*[start("run", i, 8) for i in range(8)])
    secret = Path(tutti.env["HOME"]) / SECRET
    assert list(secret.parent.iterdir()) == [secret]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (secret.parent, secret)] == [0o700, 0o600]


def test_a_copied_secret_may_gain_a_line_end(tutti, start, tmp_path):
    finish(start("run", 0, 1))
    copy = tmp_path / SECRET
    copy.parent.mkdir()
    copy.touch(0o600)
    copy.write_bytes((Path(tutti.env["HOME"]) / SECRET).read_bytes() + b"\r\n")
    finish(start("run", 0), start("run", 1, HOME=tmp_path))


def test_a_secret_that_is_none_is_refused(tutti, start, tmp_path):
    assert "TUTTI_TOKEN" in failure(start("run", 0, 1, HOME=tmp_path / "absent"))
    finish(start("run", 0, 1))
    secret = Path(tutti.env["HOME"]) / SECRET
    secret.chmod(0o640)
    assert "chmod 600" in failure(start("run", 0, 1))
    secret.chmod(0o600)
    secret.write_text("\n")
    assert "remove it" in failure(start("run", 0, 1))


@pytest.mark.parametrize("way", ["root", "launcher"])
@pytest.mark.parametrize(
    "env",
    [
        {"LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": "0.0.0.0"},
        {"LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": "", "HCCL_SOCKET_IFNAME": "^absent"},
        {"MASTER_ADDR": "localhost", "HCCL_SOCKET_IFNAME": "^absent"},
    ],
)
def test_a_job_on_one_machine_listens_on_loopback_only(start, way, env):
    first = start(way, 0, **env)
    wait_until(lambda: len(listeners(first.pid)) == 3)  # which checks each address
    finish(first, start(way, 1, **env))
