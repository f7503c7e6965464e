#!/usr/bin/env bash
# Shows that all the C compiles without a warning for Windows on x86-64 and for macOS on Arm, and so
# for both systems and both CPUs, against each one's own Python headers. Nothing is run.
# With --link it optimizes and links for both kinds of Mac instead, which takes much longer.
# tools/test-windows.sh does so for Windows.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/kernel-test-helpers.sh
folder=build/cross

# compile ZIG-TARGET CONDA-PLATFORM HEADERS OPTION...
compile() {
    echo "== $1 (${SECONDS}s)"
    unpack_conda_python "$2" "$PWD/$folder/$2" --no-deps
    # `make lint` builds in the same folder, so that Cython runs once.
    CAFFELITE_BUILD_TARGET=$1 CAFFELITE_BUILD_WERROR=1 "$PYTHON" setup.py -q build_ext "${@:4}" \
        --build-temp build/werror --build-lib "$folder/$1" --include-dirs "$folder/$2/$3"
}

if [[ ${1:-} == --link ]]; then
    compile x86_64-macos osx-64 include/python3.11
    compile aarch64-macos osx-arm64 include/python3.11
else
    compile x86_64-windows-gnu win-64 include --check
    compile aarch64-macos osx-arm64 include/python3.11 --check
fi
