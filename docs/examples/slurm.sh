#!/bin/bash
# sbatch slurm.sh JOB [KEY=VALUE ...]
#
# Trains with one worker for each GPU, and survives pre-emption and the time limit: either signal makes the workers
# save, and the same command then continues the run. Submit it from a folder that every node can write to.
#
#SBATCH --job-name=singa
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Pre-emption sends SIGTERM, and Slurm queues the job again by itself. This script must outlast the save.
trap : TERM

# The mpi extra's MPICH needs pmi2. With the cluster's Open MPI in its place, use --mpi=pmix.
srun --mpi=pmi2 --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" singa train "$@"
status=$?

# SIGUSR1 came two minutes before the time limit, and the run is saved.
if ((status == 128 + $(kill -l USR1))); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
