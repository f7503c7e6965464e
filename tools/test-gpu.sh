#!/usr/bin/env bash
# Runs the GPU tests on a real device, from this tree alone. With no GPU, it fails.
#
#   tools/test-gpu.sh [PART | STEP]...
#
# The parts are "cudnn" and "nets". Each stands alone, has its most telling steps first, and ends
# within eight minutes: a step for which no time is left counts as failed. With no argument, both
# run. Each step is a process of its own with a time limit, so that a hang or a crash costs only
# that step. The output is printed, and saved in $GPU_LOG_DIR (default: build/gpu-logs).
# "timings" and "peers" run only when named, and need PyTorch; "peers" needs CuPy too.
set -uo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
declare -A parts=(
    [cudnn]="doctor real-sizes convolution basics every-engine engines process"
    [nets]="doctor build real-nets layers"
)
part_seconds=460 # With the 10 that a step gets to stop, under eight minutes.
alexnet_conv2=(--input 64,96,27,27 --filter 256,48,5,5 --pad 2 --groups 2)
failures=()

GPU_LOG_DIR=$(realpath -m "${GPU_LOG_DIR:-build/gpu-logs}")
mkdir -p "$GPU_LOG_DIR" || exit
log=$GPU_LOG_DIR/test-gpu.log
export GPU_LOG_DIR PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
unset NVIDIA_TF32_OVERRIDE # It would hide a plan that uses TF32 by mistake.

say() { echo "$*" | tee -a "$log"; }

# run SECONDS COMMAND...
run() {
    local seconds=$1 started=$SECONDS status=124
    shift
    ((deadline && deadline - SECONDS < seconds)) && seconds=$((deadline - SECONDS))
    if ((seconds > 0)); then
        # An interrupted pytest still reports the failures that it has seen.
        timeout --signal=INT --kill-after=10 "$seconds" "$@" 2>&1 | tee -a "$log"
        status=${PIPESTATUS[0]}
    fi
    say "-- exit status $status after $((SECONDS - started)) s: $*"
    ((status == 0)) || failures+=("$step")
    return "$status"
}

run_tests() { run "$1" "$python" -m pytest -q --tb=short --real-gpu "${@:2}"; }

# Fails only if no later step could work.
run_step() {
    say "== $step, $(date -u +%FT%TZ)"
    case $step in
    doctor)
        run 90 "$python" -m cudnn_ctypes doctor || return
        run 30 bash -c '"$0" -m cudnn_ctypes properties >"$GPU_LOG_DIR/properties.json"' "$python"
        ;;
    real-sizes) run_tests 120 tests/cudnn/test_real_sizes.py -k "not every_engine" ;;
    convolution) run_tests 150 tests/cudnn/test_{convolution,planner}.py ;;
    basics) run_tests 90 tests/cudnn/test_{descriptors,memory,kernels,blas,operations}.py ;;
    every-engine) run_tests 200 tests/cudnn/test_real_sizes.py -k every_engine ;;
    engines)
        run 60 "$python" -m cudnn_ctypes engines "${alexnet_conv2[@]}" --device h100,0
        run_tests 120 tests/cudnn/test_{engines,described_devices}.py
        ;;
    process) run_tests 240 tests/cudnn/test_process.py ;;
    build) run 300 "$python" setup.py -q build_ext --inplace || return ;;
    real-nets) run_tests 150 tests/gpu/test_{real_nets,training,transfers}.py ;;
    layers)
        # A kernel's fault surfaces at some later call, unless every launch waits.
        run_tests 300 tests/gpu --deselect=tests/gpu/test_{real_nets,training,transfers}.py ||
            CUDA_LAUNCH_BLOCKING=1 run_tests 120 tests/gpu --last-failed --lfnf=none --exitfirst
        ;;
    layers-blocking) CUDA_LAUNCH_BLOCKING=1 run_tests 400 tests/gpu ;;
    peers) for peer in torch cupy; do run 90 "$python" tools/gpu_interop.py "$peer"; done ;;
    timings)
        run 220 "$python" benchmarks/cudnn_convolution.py
        run 220 "$python" benchmarks/cudnn_convolution.py --allow-tf32
        ;;
    *)
        echo "No step is named $step. The parts are cudnn (${parts[cudnn]}) and nets" \
            "(${parts[nets]}). The other steps are layers-blocking, peers and timings." >&2
        exit 2
        ;;
    esac
    return 0
}

(($#)) || set -- cudnn nets
for name in "$@"; do
    deadline=0
    [[ -v parts[$name] ]] && deadline=$((SECONDS + part_seconds))
    for step in ${parts[$name]:-$name}; do
        run_step || break 2
    done
done
if ((${#failures[@]})); then
    say "FAILED: ${failures[*]}. The output is in $log."
    exit 1
fi
say "Every step passed. The output is in $log."
