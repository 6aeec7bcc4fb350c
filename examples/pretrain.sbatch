#!/usr/bin/env bash
# Pretraining under Slurm. The arguments are those of `vocabkit pretrain`:
#
#   sbatch --nodes 4 examples/pretrain.sbatch large-batch --vocab runs/sp --corpus runs/pmc -o runs/big
#
# Submit it from an environment that has vocabkit. Submitting it again resumes the run, on any number of
# nodes.
#
#SBATCH --job-name=vocabkit-pretrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
# SIGTERM five minutes before the time limit makes the ranks save and exit.
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export MASTER_ADDR MASTER_PORT

# A requeued job drops --force, so that it resumes instead of restarting.
arguments=()
for argument; do
    [[ $argument == --force && ${SLURM_RESTART_COUNT:-0} -gt 0 ]] || arguments+=("$argument")
done

# One task for each GPU, with no launcher in between: torchrun would allow a save only 30 seconds.
# Some versions of srun do not inherit --cpus-per-task, and would leave each rank one core.
exec srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" python -m vocabkit pretrain "${arguments[@]}"
