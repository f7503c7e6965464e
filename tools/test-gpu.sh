#!/usr/bin/env bash
# Runs the GPU tests on a real device, from this tree alone. With no GPU, it fails.
#
#   tools/test-gpu.sh [STEP...]
#
# Each step is a process of its own with a time limit, so that a hang or a crash costs only that
# step. The output is printed, and saved in $GPU_LOG_DIR (default: build/gpu-logs).
# The default steps go from simple to complex. "timings" and "peers" run only when named, and need
# PyTorch; "peers" needs CuPy too.
set -uo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
log_dir=${GPU_LOG_DIR:-build/gpu-logs}
default_steps=(doctor basics convolution engines process build layers-blocking layers)
alexnet_conv2=(--input 64,96,27,27 --filter 256,48,5,5 --pad 2 --groups 2)
failures=()

export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
unset NVIDIA_TF32_OVERRIDE # It would hide a plan that uses TF32 by mistake.

# run SECONDS COMMAND...
run() {
    local seconds=$1 started=$SECONDS
    shift
    timeout --kill-after=10 "$seconds" "$@" 2>&1 | tee -a "$log"
    local status=${PIPESTATUS[0]}
    echo "-- exit status $status after $((SECONDS - started)) s: $*" | tee -a "$log"
    ((status == 0)) || failures+=("$step")
}

run_tests() { run "$1" "$python" -m pytest -q --tb=short --real-gpu "${@:2}"; }

run_step() {
    case $step in
    doctor)
        run 60 "$python" -m cudnn_ctypes doctor
        ((${#failures[@]} == 0)) || return 1
        run 30 "$python" -m cudnn_ctypes properties
        ;;
    basics) run_tests 120 tests/cudnn/test_{descriptors,memory,kernels,blas,operations}.py ;;
    convolution) run_tests 180 tests/cudnn/test_convolution.py ;;
    engines)
        run_tests 120 tests/cudnn/test_engines.py
        for device in h100 0; do
            run 60 "$python" -m cudnn_ctypes engines "${alexnet_conv2[@]}" --device "$device"
        done
        ;;
    process) run_tests 240 tests/cudnn/test_process.py ;;
    build) run 300 "$python" setup.py -q build_ext --inplace ;;
    layers-blocking) CUDA_LAUNCH_BLOCKING=1 run_tests 300 tests/gpu ;;
    layers) run_tests 300 tests/gpu ;;
    peers) for peer in torch cupy; do run 90 "$python" tools/gpu_interop.py "$peer"; done ;;
    timings)
        run 240 "$python" benchmarks/cudnn_convolution.py
        run 240 "$python" benchmarks/cudnn_convolution.py --allow-tf32
        ;;
    *)
        echo "No step is named $step. The steps are: ${default_steps[*]} peers timings" >&2
        exit 2
        ;;
    esac
    return 0
}

mkdir -p "$log_dir"
log=$log_dir/test-gpu.log
for step in "${@:-${default_steps[@]}}"; do
    echo "== $step, $(date -u +%FT%TZ)" | tee -a "$log"
    run_step || break # Nothing else can work if the doctor finds a fault.
done
if ((${#failures[@]})); then
    echo "FAILED: ${failures[*]}. The output is in $log." | tee -a "$log"
    exit 1
fi
echo "Every step passed. The output is in $log." | tee -a "$log"
