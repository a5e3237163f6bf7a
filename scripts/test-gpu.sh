#!/bin/bash
# Usage: scripts/test-gpu.sh [--double] [BUILD_DIR]
# Checks the GPU path against the real NCCL or RCCL, and measures a round and the kernel. It needs one
# GPU, no network, and a build with its tests made beforehand. With no GPU, or with --double, it runs
# the same tests on the double.
set -euo pipefail

on_double=true
for driver in /dev/nvidiactl /dev/kfd /dev/dxg; do
  [ ! -e $driver ] || on_double=false
done
if [ "${1:-}" = --double ]; then
  on_double=true
  shift
fi
build=$(realpath -m "${1:-${BUILD_DIR:-$(dirname "$0")/../build}}")
programs=$build/tests/gpu

for program in "$build/tutti" "$programs"/gpu_{kernels,bits,speed}; do
  if [ ! -x "$program" ]; then
    echo "$program is missing; build it first with scripts/setup.sh -DTUTTI_TESTS=ON" >&2
    exit 2
  fi
done

mebibytes=512
if $on_double; then
  echo "No GPU is used: these tests run on the double, and its times say nothing about a GPU."
  export TUTTI_NCCL_LIBRARY=$programs/nccl/libnccl.so.2
  unset TUTTI_GPU_RUNTIME TUTTI_GPU_COMPILER
  mebibytes=1
fi

# Each rank claims a host of its own, so the library lets them share a GPU, and joins them by sockets.
export NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket NCCL_NET_PLUGIN=none NCCL_IB_DISABLE=1

failed=()
step() {
  echo "== $1"
  timeout "${STEP_TIMEOUT:-240}" "${@:2}" || failed+=("$1")
}

run_on_hosts() {
  # shellcheck disable=SC2016 # Each rank's shell expands these.
  step "$1" "$build/tutti" launch -n "$2" -- sh -c 'NCCL_HOSTID=host-$RANK exec "$0" "$@"' \
    "$build/tutti" run --memory gpu --iters 3 --warmup 1 "${@:3}"
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
"$build/tutti" topo generate mesh 2x3 -o "$scratch/graph.json" >/dev/null
operators=allreduce,allgather,reducescatter,broadcast,reduce,scatter,alltoall

step "the kernel gives the host's bits" "$programs/gpu_kernels"
step "speed" "$programs/gpu_speed" $mebibytes
run_on_hosts "the library's collectives" 2 --bytes 1KiB,1MiB \
  --op allreduce,reduce,broadcast,scatter,allgatherv,reducescatter,alltoall,barrier
run_on_hosts "rounds between two processes" 2 --bytes 1KiB,1MiB --algo ring
run_on_hosts "synthesised schedules on a graph" 6 --cluster "$scratch/graph.json" --algo synth \
  --op $operators,allgatherv,alltoallv,sendrecv --bytes 1KiB,4MiB
step "tuning on that graph" "$build/tutti" tune --cluster "$scratch/graph.json" --for nccl \
  --op $operators --bytes 4MiB -o "$scratch/plan.json"
run_on_hosts "its plan" 6 --plan "$scratch/plan.json" --op $operators --bytes 4MiB
step "all algorithms and types on 2 ranks" "$programs/gpu_bits" 2 1 processes 12
step "all algorithms on 3 non-blocking ranks" env NCCL_COMM_BLOCKING=0 "$programs/gpu_bits" 1 3 processes 1
step "all algorithms on 4 ranks in 2 nodes" "$programs/gpu_bits" 2 2 processes 1
if ! $on_double && python3 -c 'import pytest, torch' 2>/dev/null; then
  STEP_TIMEOUT=$((4 * ${STEP_TIMEOUT:-240})) step "C and PyTorch programs under a plan" \
    env TUTTI_BINARY="$build/tutti" python3 -B -m pytest -q -rs -p no:cacheprovider \
    "$(dirname "$0")/../tests/nccl/test_real_gpu.py"
else
  echo "Left out: whole programs on the real NCCL, which need a GPU, PyTorch and pytest."
fi

if [ ${#failed[@]} -gt 0 ]; then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
if $on_double; then echo "All passed, on the double."; else echo "All passed, on a GPU."; fi
