#!/bin/sh
# Cross-compiles the kernels for 64-bit Arm and compares NEON with the portable ones under qemu.
# Exits with 77 if the tools are missing.
set -eu
cd "$(dirname "$0")/.."

for tool in aarch64-linux-gnu-gcc qemu-aarch64; do
  if ! command -v "$tool" >/dev/null; then
    echo "skipped: no $tool; run scripts/install.sh neon"
    exit 77
  fi
done

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
aarch64-linux-gnu-gcc -std=gnu11 -O3 -ffp-contract=off -Wall -Wextra -Wshadow -Werror -static -I. \
  exec/kernels/*.c base/core/types.c tests/exec/kernel-agreement.c tests/exec/cross/neon.c \
  -o "$folder/neon"
qemu-aarch64 "$folder/neon"
