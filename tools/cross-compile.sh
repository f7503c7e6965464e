#!/usr/bin/env bash
# Shows that all the C compiles without a warning for Windows and for both kinds of Mac, against
# each one's own Python headers. Nothing is run. With --link it also optimizes and links for the
# Macs, which takes minutes; tools/test-windows.sh does so for Windows.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/kernel-test-helpers.sh
folder=build/cross

# compile ZIG-TARGET CONDA-PLATFORM HEADERS OPTION...
compile() {
    echo "== $1 (${SECONDS}s)"
    unpack_conda_python "$2" "$PWD/$folder/$2" --no-deps
    # The targets share a folder, so that Cython runs once.
    CAFFELITE_BUILD_TARGET=$1 CAFFELITE_BUILD_WERROR=1 "$PYTHON" setup.py -q build_ext "${@:4}" \
        --build-temp $folder/objects --build-lib "$folder/$1" --include-dirs "$folder/$2/$3"
}

[[ ${1:-} == --link ]] && options=() || options=(--check)
compile x86_64-windows-gnu win-64 include --check
compile x86_64-macos osx-64 include/python3.11 "${options[@]}"
compile aarch64-macos osx-arm64 include/python3.11 "${options[@]}"
