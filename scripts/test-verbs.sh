#!/bin/bash
# Usage: scripts/test-verbs.sh [sanitized] [short | full | PART...]
# Tests the verbs transport on Soft-RoCE, in one boot of a virtual machine. Build first; BUILD_DIR
# names another folder than build. The parts are the functions of tests/verbs/suite.sh. The exit
# status is 77 if the machine cannot be had here. `sanitized` first builds build-sanitized with
# AddressSanitizer and UndefinedBehaviorSanitizer, and tests that.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "${1:-}" = sanitized ]; then
  shift
  export BUILD_DIR=${BUILD_DIR:-build-sanitized} VM_SECONDS=${VM_SECONDS:-3600}
  # glib's own allocator would hide faults from the sanitizer.
  export G_SLICE=always-malloc UBSAN_OPTIONS=print_stacktrace=1
  cmake -S . -B "$BUILD_DIR" --log-level=WARNING -DTUTTI_SANITIZE=address,undefined \
    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O1 -DCMAKE_CXX_FLAGS_DEBUG=-O1
  cmake --build "$BUILD_DIR" --parallel "$(nproc)" --target tutti \
    exec_{transports,engine,pitfalls} verbs_{nics,memory,failover,bandwidth,hccl}
fi

if [ "${1:-short}" = short ]; then
  set -- transports nics memory failover_once operators_small plan refusals hccl
elif [ "$1" = full ]; then
  set -- transports engine nics memory failover operators plan refusals hccl bandwidth
  export VM_SECONDS=${VM_SECONDS:-7200}
fi
VM_SECONDS=${VM_SECONDS:-900} exec scripts/rigs/softroce/vm.sh tests/verbs/suite.sh "$@"
