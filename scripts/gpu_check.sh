#!/usr/bin/env bash
# The checks that need a GPU, in parts of under ten minutes that need no network and no data but the
# repository's own sample. They have not yet run on a GPU.
#
#   scripts/gpu_check.sh [PART...]                      # all parts, unless named; logs go to $OUT, or runs/gpu
#   VOCABKIT_DEVICE=cpu scripts/gpu_check.sh [PART...]  # a smoke test at toy size
#   scripts/gpu_check.sh pack                           # with a network: wheels for a machine that has none
#
# The machine must have Linux, Python $GPU_PYTHON (3.12) and gpu_kit.py's PREINSTALLED. The rest comes from an
# install of vocabkit, or from `pack`'s runs/gpu-kit.
set -euo pipefail
cd "$(dirname "$0")/.."
kit=runs/gpu-kit
out=${OUT:-runs/gpu}
parts=(kernels engines speed-128 speed-512 pretrain adapt search link evaluate finetune)
export VOCABKIT_DEVICE=${VOCABKIT_DEVICE:-cuda}

pack_wheels() {
    local names
    read -ra names <<< "$(python scripts/gpu_kit.py | sed 's/\bdeepspeed\b//')"  # which has no wheel
    rm -rf "$kit"
    python -m pip download -q -c constraints.txt --no-deps --only-binary=:all: -d "$kit" \
        --python-version "${GPU_PYTHON:-3.12}" --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
        "${names[@]}"
    DS_BUILD_OPS=0 python -m pip wheel -q -c constraints.txt --no-deps -w "$kit" deepspeed
    du -sh "$kit"
}

run_part() {
    local python=(timeout 570 python)
    case $1 in
        kernels) "${python[@]}" -m pytest -q tests/training tests/pretrain/test_loss.py \
            tests/pretrain/test_gpu.py -k "not deepspeed and not ranks and not killed" ;;
        engines) "${python[@]}" -m pytest -q tests/pretrain/test_gpu.py tests/pretrain/test_distributed.py \
            -k "(test_gpu and (deepspeed or ranks or killed)) or twice_in_one_process" ;;
        *) "${python[@]}" scripts/gpu_parts.py "$1" ;;
    esac
}

if [[ ${1:-} == pack ]]; then
    pack_wheels
    exit
fi
for part in "$@"; do
    [[ " ${parts[*]} " == *" $part "* ]] || { echo "no part '$part'; choose pack, or from: ${parts[*]}" >&2; exit 2; }
done
[[ $# -eq 0 ]] || parts=("$@")

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
[[ ! -d $kit ]] || python -m pip install -q --no-index --no-deps --no-compile --target "$site" "$kit"/*.whl
export PYTHONPATH=$PWD:$PWD/benchmarks:$site HF_HUB_OFFLINE=1
if [[ $VOCABKIT_DEVICE != cpu ]]; then
    python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'PyTorch sees no GPU')"
fi
mkdir -p "$out"
status=0
for part in "${parts[@]}"; do
    if run_part "$part" 2>&1 | tee "$out/$part.log"; then result=passed; else result=FAILED status=1; fi
    echo "$part on $VOCABKIT_DEVICE: $result" | tee -a "$out/summary.log"
done
exit $status
