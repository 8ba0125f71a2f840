#!/usr/bin/env bash
# gpu_check.sh BUILD PYTHON LOG [STAGE...]: all that needs a GPU, for `make gpu-check`. Time on one is short, so a
# failure does not stop the rest, and each command has a limit.
set -uo pipefail
build=$1 python=$2 log=$3
shift 3
all_stages=(operators sanitizer python resnet peers cpu)
stages=("${@:-${all_stages[@]}}")
out=$build/gpu-check
export EXINT_CLI=$build/exint EXINT_CUDA_LIBRARY=${EXINT_CUDA_LIBRARY:-$(realpath "$build")/libexint_cuda.so}
export PYTHONUNBUFFERED=1
failed=() skipped=()

# Output leaves line by line, and SIGINT lets pytest say what had failed, so a command that runs out of time still
# leaves its diagnosis.
limited() {
    local name=$1 seconds=$2 status=0
    shift 2
    echo "== $name (at $SECONDS s)"
    timeout --signal=INT --kill-after=10 "$seconds" stdbuf --output=L "$@" || status=$?
    case $status in
    0) ;;
    124 | 137) failed+=("$name, which took over $seconds s") ;;
    *) failed+=("$name") ;;
    esac
    return "$status"
}

stage_operators() {
    limited operators 60 "$build/check_gpu" --isa portable --cases 200
    limited "device tensors" 20 "$build/tests/test_tensors"
}

stage_sanitizer() {
    if ! command -v compute-sanitizer >/dev/null; then
        skipped+=("compute-sanitizer, which is not on PATH")
        return
    fi
    for tool in memcheck racecheck synccheck; do
        limited $tool 60 compute-sanitizer --tool $tool --error-exitcode 1 "$build/check_gpu" --isa portable --cases 10
    done
}

stage_python() {
    if ! "$python" -c 'import numpy, onnx, onnxruntime, pytest' 2>/dev/null; then
        skipped+=("the Python tests, as $python lacks requirements/test.txt")
        return
    fi
    limited "building the Python extension" 120 make python BUILD="$build" PYTHON="$python" &&
        limited "Python and the command line" 200 "$python" -m pytest tests/python/test_gpu_*.py
}

write_resnet() { [[ -f $out/resnet50.onnx ]] || "$python" bench/gpu/resnet50.py "$out/resnet50.onnx" "$out/image.pb"; }

stage_resnet() {
    write_resnet
    for device in cpu cuda; do
        limited "ResNet-50 on $device" 20 "$EXINT_CLI" run "$out/resnet50.onnx" "$out/image.pb" --device $device -o "$out/$device"
    done
    limited "ResNet-50's bits" 5 diff -r "$out/cpu" "$out/cuda"
    for batch in 1 8 32 256; do
        limited "ResNet-50 at batch $batch" 20 "$EXINT_CLI" bench "$out/resnet50.onnx" --device cuda --shape "image=${batch}x3x224x224"
    done
}

stage_peers() {
    limited "cuBLASLt and cuDNN" 120 "$build/bench_gpu" > >(tee "$out/peers.txt")
    wait $!
    mapfile -t -O "${#skipped[@]}" skipped < <(sed -n 's/^skipped: //p' "$out/peers.txt")
}

# A GPU's host often has instruction sets that are rare elsewhere, and many cores.
stage_cpu() {
    unset EXINT_ISA
    write_resnet
    limited "the CPU's kernels" 120 "$build/tests/check_kernels"
    for threads in 1 2 4 8 16; do
        ((threads <= $(nproc))) || break
        limited "ResNet-50 on $threads threads" 20 "$EXINT_CLI" bench "$out/resnet50.onnx" "$out/image.pb" --threads $threads
    done
}

check_everything() {
    "$EXINT_CLI" info
    "$EXINT_CLI" inspect examples/digits/model.onnx --device cuda >/dev/null || return
    for stage in "${stages[@]}"; do
        # The GPU is compared with the CPU's well-tried kernels, so that a difference is the GPU's.
        [[ $(uname -m) == x86_64 ]] && export EXINT_ISA=avx512vnni
        "stage_$stage"
    done

    local summary="== passed in $SECONDS s" name
    ((${#failed[@]})) && summary="== FAILED in $SECONDS s"
    for name in "${failed[@]}"; do summary+="; failed: $name"; done
    for name in "${skipped[@]}"; do summary+="; SKIPPED: $name"; done
    echo "$summary"
    ((${#failed[@]} == 0))
}

for stage in "${stages[@]}"; do
    [[ $(type -t "stage_$stage") == function ]] || { echo "no stage '$stage'; expected ${all_stages[*]}" >&2 && exit 2; }
done
rm -rf "$out"
mkdir -p "$out" "$(dirname "$log")"
check_everything 2>&1 | tee "$log"
