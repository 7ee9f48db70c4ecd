# The sections for each kind of cluster. Copy one into your job file, and try it with `demitasse check --cluster`.

# Worker processes on this machine. This is the default, with one worker per core.
cluster: {kind: local, workers: 4}
---
# A scheduler that is already running. It is left running.
cluster: {kind: scheduler, address: "tcp://scheduler.example.org:8786"}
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
# HTCondor. `options` go to dask-jobqueue's HTCondorCluster. The workers must see your Python environment.
cluster:
  kind: htcondor
  workers: 200
  options:
    job_extra_directives: {+JobFlavour: '"longlunch"'}
---
# Dask Gateway. Give `name` to join a running cluster, which is then left running.
cluster:
  kind: gateway
  address: https://gateway.example.org
  workers: 100
  options: {worker_cores: 1}
---
# FNAL LPC, from inside lpcjobqueue's ./shell. HTCondor brings the proxy, which must be in your home folder.
cluster:
  kind: factory
  factory: lpcjobqueue:LPCCondorCluster
  workers: 300
  options:
    ship_env: true
    disk: 2GB  # The default of 200 MB does not hold the environment.
reading: {redirectors: ["root://cmsxrootd.fnal.gov", "root://cms-xrd-global.cern.ch"]}
---
# CERN lxplus. Workers run your own Python, from AFS or EOS, so they get no container.
cluster:
  kind: factory
  factory: dask_lxplus:CernCluster
  workers: 200
  options:
    cores: 1
    memory: 2GB
    disk: 2GB
    container_runtime: none
    nanny: false
    scheduler_options: {port: 8786}  # The one port that the batch nodes can reach.
    job_extra_directives:
      MY.JobFlavour: '"longlunch"'  # Without one, a worker is ended after 20 minutes.
      use_x509userproxy: "true"
reading: {redirectors: ["root://xrootd-cms.infn.it", "root://cms-xrd-global.cern.ch"]}
---
# coffea-casa. The site has started a cluster for you already, and its cache needs no proxy of yours.
cluster: {kind: scheduler, address: "tls://localhost:8786"}
reading: {redirectors: ["root://xcache"]}
