#!/usr/bin/env bash
# Starts a one-node Slurm, runs a job on it through dask-jobqueue, and compares the histograms with a local run's.
# Needs root, Debian's slurmctld, slurmd, slurm-client and munge, and the `batch` extra.
# Slurm cannot be bound to one address, so everything runs in a network namespace that has only loopback.
set -euo pipefail
if [ -z "${SLURM_TRIAL_INSIDE:-}" ]; then
  SLURM_TRIAL_INSIDE=1 exec unshare --net --uts --pid --fork --mount-proc --kill-child bash "$0" "$@"
fi
bin=$(realpath "${1:-.venv/bin}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"
ip link set lo up
# The resolver ignores IPv4 where 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
hostname localhost

mkdir state spool
export SLURM_CONF=$work/slurm.conf
cat > slurm.conf <<CONF
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=trial Nodes=localhost Default=YES State=UP
CONF
echo CgroupPlugin=cgroup/v1 > cgroup.conf
mungekey --create --keyfile munge.key
munged --force --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
  --log-file "$work/munge.log" --seed-file "$work/munge.seed"
slurmctld -D 2> slurmctld.log &
slurmd -D 2> slurmd.log &
timeout 60 sh -c 'until sinfo --noheader --format %T 2>/dev/null | grep -qx idle; do sleep 1; done' ||
  { tail slurmctld.log slurmd.log; exit 1; }

"$bin/python" -c "
from pathlib import Path
from demitasse.simulation import hh4b
for seed in range(4):
    hh4b.write_multijet(Path(f'multijet_{seed}.root'), 20_000, seed=seed)"
cat > local.yaml <<JOB
analysis: hh4b
datasets:
  multijet: {kind: data, files: [multijet_*.root]}
btag: {branch: btagDeepFlavB, threshold: 0.3}
models: builtin
skim: {}
JOB
cat local.yaml - > slurm.yaml <<JOB
cluster:
  kind: slurm
  workers: 2
  wait_seconds: 180
  options: {queue: trial, walltime: "00:10:00", interface: lo}
JOB
"$bin/demitasse" run slurm.yaml --out slurm --until fill || { tail slurm*.log slurm-*.out; exit 1; }
"$bin/demitasse" run local.yaml --out local --until fill
grep -h -m1 "Registered to" slurm-*.out | grep tls://
"$bin/python" -c "
import numpy as np
from demitasse.jobs import Result
slurm, local = (Result.load(name).histograms['multijet'] for name in ('slurm', 'local'))
for name in local:
    np.testing.assert_allclose(slurm[name].values(), local[name].values(), rtol=1e-9)
print(f'All {len(local)} histograms from Slurm equal those of the local run.')"
