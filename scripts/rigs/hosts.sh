#!/bin/bash
# Usage: scripts/rigs/hosts.sh N COMMAND...
# Runs COMMAND on the head of a private network of N hosts, h0, h1 and so on, which are namespaces.
# Nothing leads out of it, and every process in it ends with COMMAND. Exits with 77 if namespaces
# cannot be made here.
#
# `on HOST WORD...` runs a command on a host, as ssh would. Host K has 10.0.0.K+1 on `nic`. As on
# many real machines, its own name resolves to 127.0.1.1, and its first interface by name, `dead`
# with 10.9.K.1, leads nowhere.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ "$1" != --inside ]; then
  private=(unshare --net --mount --uts --pid --mount-proc --kill-child)
  [ "$(id -u)" = 0 ] || private+=(--user --map-root-user)
  if ! "${private[@]}" ip link add type veth; then
    echo "needs iproute2, and the right to make namespaces" >&2
    exit 77
  fi
  exec "${private[@]}" "$0" --inside "$@"
fi
n_hosts=$2
shift 2

mount -t tmpfs none /run
mkdir -p /run/rig/bin
cat >/run/rig/bin/on <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c \
  "hostname $host && mount --bind /run/rig/$host /etc/hosts && $*"
END
chmod +x /run/rig/bin/on
PATH=/run/rig/bin:$PATH

hostname head
ip link set lo up
ip link add switch up type bridge
ip address add 10.0.0.254/24 dev switch
printf '127.0.0.1 localhost\n10.0.0.254 head\n' >/run/rig/head
for ((k = 0; k < n_hosts; k++)); do
  echo "10.0.0.$((k + 1)) h$k" >>/run/rig/head
  ip netns add "h$k"
  ip link add "port$k" up master switch type veth peer name nic netns "h$k"
  ip -n "h$k" -batch - <<END
link set lo up
link add name dead up type veth peer name dead-end
link set dev dead-end up
address add 10.9.$k.1/24 dev dead
address add 10.0.0.$((k + 1))/24 dev nic
link set nic up
END
done
for ((k = 0; k < n_hosts; k++)); do
  sed "s/.* h$k\$/127.0.1.1 h$k/" /run/rig/head >"/run/rig/h$k"
done
mount --bind /run/rig/head /etc/hosts

# This shell stays as the first process, which has to reap the orphans.
"$@" || exit
