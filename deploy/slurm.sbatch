#!/usr/bin/env bash
# Runs a sweep on a private Ray cluster that spans the allocation, and requeues itself until the sweep is done.
#
#   sbatch --nodes 2 --gpus-per-node 4 --cpus-per-task 32 --time 4:00:00 slurm.sbatch FILE [options of sweep run]
#
# Submit it with `sweep` and your trainer's Python on PATH, from a folder that every node sees.
#
#   SWEEP_MAX_REQUEUES  how often the job may requeue itself (default 10)
#   SWEEP_HEAD_HOST     the first node's name or address as the others reach it (default: its NodeAddr)
#
#SBATCH --job-name=sweep
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

readonly LONGEST_MARGIN=60 # seconds before the time limit at which trials are interrupted
readonly NODE_START_LIMIT=300
# A bare number can mean a whole job array.
readonly JOB=${SLURM_ARRAY_JOB_ID:-${SLURM_JOB_ID:-}}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
# Trainers that see these take themselves for one rank of an srun job.
readonly WITHOUT_RANKS=(env -u SLURM_PROCID -u SLURM_LOCALID -u SLURM_NODEID -u SLURM_NTASKS -u SLURM_NPROCS
  -u SLURM_NTASKS_PER_NODE)

say() { echo "slurm.sbatch: $*" >&2; }
fail() { say "$2"; exit "$1"; }

