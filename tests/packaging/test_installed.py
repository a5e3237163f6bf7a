"""What `cmake --install` lays down, moved to another place."""

import json
import os
import re
import subprocess

import pytest
from conftest import ROOT

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(tutti 0.1 REQUIRED)
add_executable(allreduce {root}/examples/allreduce.c)
target_link_libraries(allreduce tutti::hccl)
"""


def run(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def prefix(tutti, tmp_path):
    if b"libasan" in tutti.binary.read_bytes():
        pytest.skip("a plain program cannot load sanitized libraries")
    run("cmake", "--install", tutti.binary.parent, "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "moved")


def test_a_program_builds_through_pkg_config_and_agrees_with_the_command(tutti, prefix, tmp_path):
    (folder,) = prefix.glob("**/pkgconfig")
    env = os.environ | {"PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}
    flags = run("pkg-config", "--cflags", "--libs", "tutti", env=env).split()
    run("cc", "-o", tmp_path / "predict", ROOT / "examples/predict.c", *flags)
    output = run(tmp_path / "predict", tmp_path / "plan.json", env=env)

    options = ("--cluster", "ascend-910b", "--nodes", 2, "--bytes", "1MiB")
    expected = [tutti.result("sim", *options), tutti.result("sim", "--plan", "plan.json")]
    assert re.findall(r"takes (\S+) us", output) == [f"{row['time_us']:.1f}" for row in expected]
    assert all(f"({r['time_low_us']:.1f} to {r['time_high_us']:.1f})" in output for r in expected)


def test_a_program_builds_through_cmake(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=ROOT))
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(prefix / "bin/tutti", "launch", "-n", 2, "--", tmp_path / "build/allreduce")


@pytest.mark.parametrize("name", ["tutti", "tutti-gpu"])
def test_a_library_exports_only_what_its_header_declares(prefix, name):
    (library,) = prefix.glob(f"**/lib{name}.so.0")
    header = (prefix / "include/tutti" / f"{name.removeprefix('tutti-')}.h").read_text()
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert sorted(exported) == sorted(set(re.findall(r"(tutti_\w+) \(", header)))


@pytest.mark.parametrize(
    ("part", "file"), [("preload", "libtutti-nccl.so"), ("tuner", "libnccl-tuner-tutti.so")]
)
def test_doctor_finds_the_libraries_for_nccl_which_export_only_its_names(prefix, part, file):
    (library,) = prefix.glob(f"**/{file}")
    findings = json.loads(run(prefix / "bin/tutti", "doctor", "--format", "json"))["results"]
    assert {"part": part, "available": True, "detail": str(library)} in findings
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert exported and all(name.startswith("nccl") for name in exported)
    assert not re.search("simgrid|igraph|ibverbs|libnccl.so", run("ldd", library))
    assert part != "preload" or "libstdc++" not in run("ldd", library)


def test_the_manual_and_the_completion_know_the_commands(prefix):
    manual = (prefix / "share/man/man1/tutti.1").read_text()
    assert ".SS tune" in manual
    assert ".B \\-\\-split=" in manual

    def complete(*words):
        script = f"""source {prefix}/share/bash-completion/completions/tutti
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tutti; echo "${{COMPREPLY[@]}}" """
        return run("bash", "-c", script, "-", prefix / "bin/tutti", *words).split()

    assert complete("tu") == ["tune"]
    assert complete("sim", "--spl") == ["--split"]
    assert complete("sim", "--cluster", "dgx-h") == ["dgx-h100", "dgx-h200"]
