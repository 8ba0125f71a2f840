#!/usr/bin/env bash
# gpu_check.sh BUILD PYTHON: all that needs a GPU, for `make gpu-check`. Time on one is short, so a failure does not
# stop the rest, and each stage has a limit. The output is also kept in BUILD/gpu-check/log.txt.
set -uo pipefail
build=$1 python=$2
out=$build/gpu-check
export EXINT_CLI=$build/exint EXINT_CUDA_LIBRARY=${EXINT_CUDA_LIBRARY:-$(realpath "$build")/libexint_cuda.so}
failed=() skipped=()

stage() {
    local name=$1 seconds=$2
    shift 2
    echo "== $name (at $SECONDS s)"
    timeout "$seconds" "$@" || failed+=("$name")
}

check_everything() {
    "$EXINT_CLI" info
    "$EXINT_CLI" inspect examples/digits/model.onnx --device cuda >/dev/null || return

    stage operators 40 "$build/check_gpu" --isa portable --cases 100
    if command -v compute-sanitizer >/dev/null; then
        for tool in memcheck racecheck synccheck; do
            stage $tool 35 compute-sanitizer --tool $tool --error-exitcode 1 "$build/check_gpu" --isa portable --cases 10
        done
    else
        skipped+=("compute-sanitizer, which is not on PATH")
    fi
    if "$python" -c 'import numpy, onnx, onnxruntime, pytest' 2>/dev/null; then
        stage "Python and the command line" 100 "$python" -m pytest tests/python/test_gpu_*.py
    else
        skipped+=("the Python tests, as $python lacks requirements/test.txt")
    fi

    "$python" bench/gpu/resnet50.py "$out/resnet50.onnx" "$out/image.pb"
    for device in cpu cuda; do
        stage "ResNet-50 on $device" 10 "$EXINT_CLI" run "$out/resnet50.onnx" "$out/image.pb" --device $device -o "$out/$device"
    done
    stage "ResNet-50's bits" 5 diff -r "$out/cpu" "$out/cuda"
    for batch in 1 8 32 256; do
        stage "ResNet-50 at batch $batch" 12 "$EXINT_CLI" bench "$out/resnet50.onnx" --device cuda --shape "image=${batch}x3x224x224"
    done
    if [[ -x $build/bench_gpu ]]; then
        stage "cuBLASLt and cuDNN" 100 "$build/bench_gpu"
    else
        skipped+=("the benchmark, as cuDNN was not found")
    fi

    for name in "${skipped[@]}"; do echo "skipped: $name"; done
    for name in "${failed[@]}"; do echo "FAILED: $name"; done
    ((${#failed[@]} == 0)) && echo "== passed in $SECONDS s"
}

rm -rf "$out"
mkdir -p "$out"
check_everything 2>&1 | tee "$out/log.txt"
