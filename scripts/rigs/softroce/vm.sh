#!/bin/bash
# Usage: scripts/rigs/softroce/vm.sh COMMAND...
# Runs the command as root of a throw-away virtual machine with the Soft-RoCE devices rxe0 to rxe5.
# It needs no privilege and has no outside network. The guest sees this machine's files read-only,
# but for the current folder, and gets the caller's environment.
#
# The exit status is the command's; 77 if the machine cannot be had here; 124 after VM_SECONDS
# (default 300); 125 if the guest broke down. The first run downloads Debian's kernel and busybox
# with apt, without installing them, into VM_CACHE (default: tutti-vm in the user's cache).
set -euo pipefail
environment=$(export -p)
PATH=$PATH:/usr/sbin:/sbin
scripts=$(cd "$(dirname "$0")" && pwd -P)
here=$(pwd -P)
cache=${VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tutti-vm}
modules=(virtio_pci 9pnet_virtio 9p crc32_generic rdma_rxe ib_uverbs veth bridge)
image=$cache/$(cksum <<<"${modules[*]}" | cut -d' ' -f1)

skip() {
  echo "SKIPPED: no virtual machine with Soft-RoCE: $*" >&2
  exit 77
}

# Keeps the kernel, busybox and the modules, with their order of loading.
make_image() {
  local package release file tree=$work/tree new=$cache/new
  package=$(apt-cache depends linux-image-amd64 2>/dev/null |
    awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }') || true
  [ -n "$package" ] || skip "apt knows no Debian kernel; try apt-get update"
  release=${package#linux-image-}
  (cd "$work" && apt-get download "$package" busybox-static) >"$work/log" 2>&1 ||
    skip "cannot download $package: $(tail -n 1 "$work/log")"
  for file in "$work"/*.deb; do dpkg-deb -x "$file" "$tree"; done
  depmod -b "$tree" "$release"
  rm -rf "$new"
  mkdir -p "$new/root/modules"
  modprobe -C /dev/null -d "$tree" -S "$release" -a --show-depends "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r file; do
    cp "$file" "$new/root/modules/"
    basename "$file"
  done >"$new/root/modules/order"
  cp "$tree/bin/busybox" "$new/root/busybox"
  cp "$tree/boot/vmlinuz-$release" "$new/vmlinuz"
  mv "$new" "$image"
}

# The folder that host and guest share holds the job, its output and its status.
prepare() {
  mkdir "$work/shared"
  cp -r "$image/root" "$work/root"
  install "$scripts/init.sh" "$work/root/init"
  printf %s "$here" >"$work/root/folder-name"
  (cd "$work/root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"
  cp "$scripts/guest.sh" "$work/shared/"
  {
    printf '{\n%s\n} 2>/dev/null\nunset TMPDIR\ncd %q && exec --' "$environment" "$here"
    printf ' %q' "$@"
  } >"$work/shared/job"
  touch "$work/shared/output" "$work/console"
}

boot() {
  local share=security_model=none,multidevs=remap
  exec timeout -k 5 "${VM_SECONDS:-300}" qemu-system-x86_64 -accel tcg,thread=multi -cpu max \
    -smp 2 -m 3072 -nodefaults -no-user-config -display none -no-reboot -nic none \
    -serial "file:$work/console" -kernel "$image/vmlinuz" -initrd "$work/initrd" \
    -append "console=ttyS0 loglevel=5 panic=-1 mitigations=off no_timer_check tsc=reliable cryptomgr.notests" \
    -virtfs "local,path=/,mount_tag=host_root,readonly=on,$share" \
    -virtfs "local,path=${here//,/,,},mount_tag=folder,$share" \
    -virtfs "local,path=${work//,/,,}/shared,mount_tag=shared,$share" \
    </dev/null >"$work/log" 2>&1
}

if [ $# -eq 0 ] || [ "$here" = / ]; then
  echo "Usage: $0 COMMAND..., from any folder but the root" >&2
  exit 2
fi
[ "$(uname -m)" = x86_64 ] || skip "the guest runs this machine's programs, and must be x86-64"
for tool in qemu-system-x86_64 apt-get cpio depmod ip rdma; do
  command -v "$tool" >/dev/null || skip "there is no $tool; run scripts/install.sh rdma"
done

work=$(mktemp -d)
machine=
trap '[ -z "$machine" ] || kill "$machine"; wait; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP
mkdir -p "$cache"
{
  flock 9
  [ -d "$image" ] || make_image
} 9>"$cache/lock"
prepare "$@"

boot &
machine=$!
tail -c +1 -s 0.1 -f --pid="$machine" "$work/shared/output" &
ended=0
wait "$machine" || ended=$?
machine=
wait

[ ! -s "$work/shared/status" ] || exit "$(<"$work/shared/status")"
tail -n 40 "$work/log" "$work/console" >&2
if [ "$ended" = 124 ] || [ "$ended" = 137 ]; then
  echo "The virtual machine was stopped after ${VM_SECONDS:-300} s" >&2
  exit 124
fi
[ "$ended" = 0 ] || [ -e "$work/shared/booted" ] || skip "QEMU does not start"
echo "The virtual machine ended without a status" >&2
exit 125
