# One `cluster` section for each kind of cluster. Copy one into your job file.

# Worker processes on this machine. This is the default, with one worker a core.
cluster: {kind: local, workers: 4}
---
# A scheduler that is already running. It is left running.
cluster: {kind: scheduler, address: "tls://localhost:8786"}
---
# Slurm, scaling between 0 and 200 one-core jobs. `options` go to dask-jobqueue's SLURMCluster.
cluster:
  kind: slurm
  workers: 200
  options:
    queue: short
    walltime: "02:00:00"  # quoted, as text
    memory: 2GB
    job_script_prologue: [source /shared/analysis/.venv/bin/activate]
---
# HTCondor. `options` go to dask-jobqueue's HTCondorCluster.
cluster:
  kind: htcondor
  workers: 200
  options:
    shared_temp_directory: /shared/analysis  # where the run's TLS keys are put for the workers
    job_extra_directives: {+JobFlavour: '"longlunch"'}
---
# Dask Gateway. Give `name` to join a running cluster, which is then left running.
cluster:
  kind: gateway
  address: https://gateway.example.org
  workers: 100
  options: {worker_cores: 1}
---
# FNAL LPC. A factory is anything that returns a Dask cluster or client.
cluster:
  kind: factory
  factory: lpcjobqueue:LPCCondorCluster
  workers: 300
  options: {ship_env: true}
---
# CERN lxplus, where the scheduler must use port 8786.
cluster:
  kind: factory
  factory: dask_lxplus:CernCluster
  options:
    cores: 1
    memory: 2GB
    disk: 1GB
    scheduler_options: {port: 8786}
---
# coffea-casa.
cluster: {kind: factory, factory: "coffea_casa:CoffeaCasaCluster", workers: 100}
