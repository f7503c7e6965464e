#!/usr/bin/env bash
# Cross-compiles the kernels for 64-bit Arm and runs their tests under qemu-user, with Debian's
# arm64 Python. Arguments go to pytest. It needs Debian or Ubuntu.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/kernel-test-helpers.sh

folder=$PWD/build/aarch64
root=$folder/root
require_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
unpack_debian arm64 "$root" python3 libpython3-dev libstdc++6
install_test_wheels aarch64 "$root"

version=$(python_version_in "$root")
compiler=aarch64-linux-gnu-gcc
CC=$compiler LDSHARED="$compiler -shared" CFLAGS="-idirafter $root/usr/include" \
    build_tree "$folder" ".cpython-${version/./}-aarch64-linux-gnu.so" \
    "$root/usr/include/python$version"

# test_on CPU ARGUMENT...
test_on() {
    PYTHONHOME=$root/usr PYTHONPATH=$PWD:$root/usr/lib/python3/dist-packages \
        PYTHONPYCACHEPREFIX=$folder/bytecode \
        qemu-aarch64 -cpu "$1" -L "$root" "$root/usr/bin/python$version" \
        -m pytest -q -p no:cacheprovider "${@:2}"
}

cd "$folder/tree"
test_on cortex-a72 tests/kernels "$@"
# Only this one has the dot product.
test_on cortex-a76 tests/kernels/test_narrow.py -k neondot
