"""Starts or joins a Dask cluster when it is first needed, and closes only what it opened."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security

from ..core.errors import ClusterError
from .cluster_settings import ClusterSettings
from .engine.driver import Driver
from .engine.tasks import prepare_process
from .job_file.user_code import import_object
from .keys import library_versions, worker_code
from .progress import say

_BATCH_WORKERS = 50
_LOOPBACK = "127.0.0.1:0"


class Cluster(ExitStack):
    def __init__(self, settings: ClusterSettings, folder: Path, client: Client | None = None) -> None:
        super().__init__()
        self._settings, self._folder, self._client = settings, folder, client
        self.start_seconds = 0.0

    @cached_property
    def driver(self) -> Driver:
        started, settings = time.perf_counter(), self._settings
        if self._client is None and settings.kind == "local":
            driver = Driver(self.enter_context(local_client(settings.workers, **settings.options)), shares_disk=True)
        else:
            adaptive = self._client is None and settings.kind != "scheduler"
            expected = (settings.workers or _BATCH_WORKERS) if adaptive else 1
            driver = Driver(self._client or self._connect(), expected)
            _check_worker(driver, settings.wait_seconds)
        self.start_seconds = time.perf_counter() - started
        return driver

    def _connect(self) -> Client:
        settings = self._settings
        try:
            if settings.kind == "scheduler":
                return self._join(settings.address, **settings.options)
            cluster = self._cluster()
        except (OSError, TypeError, ValueError) as error:
            raise ClusterError(f"cluster: cannot start or reach the {settings.kind} cluster: {error}") from error
        if isinstance(cluster, Client):
            return cluster  # The site's own, as on coffea-casa. It may serve others, so it stays open.
        if settings.name is None:
            self.callback(cluster.close)
            cluster.adapt(minimum=settings.minimum_workers, maximum=settings.workers or _BATCH_WORKERS)
        return self._join(cluster)

    def _join(self, target: Any, **options: Any) -> Client:
        client = Client(target, set_as_default=False, **options)
        self.callback(client.close)
        return client

    def _cluster(self) -> Any:
        settings = self._settings
        if settings.factory:
            self.enter_context(_main_not_rerun())
            return import_object(settings.factory, self._folder, "cluster.factory", travels=False)(**settings.options)
        if settings.kind == "gateway":
            gateway = _require("dask_gateway", "dask-gateway").Gateway(settings.address)
            self.callback(gateway.close)
            return gateway.connect(settings.name) if settings.name else gateway.new_cluster(**settings.options)
        jobqueue = _require("dask_jobqueue", "dask-jobqueue cryptography")
        return getattr(jobqueue, {"slurm": "SLURMCluster", "htcondor": "HTCondorCluster"}[settings.kind])(
            **batch_options(settings)
        )


def batch_options(settings: ClusterSettings) -> dict[str, Any]:
    """One thread a worker, TLS with keys made for this run, and no status page beyond loopback."""
    given = settings.options
    defaults: dict[str, Any] = {"cores": 1, "processes": given.get("cores", 1), "memory": "2GB"}
    if settings.kind == "htcondor":
        defaults["disk"] = "1GB"
    return {
        **defaults,
        "security": Security.temporary(),
        "shared_temp_directory": str(Path.cwd()),  # dask-jobqueue hands the keys to workers as files.
        **given,
        "scheduler_options": {"dashboard_address": _LOOPBACK, **given.get("scheduler_options", {})},
        "worker_extra_args": ["--dashboard-address", _LOOPBACK, *given.get("worker_extra_args", [])],
    }


@contextmanager
def local_client(workers: int | None = None, **options: Any) -> Iterator[Client]:
    """Worker processes on this machine, with every port on loopback."""
    defaults = {
        "n_workers": CPU_COUNT if workers is None else workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": _LOOPBACK,
        "worker_dashboard_address": _LOOPBACK,
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    config = {
        "distributed.scheduler.work-stealing-interval": "100ms",
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(config))
        stack.enter_context(_main_not_rerun())
        environment = dict(os.environ)
        with _deaf_to_interrupts():
            cluster = stack.enter_context(LocalCluster(**defaults | options))
        # Dask sets its workers' one-thread limits in our own environment, where they would throttle training.
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        client.run(prepare_process)
        yield client


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal. Those started here inherit a mask, and leave it to the driver."""
    resource_tracker.ensure_running()  # Starting it lifts the mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """A spawned process runs the calling script again, which breaks one without a `__main__` guard."""
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


def _check_worker(driver: Driver, wait_seconds: float) -> None:
    def environment() -> dict[str, str]:  # Nested, so that it reaches a worker that lacks demitasse.
        import sys
        from importlib import import_module

        found = {"Python": "{}.{}".format(*sys.version_info)}
        try:
            keys = import_module("demitasse.jobs.keys")
            import_module("demitasse.jobs.engine.tasks").prepare_process()
        except ImportError as error:
            return found | {"demitasse": f"no working install ({error})"}
        return {**found, **keys.library_versions(), "demitasse": keys.worker_code()}

    if not driver.client.nthreads():
        say("Waiting for the first worker.")
    try:
        theirs = driver.call(environment, timeout=wait_seconds)
    except TimeoutError as error:
        raise ClusterError(
            f"No worker came within {wait_seconds:g} s. Check the batch system's logs, or raise cluster.wait_seconds."
        ) from error
    ours = {"Python": "{}.{}".format(*sys.version_info), **library_versions(), "demitasse": worker_code()}
    differences = [f"{name}: {ours[name]} here, {theirs[name]} there" for name in theirs if theirs[name] != ours[name]]
    if differences:
        raise ClusterError(f"The workers' software differs ({'; '.join(differences)}). Give them this environment.")


def _require(module: str, packages: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ClusterError(f"This kind of cluster needs another package: pip install {packages}") from error
