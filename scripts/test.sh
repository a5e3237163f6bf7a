#!/bin/bash
# Usage: scripts/test.sh [CMAKE_OPTION...]
# Sets up, builds and runs all tests. BUILD_DIR names another folder to build in.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh build test
scripts/setup.sh -DTUTTI_TESTS=ON "$@"
ctest --test-dir "${BUILD_DIR:-build}" --output-on-failure --no-tests=error \
  --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}"
