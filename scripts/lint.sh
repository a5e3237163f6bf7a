#!/bin/bash
# Usage: scripts/lint.sh [FILE...]
# Runs every linter on the named files, or on the whole repository. Installs missing linters.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd -P)
build=${BUILD_DIR:-build}
venv="build-lint"
files=()
[ $# -eq 0 ] || mapfile -t files < <(realpath -e --relative-to="$root" -- "$@")
[ ${#files[@]} -eq $# ] || exit 2
cd "$root"

scripts/install.sh lint
if [ $# -eq 0 ]; then
  listing=$(git -c safe.directory="$root" ls-files --cached --others --exclude-standard)
  while read -r file; do
    [ ! -f "$file" ] || files+=("$file")
  done <<<"$listing"
fi

# pick PATTERN [EXCEPT]: prints the files whose paths match the one and not the other.
pick() {
  printf '%s\n' "${files[@]}" | grep -E "$1" | grep -vE "${2:-^$}" || true
}

# check COMMAND...: runs it on the files of standard input, if there are any.
check() {
  xargs --no-run-if-empty --delimiter='\n' "$@"
}

install_python_linters() {
  cmp -s scripts/lint-requirements.txt $venv/requirements.txt && return
  /usr/bin/python3 -m venv $venv
  $venv/bin/pip install --quiet -r scripts/lint-requirements.txt
  cp scripts/lint-requirements.txt $venv/requirements.txt
}

# clang-tidy needs a file's flags, so it checks those that this machine's build compiles.
compiled() {
  while read -r file; do
    if grep -qF "/$file\"" "$build/compile_commands.json"; then echo "$file"; fi
  done
}

[ -f "$build/compile_commands.json" ] || cmake -S . -B "$build" --log-level=WARNING
[ -z "$(pick '\.py$')" ] || install_python_linters

failed=()
[ $# -gt 0 ] || scripts/check_layout.py "$build" || failed+=(layout)
pick '\.(c|h|cpp)$' | check clang-format --dry-run --Werror || failed+=(clang-format)
pick '\.sh$|^\.ci/run$' | check shellcheck || failed+=(shellcheck)
pick '\.py$' | check $venv/bin/ruff check --quiet --cache-dir $venv/ruff || failed+=(ruff)
pick '\.py$' | check $venv/bin/ruff format --check --quiet --no-cache || failed+=("ruff format")
pick '\.py$' '^tests/' |
  check $venv/bin/mypy --strict --ignore-missing-imports --no-error-summary \
    --cache-dir $venv/mypy || failed+=(mypy)
# cmocka's assertions jump out of a test, which the analyzer cannot see.
tidy=(-P "$(nproc)" -n 1 clang-tidy --quiet -p "$build" --extra-arg=-fno-caret-diagnostics)
pick '\.(c|cpp)$' '^tests/' | compiled | check "${tidy[@]}" || failed+=(clang-tidy)
pick '^tests/.*\.(c|cpp)$' | compiled | check "${tidy[@]}" '--checks=-clang-analyzer-*' ||
  failed+=("clang-tidy on tests")

if [ ${#failed[@]} -gt 0 ]; then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
