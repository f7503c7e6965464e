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
for kind in zoo wild forks published; do
  "$python" "$cases/$kind/check.py" | grep -v '^ok '
done

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
"$python" "$(dirname "$0")/select_built_cases.py" "$cases/forks/more" "$built"
"$python" "$cases/conformance/check.py" --cases "$built"
for fork in hed faceboxes textboxes normface; do
  CAFFELITE_FORK=$fork "$python" "$cases/conformance/check.py" \
    --cases "$cases/forks/more/same_name" -k "$fork"
done

for kind in reports published; do
  "$python" -m pytest -q -n 2 -p no:cacheprovider "$cases/$kind"
done
