#!/bin/bash
# Trains on one node, through any number of time limits and pre-emptions:
#   sbatch cluster/train.sbatch my_experiment.yaml [any flags of `rllib train`]
# Flags before the script's name replace those below, as in `sbatch --gpus=1 --time=12:00:00`.
#SBATCH --job-name=su_rllib
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

# Ray would count the whole node's CPUs, not the job's.
rllib train file "$@" --resume --ray-num-cpus "$SLURM_CPUS_PER_TASK" --stop-timeout 120 &
training=$!

# USR1 warns of the time limit. TERM is scancel, or a pre-emption that Slurm requeues itself.
trap 'out_of_time=1; kill -USR1 $training' USR1
trap 'kill -TERM $training' TERM
while kill -0 $training 2>/dev/null; do wait $training; done  # a signal ends `wait` early
wait $training
status=$?

if [[ $out_of_time && $status -gt 128 ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
