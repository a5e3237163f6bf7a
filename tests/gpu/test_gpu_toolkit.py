"""The real NVRTC and headers, which need no GPU: the toolkit's, or those of build-cuda/."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
FOLDERS = [TOOLKIT, *ROOT.glob("build-cuda/nvidia/*"), Path("/usr")]
TYPES = "fp32 fp16 bf16 fp64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()


def find(pattern):
    for folder in FOLDERS:
        for path in folder.glob(pattern):
            return path
    return pytest.skip(f"no real {pattern}; scripts/install-nvrtc.sh gets NVRTC")


def compile_kernels(tutti, architecture):
    env = {
        "TUTTI_GPU_COMPILER": str(find("lib*/libnvrtc.so.1?")),
        "TUTTI_NCCL_LIBRARY": str(tutti.binary.parent / "tests/gpu/nccl/libnccl.so.2"),
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    command = [tutti.binary.parent / "tests/gpu/gpu_compile", str(architecture)]
    return subprocess.run(
        command, env=tutti.env | env, stdout=subprocess.PIPE, check=True, timeout=120
    ).stdout


@pytest.mark.parametrize("architecture", [80, 90, 100])
def test_the_kernels_compile_with_the_real_nvrtc(tutti, architecture):
    code = compile_kernels(tutti, architecture)
    if architecture == 100 and not code.startswith(b"\x7fELF"):
        pytest.skip("this NVRTC is older than sm_100")
    assert code.startswith(b"\x7fELF")
    assert architecture in code[48:50]  # in the flags of the ELF header
    assert all(f".text.tutti_round_{name}\0".encode() in code for name in TYPES)


def test_a_newer_gpu_gets_ptx_with_vectors_and_exact_arithmetic(tutti):
    ptx = compile_kernels(tutti, 990).decode()
    kernels = re.split(r"\.entry tutti_round_", ptx)[1:]
    assert len(kernels) == len(TYPES)
    for kernel in kernels:
        assert re.search(r"ld\.global\.(v4\.[ub]32|v2\.[ub]64)", kernel)
        assert re.search(r"st\.global\.(v4\.[ub]32|v2\.[ub]64)", kernel)
    assert {"add.rn.f32", "mul.rn.f32", "div.rn.f32", "div.rn.f64"} <= set(ptx.split())
    assert not re.search(r"\bfma\.|\.ftz|\.approx|\.local|\bbar\.", ptx)


def check_declarations(source, *headers):
    folders = [ROOT, ROOT / "include", *(find(f"include/{name}").parent for name in headers)]
    options = ["-fsyntax-only", *(f"-I{folder}" for folder in folders)]
    subprocess.run(["cc", *options, ROOT / "tests/gpu" / source], check=True, timeout=120)


def test_our_declarations_agree_with_the_real_nccl_header():
    check_declarations("abi.c", "nccl.h", "cuda_runtime.h")


def test_our_declarations_agree_with_the_real_driver_and_compiler_headers():
    check_declarations("abi-driver.c", "cuda.h", "nvrtc.h")
