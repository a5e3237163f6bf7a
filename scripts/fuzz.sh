#!/bin/bash
# Usage: scripts/fuzz.sh [-t SECONDS] [-j JOBS] [TARGET...]
# Runs the libFuzzer targets of tests/fuzz, by default all of them for ten minutes each, under
# AddressSanitizer and UndefinedBehaviorSanitizer. Logs, corpora and findings go to build-fuzz.
# Once a finding is mended, move its file to tests/fuzz/inputs/TARGET, where it is a test.
set -euo pipefail
cd "$(dirname "$0")/.."
export build=${BUILD_DIR:-build-fuzz} seconds=600
jobs=$(nproc)
while getopts t:j: option; do
  case $option in
    t) seconds=$OPTARG ;;
    j) jobs=$OPTARG ;;
    *) exit 2 ;;
  esac
done
shift $((OPTIND - 1))
targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <(ls tests/fuzz/inputs)

fuzz() {
  local log=$build/$1.log seeds=("tests/fuzz/inputs/$1")
  [ "$1" != cluster ] || seeds+=(topologies/presets)
  mkdir -p "$build/corpus/$1"
  if G_SLICE=always-malloc G_DEBUG=fatal-criticals "$build/tests/fuzz/fuzz_$1" \
    -max_total_time="$seconds" -timeout=20 -use_value_profile=1 -artifact_prefix="$build/$1-" \
    "$build/corpus/$1" "${seeds[@]}" >"$log" 2>&1; then
    echo "$1: no finding. $(grep '^Done' "$log")"
  else
    echo "$1: a finding; see $log" >&2
    return 1
  fi
}
export -f fuzz

scripts/install.sh build test fuzz
cmake -S . -B "$build" --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
  -DTUTTI_SANITIZE=fuzzer-no-link,address,undefined -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_C_FLAGS_DEBUG=-O1 >/dev/null
cmake --build "$build" --parallel "$jobs" --target "${targets[@]/#/fuzz_}" >/dev/null
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\n' "${targets[@]}" | xargs -P "$jobs" -n 1 bash -c 'fuzz "$1"' -
