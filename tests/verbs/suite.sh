#!/bin/bash
# Usage: tests/verbs/suite.sh PART...
# Runs inside the virtual machine; see scripts/test-verbs.sh.
# shellcheck disable=SC2317 # the parts are called by name
set -uo pipefail
build=${BUILD_DIR:-build}
tutti=$build/tutti
programs=$build/tests/verbs
all_operators=allreduce,reduce,broadcast,scatter,allgather,allgatherv,reducescatter,reducescatterv
all_operators+=,alltoall,alltoallv,alltoallvc,sendrecv,barrier
unset "${!HCCL_@}" "${!TUTTI_@}" RANK WORLD_SIZE
# The guest cannot write to the real home folder, where a job keeps its secret.
HOME=$(mktemp -d)
export HOME

# column NAME: prints that column of the CSV on standard input, whose fields may hold commas.
column() {
  sed 's/"[^"]*"/text/g' | awk -F, -v name="$1" '
    NR == 1 { for (i = 1; i <= NF; i++) if ($i == name) wanted = i; next }
    { print $wanted }'
}

run_once() {
  "$tutti" run --warmup 0 --iters 1 --format csv "$@"
}

# check_operators RANKS SIZES OPTION...: run fails if any element is wrong.
check_operators() {
  local results
  results=$(run_once --transport verbs --ranks "$1" --bytes "$2" --op $all_operators "${@:3}")
  echo "$1 ranks, $2 ${*:3}: $(column wrong <<<"$results" | grep -cx 0) cases right"
  [ "$(column transport <<<"$results" | grep -vx none | sort -u)" = verbs ]
}

# expect STATUS TEXT COMMAND...
expect() {
  local said status=0
  said=$("${@:3}" 2>&1) || status=$?
  grep -m 1 -F -- "$2" <<<"$said" && [ $status = "$1" ] && return
  echo "expected status $1 and \"$2\", but got $status and: $said"
  return 1
}

# Root may lock any amount, unless it gives that right up.
with_locked_memory() {
  prlimit --memlock=$(($1 << 10)) setpriv --bounding-set -ipc_lock "${@:2}"
}

transports() { "$build/tests/exec_transports" verbs; }
nics() { "$programs/verbs_nics"; }
memory() { "$programs/verbs_memory"; }
hccl() { "$programs/verbs_hccl"; }
failover() { "$programs/verbs_failover" 20; }
failover_once() { "$programs/verbs_failover" 1; }

packets_sent() {
  awk '{ sum += $1 } END { print sum }' /sys/class/infiniband/rxe*/ports/1/hw_counters/sent_pkts
}

# Their jobs of several nodes choose verbs here.
engine() {
  local program before
  for program in exec_engine exec_pitfalls; do
    before=$(packets_sent)
    "$build/tests/$program"
    [ "$(packets_sent)" -gt "$before" ]
  done
}

operators_small() {
  check_operators 2 0,8,1MiB --memory registered
  check_operators 5 0,8,256KiB
}

operators() {
  local ranks
  for ranks in 2 5; do
    check_operators $ranks 0,8,1KiB,20KB,1MiB,5MB --memory registered
    check_operators $ranks 0,8,1KiB,20KB,1MiB,5MB,64MiB
  done
}

plan() {
  local cases=(--op "allreduce,allgather" --bytes "4KiB,1MiB") predicted results
  "$tutti" tune --cluster ascend-910b --nodes 2 --devices-per-node 2 "${cases[@]}" \
    -o /tmp/plan.json >/dev/null
  predicted=$("$tutti" sim --for tutti --plan /tmp/plan.json "${cases[@]}" --format csv |
    column schedule_hash)
  results=$(run_once --plan /tmp/plan.json "${cases[@]}" --transport verbs)
  paste <(echo "$predicted") <(column schedule_hash <<<"$results")
  [ "$(grep -cE '^[0-9a-f]{16}$' <<<"$predicted")" = 4 ]
  [ "$(column schedule_hash <<<"$results")" = "$predicted" ]
  [ "$(column transport <<<"$results" | sort -u)" = verbs ]
}

refusals() {
  local run=("$tutti" run --op sendrecv --warmup 0 --iters 1 --ranks 2 --nodes 2 --bytes 4MiB)
  local verbs=("${run[@]}" --transport verbs)
  expect 1 "ulimit -l unlimited" with_locked_memory 64 "${verbs[@]}"
  expect 0 "uses TCP between hosts" with_locked_memory 64 "${run[@]}"
  expect 0 "messages are copied" with_locked_memory 3072 env "TUTTI_RDMA_NICS=rxe0;rxe1" "${run[@]}"
  # Room for one ring, where auto might need six; then for one of two stripes.
  expect 0 "set aside 12 MiB for rings" with_locked_memory 3072 "${run[@]}"
  expect 0 "goes on from rxe" with_locked_memory 3072 env "TUTTI_RDMA_NICS=rxe0,rxe1;rxe2,rxe3" \
    "${run[@]}"
  expect 2 "it has rxe0:1, rxe1:1" env TUTTI_RDMA_NICS=rxe0:2 "${run[@]}"
  expect 2 'HCCL_RDMA_SL is "16"' env HCCL_RDMA_SL=16 "${verbs[@]}"
  expect 2 "give a P_Key" env TUTTI_RDMA_PKEY=blue "${run[@]}"
  expect 1 "the P_Key of TUTTI_RDMA_PKEY" env TUTTI_RDMA_PKEY=0x8001 "${verbs[@]}"
  expect 0 verbs env TUTTI_RDMA_PKEY=0x7fff "${verbs[@]}"
}

median() {
  printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"
}

# In MB/s, from Gb/s: what perftest calls a MB is a MiB.
write_bandwidth() {
  local options=(-x 1 -F -s 1048576 -n 64 -t 8 --report_gbits)
  ib_write_bw -d rxe0 "${options[@]}" >/dev/null &
  timeout 60 sh -c 'until ss -ltn | grep -q :18515; do sleep 0.1; done'
  ib_write_bw -d rxe1 "${options[@]}" 127.0.0.1 | awk '$1 == 1048576 { print $4 * 125 }'
  wait
}

# The three take turns, since the machine's speed drifts.
bandwidth() {
  local theirs plain registered plain_ratios=() registered_ratios=()
  for _ in 1 2 3 4 5; do
    plain=$("$programs/verbs_bandwidth" malloc)
    theirs=$(write_bandwidth)
    registered=$("$programs/verbs_bandwidth" registered)
    echo "MB/s: ib_write_bw $theirs, malloc $plain, registered $registered"
    plain_ratios+=("$(awk "BEGIN { print $plain / $theirs }")")
    registered_ratios+=("$(awk "BEGIN { print $registered / $theirs }")")
  done
  plain=$(median "${plain_ratios[@]}")
  registered=$(median "${registered_ratios[@]}")
  echo "median ratio to ib_write_bw: malloc $plain, registered $registered"
  awk "BEGIN { exit !($plain >= 0.7 && $registered >= 0.7) }"
}

failed=()
for part in "$@"; do
  echo "== $part"
  SECONDS=0
  # Not in a condition, where the shell would ignore set -e.
  (
    set -e
    shopt -s inherit_errexit
    "$part"
  )
  status=$?
  [ $status = 0 ] || failed+=("$part")
  echo "== $part: status $status after $SECONDS s"
done
[ ${#failed[@]} = 0 ] || echo "Failed: ${failed[*]}"
[ ${#failed[@]} = 0 ]
