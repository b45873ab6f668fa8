#!/usr/bin/env bash
# A Ray cluster inside one SLURM job. From a shell in which swm-ray works:
#   sbatch deploy/slurm.sh
#   sbatch --nodes=4 --gpus-per-node=4 --time=24:00:00 deploy/slurm.sh tune regimes
# With no arguments it trains on Wall under the cpu preset, which takes under a quarter of an hour,
# and 1 GB under runs/. All nodes must mount the current folder, or --out must name a bucket.
#SBATCH --job-name=swm
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=00:45:00
set -euo pipefail
[ $# -gt 0 ] || set -- train --env wall --preset cpu

# Other users share these nodes, so the job has a token, ports and a folder of its own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
port=$((20000 + SLURM_JOB_ID % 10000))
address=$(getent ahostsv4 "$head" | awk 'NR == 1 {print $1}')
export RAY_TMPDIR=${TMPDIR:-/tmp}/swm-$SLURM_JOB_ID
export SWM_RAY_NODE_CACHE=${SWM_RAY_NODE_CACHE:-$RAY_TMPDIR/cache}  # HOME is usually shared

# A head with this file in its HOME does not ask the clouds' metadata services where it runs.
mkdir -p "$RAY_TMPDIR/home"
[ ! -d "$HOME/.config/gcloud" ] || { mkdir -p "$RAY_TMPDIR/home/.config"; ln -s "$HOME/.config/gcloud" "$RAY_TMPDIR/home/.config/"; }
echo '{}' >"$RAY_TMPDIR/home/ray_bootstrap_config.yaml"
sizes=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
any_port=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
credentials=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}
settings=${AWS_CONFIG_FILE:-$HOME/.aws/config}
steps=()
finish() {
  kill "${steps[@]}" 2>/dev/null || true
  wait
  srun --overlap --ntasks-per-node=1 rm -rf "$RAY_TMPDIR" || true
}
trap finish EXIT

XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=$(python -m site --user-base || true) \
  HOME=$RAY_TMPDIR/home AWS_SHARED_CREDENTIALS_FILE=$credentials AWS_CONFIG_FILE=$settings \
  ray start --block --head --include-dashboard=false --ray-client-server-port=$((port + 10000)) \
  --node-ip-address="$address" --port="$port" "${sizes[@]}" "${any_port[@]}" &
steps+=($!)
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes="$others" --ntasks="$others" --exclude="$head" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --address="$address:$port" "${sizes[@]}" "${any_port[@]}" &
  steps+=($!)
fi

export RAY_ADDRESS=$address:$port
timeout 300 python - <<'WAIT'
import os, time, ray
ray.init(logging_level="ERROR")
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
WAIT
python -m swm_ray "$@"
