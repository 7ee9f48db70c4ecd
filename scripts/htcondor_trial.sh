#!/usr/bin/env bash
# Runs a job on a one-machine HTCondor pool, and compares its histograms with a local run's.
# The job reads from a real XRootD server behind a silent first replica. Its workers have no demitasse, and see
# neither the job's folder nor the TLS keys there. Everything runs in a network namespace that has only loopback.
# Needs root, HTCondor's daemons and tools on the PATH, Debian's xrootd-server, and the `batch` and `xrootd` extras.
# The job runs as `nobody`, who must be able to run the Python in BIN. usage: htcondor_trial.sh [BIN]
set -euo pipefail
if [ -z "${HTCONDOR_TRIAL_INSIDE:-}" ]; then
  HTCONDOR_TRIAL_INSIDE=1 exec unshare --net --uts --pid --fork --mount-proc --kill-child bash "$0" "$@"
fi
bin=$(realpath "${1:-.venv/bin}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -m 777 "$work"/{store,xrootd,job,pool,pool/{log,spool,execute,lock,run}}
chown nobody "$work/pool/execute" && chmod 755 "$work/pool/execute"
ip link set lo up
# The resolver ignores IPv4 where 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
hostname localhost
# HTCondor and XRootD refuse to work for root.
as_user() { setpriv --reuid nobody --regid nogroup --clear-groups env HOME="$work/pool" USER=nobody "$@"; }

daemons=$(dirname "$(command -v condor_master)")
export CONDOR_CONFIG=$work/pool/condor_config
cat > "$CONDOR_CONFIG" <<CONF
RELEASE_DIR = $(dirname "$daemons")
SBIN = $daemons
LOCAL_DIR = $work/pool
LOCK = $work/pool/lock
RUN = $work/pool/run
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
ENABLE_IPV6 = False
UID_DOMAIN = localhost
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
USE_SHARED_PORT = False
USE_PROCD = False
RUNBENCHMARKS = False
STARTD_DETECT_GPUS =
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_USE_FAMILY_SESSION = False
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 2
CONF
cat > "$work/worker_python" <<SH
#!/bin/sh
# -S leaves out the hook that finds an editable install.
[ -z "\$(ls -A "$work/job")" ] || { echo "The worker sees the job's folder." >&2; exit 1; }
PYTHONPATH=$("$bin/python" -c "import sysconfig; print(sysconfig.get_path('purelib'))") exec "$bin/python" -S "\$@"
SH
chmod 755 "$work/worker_python"
# The machine that runs the workers is a second master, to which the job's folder is empty.
as_user _CONDOR_DAEMON_LIST="MASTER COLLECTOR NEGOTIATOR SCHEDD" condor_master -f &
mkdir -m 777 "$work"/pool/{worker_log,worker_lock}
export -f as_user
work=$work unshare --mount bash -c 'mount -t tmpfs none "$work/job" && as_user _CONDOR_DAEMON_LIST="MASTER STARTD" \
  _CONDOR_LOG="$work/pool/worker_log" _CONDOR_LOCK="$work/pool/worker_lock" condor_master -f' &

printf 'all.export %s\nall.adminpath %s\nall.pidpath %s\n' "$work/store" "$work/xrootd" "$work/xrootd" > "$work/xrootd/config"
as_user xrootd -I v4 -p 1094 -c "$work/xrootd/config" 2> "$work/xrootd/log" &
"$bin/python" -c "import socket, time; server = socket.create_server(('127.0.0.1', 1095)); time.sleep(3600)" &

cd "$work/job"
"$bin/python" -c "
from pathlib import Path
from demitasse.simulation import hh4b
Path('$work/store/store').mkdir()
for seed in range(4):
    hh4b.write_multijet(Path(f'$work/store/store/multijet_{seed}.root'), 20_000, seed=seed)"
job() {
  cat <<JOB
analysis: hh4b
datasets:
  multijet: {kind: data, files: [$(printf '/store/multijet_%s.root, ' 0 1 2 3)]}
btag: {branch: btagDeepFlavB, threshold: 0.3}
models: builtin
skim: {}
reading: {redirectors: [$1], timeout_seconds: 3}
JOB
}
job "$work/store" > local.yaml
job "'root://127.0.0.1:1095/$work/store', 'root://127.0.0.1:1094/$work/store'" > htcondor.yaml
cat >> htcondor.yaml <<JOB
cluster:
  kind: htcondor
  workers: 2
  minimum_workers: 1
  wait_seconds: 180
  options: {interface: lo, python: $work/worker_python, disk: 100MB, log_directory: $work/pool/log}
JOB
trouble() { tail -n 20 "$work"/pool/log/{worker-*,SchedLog,ShadowLog} "$work"/pool/worker_log/Start*; exit 1; }
as_user timeout 90 sh -c 'until condor_status 2>/dev/null | grep -q Unclaimed; do sleep 1; done' || trouble
as_user "$bin/demitasse" check htcondor.yaml --cluster || trouble
as_user "$bin/demitasse" run htcondor.yaml --out htcondor --until fill || trouble
as_user "$bin/demitasse" run local.yaml --out local --until fill
grep -h "Registered to" "$work"/pool/log/worker-*.err | grep -m1 tls://
"$bin/python" -c "
import numpy as np
from demitasse.jobs import Result
htcondor, local = (Result.load(name).histograms['multijet'] for name in ('htcondor', 'local'))
for name in local:
    np.testing.assert_allclose(htcondor[name].values(), local[name].values(), rtol=1e-9)
print(f'All {len(local)} histograms from HTCondor equal those of the local run.')"