# How many GPUs the job has on a host. Nothing where Slurm does not manage them, so that the node counts its own.
granted_gpus() {
  local line count=0 some
  [[ $(sinfo --noheader --all --nodes="$1" --format=%G) == *gpu* ]] || return 0
  while read -r line; do
    [[ $line =~ ^Nodes=([^ ]+) ]] && scontrol show hostnames "${BASH_REMATCH[1]}" | grep -Fxq "$1" || continue
    for some in $(grep -oE 'gpu(:[^:(,]+)?:[0-9]+' <<<"$line"); do count=$((count + ${some##*:})); done
  done < <(scontrol --details show job "$JOB")
  echo "$count"
}

# Runs on each node. Ray is told what Slurm granted there, or it would count the whole machine.
# shellcheck disable=SC2317
run_node() {
  local job=$1 gpus=$2 node
  shift 2
  [[ $gpus != 0 ]] || export CUDA_VISIBLE_DEVICES=
  sweep node --cpus "$SLURM_CPUS_ON_NODE" ${gpus:+--gpus "$gpus"} "$@" &
  node=$!
  # A pre-emption with a grace time signals the steps alone. Passing that on spares the trials' retries.
  trap 'scancel --quiet --batch --signal=TERM "$job"' TERM
  trap 'kill $node 2>/dev/null' HUP
  while kill -0 $node 2>/dev/null; do wait $node; done
}

# start_node HOST OPTION...: leaves in outputs[HOST] the descriptor on which that node will report.
start_node() {
  local host=$1 output gpus share=()
  shift
  gpus=$(granted_gpus "$host")
  # Left to itself, a step asks for the whole job's GPUs, or under --exclusive for none.
  [[ ${gpus:-0} == 0 ]] || share=(--gpus="$gpus")
  exec {output}< <(exec srun --nodes=1 --ntasks=1 --nodelist="$host" --whole "${share[@]}" --export=ALL --input=none \
    --chdir=/ "${WITHOUT_RANKS[@]}" bash -c "$(declare -f run_node); run_node \"\$@\"" ray-node "$JOB" "$gpus" "$@")
  outputs[$host]=$output
}

# A node prints the cluster's address once it is up. A site's prolog may print other lines first.
await_node() {
  while read -r -t $NODE_START_LIMIT -u "${outputs[$1]}" address; do
    [[ ! $address =~ ^[^[:space:]]+:[0-9]+$ ]] || return 0
  done
  fail 1 "Ray did not start on $1."
}

head_host() {
  if ((SLURM_JOB_NUM_NODES == 1)); then
    echo 127.0.0.1
  else
    echo "${SWEEP_HEAD_HOST:-$(sinfo --noheader --all --nodes="$SLURMD_NODENAME" --format=%o | head -n 1)}"
  fi
}

start_ray() {
  local host others
  # Other users can reach these ports, but not the token: it is in no file and on no command line.
  RAY_AUTH_TOKEN=$(od -An -vN32 -tx1 /dev/urandom | tr -d ' \n')
  export RAY_AUTH_MODE=token RAY_AUTH_TOKEN
  unset RAY_ADDRESS RAY_AUTH_TOKEN_PATH
  start_node "$SLURMD_NODENAME" --bind "$(head_host)"
  await_node "$SLURMD_NODENAME"
  mapfile -t others < <(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -Fxv "$SLURMD_NODENAME")
  for host in "${others[@]}"; do start_node "$host" --address "$address"; done
  for host in "${others[@]}"; do await_node "$host"; done
  say "Ray is up at $address, on $SLURM_JOB_NODELIST."
}

stop_ray() {
  local output
  # This reaches the steps, not this script. Slurm logs TERM as an error, and a signalled srun kills its node outright.
  scancel --quiet --signal=HUP "$JOB" 2>/dev/null || true
  for output in "${outputs[@]}"; do timeout 30 cat <&"$output" || true; done
}

# Prints when to interrupt the trials, in seconds since 1970, or nothing if the job has no time limit.
stopping_time() {
  local end margin
  [[ $(squeue --noheader --jobs="$JOB" --format=%l) != UNLIMITED ]] || return 0
  end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$JOB" --format=%e)
  [[ $end =~ ^[0-9]+$ ]] || fail 1 "squeue gives no end time for job $JOB."
  margin=$(((end - $(date +%s)) / 3))
  echo $((end - (margin < LONGEST_MARGIN ? margin : LONGEST_MARGIN)))
}

# Leaves the exit status in `status`. Bash runs a trap only between commands, hence the background and the loop.
run_sweep() {
  "${WITHOUT_RANKS[@]}" sweep run "$@" &
  local driver=$!
  trap 'kill -TERM $driver 2>/dev/null || true' TERM INT
  while kill -0 $driver 2>/dev/null; do wait $driver || true; done
  wait $driver && status=0 || status=$?
  trap - TERM INT
}

requeue() {
  ((${SLURM_RESTART_COUNT:-0} < ${SWEEP_MAX_REQUEUES:-10})) ||
    fail 1 "Time is up, and SWEEP_MAX_REQUEUES (${SWEEP_MAX_REQUEUES:-10}) is reached. Submit again to continue."
  say "Time is up. Requeueing job $JOB."
  scontrol requeue "$JOB" || fail 1 "Slurm did not requeue the job. Submit again to continue."
}

[[ $JOB && $# -gt 0 ]] || fail 2 "Usage: sbatch [options] slurm.sbatch FILE [options of sweep run]"
[[ ${SWEEP_MAX_REQUEUES:-10} =~ ^(0|[1-9][0-9]*)$ ]] || fail 2 "SWEEP_MAX_REQUEUES must be a whole number."
command -v sweep >/dev/null || fail 2 "There is no \`sweep\` on PATH. Activate its environment, then submit."

declare -A outputs=()
stop_at=$(stopping_time)
trap stop_ray EXIT
start_ray
limit=()
if [[ $stop_at ]]; then
  seconds=$((stop_at - $(date +%s)))
  limit=(--stop-after "$((seconds > 0 ? seconds : 1))s")
fi
run_sweep "$@" --address "$address" "${limit[@]}"
ended_at=$(date +%s)
trap - EXIT
stop_ray
if [[ $status == 0 && $stop_at ]] && ((ended_at >= stop_at)); then requeue; fi
if [[ $status != 0 && $(scontrol show job "$JOB") =~ PreemptTime=[0-9] ]]; then
  say "The job was pre-empted. Requeueing it."
  scontrol requeue "$JOB" || say "Slurm did not requeue the job. Submit again to continue."
fi
exit "$status"
