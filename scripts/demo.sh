#!/bin/bash
# Sets up, tunes AllReduce for a preset cluster in simulation, and runs that plan for real, with a
# process for each rank on this machine.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${BUILD_DIR:-build}
plan=$build/demo-plan.json
sizes=64KiB,1MiB,16MiB

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

scripts/setup.sh >&2
show "$build/tutti" tune --cluster ascend-910b --nodes 2 --devices-per-node 4 --buffer 32MiB \
  --op allreduce --bytes $sizes --for tutti -o "$plan"
show "$build/tutti" run --plan "$plan" --op allreduce --bytes $sizes
printf '\nThe first times are predicted for the preset; the second were measured on this machine.\n'
