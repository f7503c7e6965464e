#!/usr/bin/env bash
# Runs the tests of compiled code, and any further pytest paths given, on a build with bounds
# checks, AddressSanitizer and UBSan. It needs gcc.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/kernel-test-helpers.sh

# Compiling takes most of the time, so skip what this CPU cannot run.
isas=baseline,avx2,neon
grep -qw avx512vl /proc/cpuinfo && isas+=,avx512
CC=gcc CAFFELITE_BUILD_SANITIZE=1 CAFFELITE_BUILD_ISAS=$isas build_tree "$PWD/build/sanitize"

cd build/sanitize/tree
# Python itself is not instrumented, so the sanitizer has to be loaded before it. The C++ library
# comes along because AddressSanitizer aborts at the first C++ exception if it is loaded later.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
    PYTHONMALLOC=malloc PYTHONPATH=$PWD \
    "$PYTHON" -m pytest -q --capture=sys -p no:cacheprovider tests/kernels tests/fuzz \
    tests/data/test_{lmdb_reader,transform,database}.py "$@"
