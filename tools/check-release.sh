#!/usr/bin/env bash
# Checks the committed tree as users will get it: from an sdist, a manylinux wheel and a git URL,
# frozen by PyInstaller, and on the oldest and the newest supported Python, numpy and protobuf.
# OLDEST_PYTHON and NEWEST_PYTHON name those interpreters. Results are left in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
oldest=${OLDEST_PYTHON:-python3.10}
newest=${NEWEST_PYTHON:-python3.13}
repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# install NAME INTERPRETER PIP-ARGUMENTS...: a new environment, and the demo from an empty folder.
install() {
  local folder=$work/$1 interpreter=$2
  echo "== $1: $("$interpreter" -V), pip install ${*:3}"
  "$interpreter" -m venv "$folder/venv"
  "$folder/venv/bin/pip" install -q "${@:3}"
  (cd "$folder" && venv/bin/caffelite demo 2>demo.log) || { cat "$folder/demo.log"; exit 1; }
}

# The tests, from a copy of the tree that lacks the packages, so that the installed ones run.
run_tests() {
  git clone -q "$repository" "$work/$1/tree"
  (cd "$work/$1/tree" && find caffelite cudnn_ctypes -type f ! -name caffe.proto -delete &&
    PATH="$work/$1/venv/bin:$PATH" python -m pytest -q -n 2)
}

micromamba create -qy -p "$work/actionlint" --override-channels -c conda-forge actionlint
"$work/actionlint/bin/actionlint"

git clone -q "$repository" "$work/source"
"$python" -m build -q --outdir "$work/built" "$work/source"
rm -rf dist
PATH="$(dirname "$python"):$PATH" "$python" -m auditwheel repair -w dist "$work"/built/*.whl
cp "$work"/built/*.tar.gz dist/
sdist=$(echo "$repository"/dist/*.tar.gz)

install wheel "$python" "$repository"/dist/*manylinux*.whl pyinstaller
mkdir "$work/frozen"
(cd "$work/frozen" && ../wheel/venv/bin/python "$repository/tools/check_frozen_app.py")
install oldest "$oldest" "${sdist}[test]" "numpy==1.26.*" "protobuf==4.22.*"
run_tests oldest
install newest "$newest" "caffelite[test] @ git+file://$repository"
run_tests newest
ls dist
