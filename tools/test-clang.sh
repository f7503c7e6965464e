#!/usr/bin/env bash
# Runs the tests on kernels that clang has built, as on a Mac. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/kernel-test-helpers.sh

folder=$PWD/build/clang
command -v clang >/dev/null || require_packages clang
CC=clang LDSHARED="clang -shared" CAFFELITE_BUILD_WERROR=1 build_tree "$folder"
cp -r benchmarks docs examples tools LICENSE README.md setup.py "$folder/tree"
cd "$folder/tree"
PYTHONPATH=$PWD "$PYTHON" -m pytest -q -n 2 "$@"
