#!/bin/bash
# Usage: scripts/test-packages.sh [PYTHON]
# Builds the committed tree as a .deb, as a wheel and by pip from git. With all build trees gone, it
# runs the main job from each, and builds C examples against the first. Nothing is installed on the
# system: the .deb is unpacked, and pip gets virtual environments. With the full path of a PYTHON
# that has a recent torch, each also records the example scripts.
set -euo pipefail
torch_python=${1:-}
root=$(cd "$(dirname "$0")/.." && pwd -P)
"$root/scripts/install.sh" build package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
jobs=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs

git clone -q "$root" source
cmake -S source -B build -DTUTTI_TESTS=OFF --log-level=WARNING
cmake --build build >/dev/null
cpack --config build/CPackConfig.cmake -B packages >/dev/null
dpkg-deb --field packages/tutti_*.deb Depends | grep libsimgrid | grep libigraph
dpkg-deb --extract packages/tutti_*.deb deb

for environment in wheel git; do /usr/bin/python3 -m venv $environment; done
wheel/bin/pip wheel --quiet --no-deps --wheel-dir packages ./source
wheel/bin/pip install --quiet packages/tutti-*.whl
git/bin/pip install --quiet "git+file://$work/source"
rm -rf source build

# igraph is under the GPL. No package may hold its code, and only the command and libtutti link it.
check_igraph() {
  local file
  while read -r file; do
    [[ ${file##*/} != *igraph* ]]
    if nm -D --defined-only "$file" | grep ' igraph_'; then return 1; fi
    if readelf -d "$file" | grep 'NEEDED.*libigraph' >/dev/null; then
      echo "$file links igraph"
      [[ ${file##*/} == tutti || ${file##*/} == libtutti.so* ]]
    fi
  done < <(find "$1" -type f \( -path '*/bin/tutti' -o -name 'lib*.so*' \) ! -path '*/numpy*')
}

# main_job PREFIX PYTHON
main_job() {
  check_igraph "$1"
  "$1/bin/tutti" tune --cluster ascend-910b --nodes 2 --devices-per-node 2 --bytes 1MiB -o plan.json
  "$1/bin/tutti" run --plan plan.json
  for part in preload tuner; do
    library=$("$1/bin/tutti" doctor --format csv | grep "^$part," | cut -d, -f3)
    [[ $library == "$work/$1"/* ]]
    "$2" -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' "$library"
  done
  "$1/bin/tutti" launch -n 2 -- "$2" -c '
import numpy, tutti
from hccl.collectives import all_reduce
assert tutti.simulate(cluster="dgx-h100", bytes="1MiB")[0]["time_us"] > 0
assert all_reduce(numpy.ones(3)).tolist() == [2, 2, 2]'
  "$2" $examples/two_level.py | grep "0 wrong, same schedule: True"
  "$2" "$root/scripts/bench/simulations.py"
  if [ -n "$torch_python" ]; then
    for script in ddp.py fsdp2.py tp_fsdp2.py "pipeline.py --batch 4"; do
      read -ra words <<<"$script"
      "$1/bin/tutti" record -n 4 -o trace -- "$torch_python" "$examples/pytorch/${words[0]}" "${words[@]:1}"
      "$2" -c 'import tutti; assert tutti.replay("trace", "dgx-h100")[0]["step_time_s"] > 0'
    done
  else
    # The recorder itself says this, so the command has found it.
    { "$1/bin/tutti" record -n 2 -o trace -- "$2" -S /dev/null 2>&1 || true; } | grep "cannot import torch"
  fi
}

examples=deb/usr/share/doc/tutti/examples
main_job wheel wheel/bin/python
main_job git git/bin/python
PYTHONPATH=$work/deb/usr/lib/python3/dist-packages main_job deb/usr /usr/bin/python3

export PKG_CONFIG_PATH=$work/deb/usr/lib/pkgconfig LD_LIBRARY_PATH=$work/deb/usr/lib
read -ra flags < <(pkg-config --cflags --libs hccl)
cc -o allreduce $examples/allreduce.c "${flags[@]}"
deb/usr/bin/tutti launch -n 2 -- ./allreduce
read -ra flags < <(pkg-config --cflags --libs tutti)
cc -o predict $examples/predict.c "${flags[@]}"
./predict
echo "The .deb, the wheel and the installation from git all work."
