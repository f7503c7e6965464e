#!/usr/bin/env bash
# Runs the outside cases in the given folder: recorded from real Caffe and from published models.
set -euo pipefail
cases=${1:?usage: test-outside.sh FOLDER}
python=${PYTHON:-python3}
export PYTHONDONTWRITEBYTECODE=1

"$python" "$cases/conformance/check.py"
CAFFELITE_OPTIMIZE=0 "$python" "$cases/conformance/check.py"
# GPU mode on the tests' host emulator, which is not a GPU.
emulator=$(cd "$(dirname "$0")/../tests/cudnn/emulator/site" && pwd)
PYTHONPATH=$emulator${PYTHONPATH:+:$PYTHONPATH} CAFFELITE_REQUIRE_GPU=1 \
  "$python" "$cases/conformance/check.py" --gpu
for kind in zoo wild forks; do
  "$python" "$cases/$kind/check.py" | grep -v '^ok '
done
"$python" -m pytest -q -n 2 -p no:cacheprovider "$cases/reports"
