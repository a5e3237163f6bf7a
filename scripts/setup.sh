#!/bin/bash
# Usage: scripts/setup.sh [CMAKE_OPTION...]
# Installs what is missing and builds build/tutti. BUILD_DIR names another folder to build in.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${BUILD_DIR:-build}

scripts/install.sh build
cmake -S . -B "$build" --log-level=WARNING "$@"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
