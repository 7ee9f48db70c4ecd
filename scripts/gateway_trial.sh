#!/usr/bin/env bash
# Starts a Dask Gateway on loopback, runs a job through it, and compares the histograms with a local run's.
# Needs dask-gateway and dask-gateway-server.
set -euo pipefail
bin=$(realpath "${1:-.venv/bin}")
work=$(mktemp -d)
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -rf "$work"' EXIT
cd "$work"
port=$("$bin/python" -c "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")
cat > gateway.py <<CONF
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.DaskGateway.address = "127.0.0.1:0"
c.Proxy.address = "127.0.0.1:$port"
c.LocalBackend.clusters_directory = "$work/clusters"
c.ClusterConfig.scheduler_cmd = ["$bin/python", "-m", "distributed.cli.dask_scheduler"]
c.ClusterConfig.worker_cmd = ["$bin/python", "-m", "distributed.cli.dask_worker"]
CONF
"$bin/python" -m dask_gateway_server --config gateway.py 2> gateway.log &
timeout 60 sh -c 'until grep -q "server started" gateway.log; do sleep 1; done' || { cat gateway.log; exit 1; }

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
cat local.yaml - > gateway.yaml <<JOB
cluster: {kind: gateway, address: "http://127.0.0.1:$port", workers: 2, wait_seconds: 120}
JOB
"$bin/demitasse" run gateway.yaml --out gateway --until fill || { tail -n 30 gateway.log; exit 1; }
"$bin/demitasse" run local.yaml --out local --until fill
"$bin/python" -c "
import numpy as np
from demitasse.jobs import Result
gateway, local = (Result.load(name).histograms['multijet'] for name in ('gateway', 'local'))
for name in local:
    np.testing.assert_allclose(gateway[name].values(), local[name].values(), rtol=1e-9)
print(f'All {len(local)} histograms from the Gateway equal those of the local run.')"
