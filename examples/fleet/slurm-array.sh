#!/usr/bin/env bash
# One nightly run in four shards. With CONGRUENCE_TOKEN set, and from the folder of any config:
#
#   sbatch --gpus=1 slurm-array.sh https://congruence.example.org:8477 [MORE FLAGS OF collect]
#
# The config should set `name` under [collector], so that a case keeps its key on whichever node.
#SBATCH --job-name=congruence
#SBATCH --array=0-3
#SBATCH --time=00:30:00
#SBATCH --output=congruence-%A-%a.log
set -euo pipefail

# A ledger must not be open on two hosts at once, so each shard has its own. One that could not be
# pushed is delivered by that shard's next run.
exec congruence collect --profile nightly \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --group "$SLURM_ARRAY_JOB_ID" \
  --ledger "shard-$SLURM_ARRAY_TASK_ID.db" --push "$@"
