#!/bin/bash
# Usage: scripts/test-threads.sh [BUILD_DIR]
# Runs the engine's tests and the HCCL libraries' scenarios, whose ranks are threads, under
# ThreadSanitizer. The first race fails it.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build-threads}
engine_tests=(exec_engine exec_notifications exec_paths exec_runtime exec_transports exec_wire)

cmake -S . -B "$build" -DTUTTI_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug --log-level=WARNING
cmake --build "$build" --parallel "$(nproc)" --target hccl_scenarios "${engine_tests[@]}"
build=$(realpath "$build")

# GLib guards its tables with locks that the sanitizer cannot see, and before 2.76 its allocator
# would pass memory between threads in the same way.
echo called_from_lib:libglib-2.0.so >"$build/suppressions"
export G_SLICE=always-malloc HCCL_IF_IP=127.0.0.1
export TSAN_OPTIONS="halt_on_error=1 suppressions='$build/suppressions'"

# The scenarios make many bad calls, so what they say is shown only if one fails.
play() {
  "$build/tests/hccl/hccl_scenarios" "$@" 2>"$build/said" || {
    tail -n 200 "$build/said" >&2
    return 1
  }
}

anywhere=(collectives uneven_blocks uneven_exchanges messages types mixed_types ordering progress
  events crossed_group shared_device self_sends message_order crossed_scratch sub_communicators
  recovery disagreements absence rescue)
TUTTI_LOG=1 TUTTI_RECORD=$build/calls play 4 "${anywhere[@]}" bad_arguments queries contexts \
  configs determinism allocations zero_copy windows
HCCL_INTRA_PCIE_ENABLE=0 HCCL_INTRA_ROCE_ENABLE=1 play 4 "${anywhere[@]}" # over TCP
play 1 one_thread grouped_registrations aborted_wait
ctest --test-dir "$build" --output-on-failure --no-tests=error \
  --tests-regex "^($(IFS='|' && echo "${engine_tests[*]}"))\$"
