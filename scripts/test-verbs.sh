#!/bin/bash
# Usage: scripts/test-verbs.sh [short | full | PART...]
# Tests the verbs transport on Soft-RoCE, in one boot of a virtual machine. Build first; BUILD_DIR
# names another folder than build. The parts are the functions of tests/verbs/suite.sh. The exit
# status is 77 if the machine cannot be had here.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "${1:-short}" = short ]; then
  set -- transports nics memory failover_once operators_small plan refusals hccl
elif [ "$1" = full ]; then
  set -- transports engine nics memory failover operators plan refusals hccl bandwidth
  export VM_SECONDS=${VM_SECONDS:-7200}
fi
VM_SECONDS=${VM_SECONDS:-900} exec scripts/softroce/vm.sh tests/verbs/suite.sh "$@"
