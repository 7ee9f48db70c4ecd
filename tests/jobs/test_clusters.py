import ipaddress
import shutil
import subprocess
import sys

import psutil
import pytest
from numpy.testing import assert_array_equal

from demitasse.core.errors import ClusterError
from demitasse.jobs import run
from demitasse.jobs.cluster_settings import ClusterSettings
from demitasse.jobs.clusters import batch_options, local_client

FACTORY = """
from distributed import LocalCluster

def cluster(port):
    return LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=port)
"""


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [
        each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"
    ]
    assert len(listening) >= 3
    assert all(ipaddress.ip_address(address).is_loopback for address in listening)


def test_a_script_without_a_main_guard_scales_a_factorys_cluster_from_zero(toy):
    name = toy.write("a.root")
    (toy.folder / "site_cluster.py").write_text(FACTORY)
    cluster = {"kind": "factory", "factory": "site_cluster:cluster", "options": {"port": "127.0.0.1:0"}, "workers": 1}
    toy.job([name], cluster=cluster)
    script = "from demitasse.jobs import run\nprint(run('job.yaml', out='out', until='fill').summary['complete'])"
    (toy.folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=toy.folder, capture_output=True, text=True, timeout=100)
    assert done.stdout == "True\n", done.stderr
    assert_array_equal(toy.h_t(toy.run([name])), toy.truth(name))


def test_a_late_worker_that_cannot_see_the_drivers_files(toy, tmp_path_factory):
    """The job's folder, with its code, luminosity mask and output, is hidden from the worker by a mount."""
    hide = ["unshare", "--mount", "--map-root-user", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', toy.folder]
    if (
        not shutil.which("unshare")
        or subprocess.run([*hide, "test", "!", "-e", toy.folder / "toy_analysis.py"]).returncode
    ):
        pytest.skip("this system does not allow mount namespaces")
    store = tmp_path_factory.mktemp("store")
    name = toy.write(str(store / "a.root"))
    (toy.folder / "golden.json").write_text('{"1": [[1, 10]]}')
    job = toy.job([name], certified_luminosity="golden.json", skim={})
    with local_client(0) as client:
        options = ["--nthreads", "1", "--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        command = [*hide, sys.executable, "-m", "dask", "worker", client.scheduler.address, *options]
        with subprocess.Popen(command, cwd=store, stderr=subprocess.DEVNULL) as worker:
            try:
                result = run(job, out=toy.out, scheduler=client.scheduler.address, until="fill")
                assert client.submit((toy.folder / "golden.json").exists).result() is False
            finally:
                worker.kill()
    assert_array_equal(toy.h_t(result), toy.truth(name, weight=lambda event: event["luminosityBlock"] <= 10))


def test_a_worker_with_other_software_is_refused(toy):
    def claim(numpy):
        from demitasse.jobs.keys import library_versions

        previous, library_versions()["numpy"] = library_versions()["numpy"], numpy
        return previous

    toy.client.wait_for_workers(2)
    real, *_ = toy.client.run(claim, "1.0").values()
    try:
        with pytest.raises(ClusterError, match=r"numpy: \S+ here, 1\.0 there"):
            toy.run([toy.write("a.root")])
    finally:
        toy.client.run(claim, real)


def test_batch_workers_are_started_with_tls(tmp_path):
    from dask_jobqueue.htcondor import HTCondorJob

    options = batch_options(ClusterSettings(kind="htcondor", options={"shared_temp_directory": str(tmp_path)}))
    assert options["security"].require_encryption
    keys = ("cores", "processes", "memory", "disk", "worker_extra_args")
    script = HTCondorJob("tls://127.0.0.1:1", **{key: options[key] for key in keys}).job_script()
    assert "--nthreads 1" in script
    assert "--dashboard-address 127.0.0.1:0" in script
