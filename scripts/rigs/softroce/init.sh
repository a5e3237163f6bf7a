#!/busybox sh
# shellcheck shell=sh disable=SC1008
# The guest's first process: loads the modules, and makes the host's files its root.
set -e
trap '/busybox poweroff -f' EXIT

# share TAG FOLDER OPTIONS
share() {
  /busybox mkdir -p "$2"
  /busybox mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

while read -r module; do /busybox insmod "/modules/$module"; done </modules/order
share host_root /host ro,cache=loose
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mkdir /host/dev/shm
/busybox ln -s /proc/self/fd /host/dev/fd
for folder in tmp run dev/shm; do /busybox mount -t tmpfs tmpfs "/host/$folder"; done
share folder "/host$(/busybox cat /folder-name)" cache=mmap
share shared /host/run/tutti-vm cache=none
/busybox cp /busybox /host/run/busybox
exec /busybox switch_root /host /bin/bash /run/tutti-vm/guest.sh
