# shellcheck shell=bash
# Sourced by launchers and slurm: a built program, a scratch folder and a small run in it.

# shellcheck source=scripts/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../environment.sh"
forget_slurm
type -P pgrep >/dev/null || fail "pgrep is not on PATH; install procps"

program=${SWAV_TRAIN:-$root/build/cpu/swav-train}
[[ ${SWAV_TRAIN:-} ]] || build_preset cpu cpu swav-train
scratch=$(mktemp -d)
small_run=("$root/tests/fixtures/tiny.yaml" "data.path=$root/tests/fixtures/parity/images"
  train.length=200steps checkpoint.every=5steps)

check_failed() {
  echo "FAIL $*" >&2
  tail -n 20 "$scratch"/*.log >&2
  exit 1
}

# await WHAT COMMAND...: polls until the command succeeds.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || check_failed "gave up waiting for $what"
    sleep 0.05
  done
}

losses() { grep -so '"loss": *[^,}]*' "$scratch/$1/metrics.jsonl"; }
is_under_way() { (($(losses "$1" | wc -l) >= 10)); }

# ranks_of RUN: the processes that train into that folder, without their launchers.
ranks_of() {
  local pid
  for pid in $(pgrep --full "output=$scratch/$1"); do
    if [[ /proc/$pid/exe -ef $program ]] && ! pgrep --parent "$pid" >/dev/null; then echo "$pid"; fi
  done
}

expect_unbroken_losses() {
  [[ -d $scratch/unbroken ]] ||
    "$program" "${small_run[@]}" "output=$scratch/unbroken" --nproc 2 2>"$scratch/unbroken.log" ||
    check_failed "the unbroken run failed"
  is_under_way "$1" && [[ $(losses "$1") == "$(losses unbroken)" ]] && return
  check_failed "the losses of the $1 run are not those of an unbroken one"
}
