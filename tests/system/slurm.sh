#!/usr/bin/env bash
# Runs a study on a one-node Slurm of its own, and expects the results of a local sweep. In its own
# namespaces the cluster has only loopback, meets no system daemon, and ends with this script.
source "$(dirname "$0")/common.sh"
need munged mungekey slurmctld slurmd sbatch sinfo unshare ip

if (($$ != 1)); then
  isolated=(unshare --net --uts --pid --mount-proc --kill-child)
  ((EUID == 0)) || isolated+=(--map-current-user --keep-caps)
  "${isolated[@]}" true || skip "this user may not create namespaces"
  exec "${isolated[@]}" "$0" "$@"
fi
hostname localhost
ip link set lo up
# Slurm resolves names only if the host has an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

enter_scratch_folder
unset "${!SLURM_@}" "${!SBATCH_@}"
export SLURM_CONF=$scratch/slurm.conf
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=localhost Default=YES
END

wait_for() {
  for _ in {1..300}; do
    if "$@" 2>/dev/null; then return; fi
    sleep 0.1
  done
  fail "Slurm did not start: $(tail -n 20 ./*.log)"
}
is_idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }

mkdir state spool
mungekey --create --keyfile=munge.key
munged --foreground --force --key-file="$scratch/munge.key" --socket="$scratch/munge.socket" \
  --pid-file="$scratch/munge.pid" --seed-file="$scratch/munge.seed" 2>munge.log &
wait_for test -S munge.socket
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
wait_for is_idle

cat >study.yaml <<END
models: [{path: $examples/spirals/model.onnx, dims: {batch: 64}}]
vary: {tiles: [4, 8, 16], tile.sram_bytes: [1 KiB, 1 MiB], sync.cycles: [100, 99999]}
screen: {margin: 0.1}
END
cluster="it's \$(a cluster)"
"$quiltsim" sweep study.yaml -o "$cluster" --slurm --sbatch=--partition=absent 2>refusal &&
  fail "an absent partition took the job"
grep -qi 'invalid partition' refusal || fail "no cause in: $(cat refusal)"

"$quiltsim" sweep study.yaml -o here >/dev/null
"$quiltsim" sweep study.yaml -o "$cluster" --slurm --jobs 3 --sbatch=--time=5
for file in results.csv pareto.csv report.html; do
  cmp "here/$file" "$cluster/$file" || fail "$file differs: $(tail "$cluster"/slurm/*.log ./*.log)"
done
logs=("$cluster"/slurm/*.log)
((${#logs[@]} == 6)) || fail "expected two arrays of three tasks, but found ${logs[*]}"
"$quiltsim" sweep study.yaml -o "$cluster" --slurm | grep -q 'New runs: 0' || fail "points ran again"

# Each round of a search is an array, and so is the sensitivity.
sed -i '/^screen/d' study.yaml
printf 'objective: energy_delay\nsearch: {budget: 6, batch: 3}\nsensitivity: {keys: [tiles]}\n' >>study.yaml
"$quiltsim" sweep study.yaml -o alone >/dev/null
"$quiltsim" sweep study.yaml -o searched --slurm --jobs 2
for file in designs.csv sensitivity.csv report.html; do
  cmp "alone/$file" "searched/$file" || fail "$file differs: $(tail searched/slurm/*.log)"
done
