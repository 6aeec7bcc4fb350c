#!/usr/bin/env bash
# Show that two nodes give the losses of one process, under torchrun and under DeepSpeed's launcher.
# The nodes are two network namespaces joined by a veth pair, so this needs Linux, root and iproute2.
#
#   scripts/two_nodes.sh CORPUS VOCAB
set -euo pipefail
corpus=${1:?usage: scripts/two_nodes.sh CORPUS VOCAB} vocab=${2:?usage: scripts/two_nodes.sh CORPUS VOCAB}
work=$(mktemp -d)
nodes=("vocabkit-$$-0" "vocabkit-$$-1")
addresses=(10.77.0.1 10.77.0.2)

clean_up() {
    for job in $(jobs -p); do kill "$job" || true; done
    for node in "${nodes[@]}"; do ip netns delete "$node" || true; done
    rm -rf "$work"
}
trap clean_up EXIT

for node in "${nodes[@]}"; do ip netns add "$node"; done
ip link add veth0 netns "${nodes[0]}" type veth peer name veth0 netns "${nodes[1]}"
for n in 0 1; do
    ip -n "${nodes[n]}" address add "${addresses[n]}/24" dev veth0
    ip -n "${nodes[n]}" link set veth0 up
    ip -n "${nodes[n]}" link set lo up
    echo "${addresses[n]} slots=1" >> "$work/hosts"
done

run=(vocabkit pretrain scratch-tiny --corpus "$corpus" --vocab "$vocab" --steps 10 --set dropout=0
    --set batch_size=8 --set validation_tokens=1024 --set "token_cache=$work/tokens")

run_on_both_nodes() {  # NODE in the command is replaced by each node's rank
    local pids=()
    for n in 0 1; do
        ip netns exec "${nodes[n]}" env GLOO_SOCKET_IFNAME=veth0 HF_HUB_OFFLINE=1 "${@/%=NODE/=$n}" &
        pids+=($!)
    done
    for job in "${pids[@]}"; do wait "$job"; done
}

python -m "${run[@]}" -o "$work/one-process"
run_on_both_nodes torchrun --nnodes=2 --node-rank=NODE --master-addr="${addresses[0]}" \
    -m "${run[@]}" --set zero_stage=1 -o "$work/torchrun"
run_on_both_nodes deepspeed --hostfile="$work/hosts" --no_ssh --node_rank=NODE --master_addr="${addresses[0]}" \
    --module "${run[@]}" --set zero_stage=2 -o "$work/deepspeed"

python - "$work" <<'PYTHON'
import json
import sys
from pathlib import Path


def read_losses(run):
    rows = map(json.loads, Path(sys.argv[1], run, "metrics.jsonl").read_text().splitlines())
    return [row.get("loss") or row["validation_loss"] for row in rows]


for run in "torchrun", "deepspeed":
    ranks = json.loads(Path(sys.argv[1], run, "manifest.json").read_text())["results"]["plan"]["ranks"]
    difference = max(abs(one - two) for one, two in zip(read_losses("one-process"), read_losses(run), strict=True))
    print(f"{run}: {ranks} ranks, losses within {difference:.1e} of one process's")
    if ranks != 2 or difference > 1e-5:
        sys.exit(1)
PYTHON
