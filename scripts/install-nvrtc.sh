#!/bin/bash
# Unless this machine has CUDA's toolkit, puts NVIDIA's wheels of NVRTC and of the driver's header
# (about 90 MB) in build-cuda/, where tests/gpu/test_gpu_toolkit.py finds them.
set -euo pipefail
cd "$(dirname "$0")/.."

if compgen -G "${CUDA_HOME:-/usr/local/cuda}/lib64/libnvrtc.so*" >/dev/null || [ -d build-cuda/nvidia ]; then
  exit 0
fi
/usr/bin/python3 -m venv build-cuda/venv
build-cuda/venv/bin/pip install --quiet --no-deps --target build-cuda \
  nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79
