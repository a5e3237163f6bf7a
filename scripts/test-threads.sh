#!/bin/bash
# Runs the thread-a-rank scenarios of the HCCL libraries under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build/tsan}

cmake -S . -B "$build" -DTUTTI_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug --log-level=WARNING
cmake --build "$build" --parallel "$(nproc)" --target hccl_scenarios

# Before 2.76, GLib would pass memory between threads behind the sanitizer's back.
export G_SLICE=always-malloc HCCL_IF_IP=127.0.0.1 TSAN_OPTIONS=halt_on_error=1
scenarios=$build/tests/api/hccl_scenarios
"$scenarios" 4 collectives uneven_blocks uneven_exchanges messages types bad_arguments ordering \
  progress events crossed_group shared_device queries contexts configs sub_communicators \
  determinism recovery allocations zero_copy windows disagreements absence rescue
"$scenarios" 1 one_thread aborted_wait
