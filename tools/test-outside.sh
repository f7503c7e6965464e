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

# That check gives the BN layers of ECO's net negative variances, so NaN is the right result there.
# Its layers must still fit together and run.
published=$("$python" "$cases/published/check.py" || true)
echo "$published"
known='FAIL mzolfaghari--ucf101_deploy.prototxt AssertionError: fc8 is not finite'
[[ $(grep -vxF "$known" <<<"$published") =~ ^[0-9]+\ passed,\ [01]\ failed$ ]]

"$python" "$cases/conformance/check.py" --cases "$cases/forks/more"
"$python" "$(dirname "$0")/check_average_precision.py" "$cases/forks/more/average_precision.json"
for fork in hed faceboxes textboxes normface; do
  CAFFELITE_FORK=$fork "$python" "$cases/conformance/check.py" \
    --cases "$cases/forks/more/same_name" -k "$fork"
done

for kind in reports published; do
  "$python" -m pytest -q -n 2 -p no:cacheprovider "$cases/$kind"
done
