#!/bin/bash
# Builds the guest's network and runs the job. The device rxeN sits on the interface nicN, with the
# address 10.77.0.N+1, and the other end of that, swN, is a port of the bridge "switch".
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
shared=/run/tutti-vm
trap '/run/busybox sync; /run/busybox poweroff -f' EXIT
set -e

# All addresses are local to one network stack. These make packets cross the bridge all the same.
for scope in all default; do
  echo 1 >/proc/sys/net/ipv4/conf/$scope/accept_local
  echo 1 >/proc/sys/net/ipv4/conf/$scope/arp_ignore
  echo 0 >/proc/sys/net/ipv4/conf/$scope/rp_filter
  echo 0 >/proc/sys/net/ipv6/conf/$scope/accept_dad
done
{
  echo "link set lo up"
  echo "link add switch up type bridge mcast_snooping 0"
  for i in {0..5}; do
    echo "link add nic$i address 02:77:00:00:00:0$((i + 1)) mtu 4200 type veth peer name sw$i mtu 4200"
    echo "link set sw$i master switch up"
    echo "address add 10.77.0.$((i + 1))/24 dev nic$i"
    echo "link set nic$i up"
  done
} | ip -batch -
for i in {0..5}; do echo "link add rxe$i type rxe netdev nic$i"; done | rdma --batch /dev/fd/0
# There are no more modules to load, and looking for one is slow.
echo >/proc/sys/kernel/modprobe
/run/busybox hostname localhost
ulimit -l unlimited -n 65536
touch $shared/booted

set +e
bash $shared/job </dev/null 2>&1 | /run/busybox cat >>$shared/output
echo "${PIPESTATUS[0]}" >$shared/status
