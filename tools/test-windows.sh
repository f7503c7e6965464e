#!/usr/bin/env bash
# Builds a Windows wheel, installs it under Wine and tests it there. It needs Debian on x86-64, and
# micromamba. Arguments name the steps to run, by default all but `speed`.
# SHARED names a folder with outside cases.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/wine.sh
repository=$PWD
shared=$(realpath -m "${SHARED:-../shared}")
# A drive letter, a space, and letters that no one code page has.
work="$WINEPREFIX/drive_c/Größe 試験"

# Enters an empty folder of that name.
enter() {
    rm -rf "${work:?}/$1"
    mkdir -p "$work/$1"
    cd "$work/$1"
}

step_install() {
    set_up_wine
    build_windows_wheel
    on_windows python -m pip uninstall -qy caffelite
    on_windows python -m pip install -q --no-index "$windows"/wheel/*.whl
}

# Linux then resumes the demo's snapshot, on the databases that Windows has written.
step_demo() {
    enter demo
    on_windows caffelite demo -folder 'C:\Größe 試験\demo' -minloglevel 1
    sed -i 's/^max_iter: 500/max_iter: 520/' solver.prototxt
    "$PYTHON" -m caffelite train -solver solver.prototxt -snapshot lenet_iter_500.solverstate \
        -minloglevel 1
    on_windows caffelite test -model train_test.prototxt -weights lenet_iter_520.caffemodel \
        -iterations 10 | awk '/] accuracy = / { print; good = $NF + 0 > 0.75 } END { exit !good }'
}

# From a copy of the tree that lacks the packages, so that the installed ones run.
step_tests() {
    enter tests
    tar -c -C "$repository" --exclude __pycache__ benchmarks docs examples tests tools \
        caffelite/proto/caffe.proto LICENSE README.md pyproject.toml setup.py | tar -x
    on_windows python -m pytest -q -n 2
}

# Those on a LevelDB must fail with the advice that a user gets, since this Python has no plyvel.
step_conformance() {
    [[ -d $shared/conformance ]] || return 0
    enter conformance
    on_windows python -B "$shared/conformance/check.py" --timeout 120 | tee results || true
    grep -qE '^[1-9][0-9]* passed' results
    [[ $(grep '^FAIL' results | grep -vc 'has wheels only from Python 3.12 on') == 0 ]]
}

step_frozen() {
    enter frozen
    on_windows python "$repository/tools/check_frozen_app.py"
}

step_speed() {
    "$PYTHON" -m benchmarks.other_python env -u PYTHONPATH wine python -I
}

(($#)) || set -- install demo tests conformance frozen
for step; do
    echo "== Windows: $step (${SECONDS}s)"
    cd "$repository"
    "step_$step"
done
