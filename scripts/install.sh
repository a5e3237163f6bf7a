#!/bin/bash
# Usage: scripts/install.sh GROUP...
# Installs those packages of the named groups of packages.txt that are missing.
set -euo pipefail
list=$(dirname "$0")/packages.txt

wanted=()
for group in "$@"; do
  mapfile -t -O "${#wanted[@]}" wanted < <(awk -v group="$group" '$1 == group { print $2 }' "$list")
done

if ! command -v apt-get >/dev/null; then
  echo "No apt here, so nothing is installed. Needed are the likes of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null || true)
  grep -qx installed <<<"$status" || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
if [ "$(id -u)" != 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi
echo "Installing ${missing[*]}" >&2
"${apt[@]}" update || echo "Some package lists are out of date; trying with them" >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
