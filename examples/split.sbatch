#!/usr/bin/env bash
# Split PMC's bulk packages as a Slurm array. Every task gets the same inputs and the same output directory.
#
#   sbatch examples/split.sbatch /data/pmc /scratch/corpus
#
# If tasks were killed, submit it again: finished parts return their result, and the others resume.
# Afterwards the output directory is one corpus: vocabkit build-vocab /scratch/corpus -o vocab
#
#SBATCH --job-name=vocabkit-split
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

packages=${1:?the directory of .tar.gz packages}
output=${2:?the output directory}

vocabkit split "$packages"/*.tar.gz -o "$output" \
    --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --workers "$SLURM_CPUS_PER_TASK"
