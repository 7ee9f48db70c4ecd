import ipaddress
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack

import dask
import psutil
import pytest
from dask_jobqueue.htcondor import HTCondorJob
from distributed import Client
from numpy.testing import assert_array_equal

from demitasse.core.errors import ClusterError, OutputError
from demitasse.jobs import check, run
from demitasse.jobs.batch import batch_options
from demitasse.jobs.cluster_settings import ClusterSettings
from demitasse.jobs.clusters import local_client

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


def test_a_scheduler_and_a_worker_without_demitasse(toy, tmp_path_factory):
    """Both start without the site hook that finds an editable install, as in an image that has only the libraries."""
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    bare = [sys.executable, "-S"]
    options = {"cwd": elsewhere, "env": os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}}
    if not subprocess.run([*bare, "-c", "import demitasse.jobs"], stderr=subprocess.DEVNULL, **options).returncode:
        pytest.skip("demitasse is not an editable install")
    common = ["--scheduler-file", "s.json", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    commands = ["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        for command in commands:
            process = subprocess.Popen([*bare, "-m", "dask", *command, *common], stderr=subprocess.DEVNULL, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(scheduler_file=str(elsewhere / "s.json"), set_as_default=False) as client:
            name = toy.write("a.root")
            result = run(toy.job([name], skim={}), out=toy.out, client=client, until="fill")
            assert client.run_on_scheduler(lambda: "demitasse.jobs" in __import__("sys").modules) is False
    assert_array_equal(toy.h_t(result), toy.truth(name))


def test_check_on_the_cluster_finds_a_folder_that_workers_cannot_write(toy):
    name = toy.write("a.root")
    assert check(toy.job([name], cache="columns"), on_cluster=True).datasets.keys() == {"events"}
    with pytest.raises(OutputError, match=r"skim\.url: a worker cannot write"):
        check(toy.job([name], skim={"url": str(toy.folder / name / "below")}), on_cluster=True)


def job_description(settings, keys):
    options = batch_options(settings, keys)
    scheduler_options = options.pop("scheduler_options")
    del options["shared_temp_directory"]
    return HTCondorJob("tls://127.0.0.1:1", **options).job_script(), scheduler_options


def test_htcondor_workers_get_their_tls_keys_without_a_shared_folder(tmp_path):
    directives = {"Transfer_Input_Files": "mine.txt", "+JobFlavour": '"espresso"'}
    script, _ = job_description(
        ClusterSettings(kind="htcondor", options={"job_extra_directives": directives}), tmp_path
    )
    for expected in ("--nthreads 1", "--dashboard-address 127.0.0.1:0", "--tls-key dask-key.pem", '+JobFlavour = "esp'):
        assert expected in script
    assert f"transfer_input_files = mine.txt, {tmp_path}/dask-ca.pem" in script
    assert (tmp_path / "dask-key.pem").stat().st_mode & 0o077 == 0
    assert "PRIVATE KEY" not in script


def test_a_sites_ports_arguments_and_memory_are_kept(tmp_path):
    site = {"memory": "5GiB", "worker-extra-args": ["--worker-port 10000:10070"], "scheduler-options": {"port": 8786}}
    with dask.config.set({f"jobqueue.htcondor.{key}": value for key, value in site.items()}):
        script, scheduler_options = job_description(ClusterSettings(kind="htcondor"), tmp_path)
    assert "--memory-limit 5.00GiB" in script
    assert "--worker-port 10000:10070" in script
    assert scheduler_options == {"port": 8786, "dashboard_address": "127.0.0.1:0"}
