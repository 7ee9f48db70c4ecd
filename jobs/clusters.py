"""Starts or joins a Dask cluster when it is first needed, and closes only what it opened."""

import logging
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from ..core.errors import ClusterError
from .cluster_settings import LOOPBACK, ClusterSettings
from .engine.cache import trim
from .engine.driver import Driver
from .engine.files import Access, Reading
from .engine.shipping import by_value
from .engine.storage import needs_credentials
from .engine.tasks import call_afterwards, prepare_process
from .engine.writers import probe
from .job_file.user_code import import_object
from .progress import say
from .worker_setup import forward_credentials, prepare_workers

T = TypeVar("T")
_BATCH_WORKERS = 50
_gateways: list[Any] = []
"""Kept until Python exits. A closed Gateway client that is freed earlier closes again, and prints a traceback."""


class Cluster(ExitStack):
    def __init__(self, settings: ClusterSettings, folder: Path, client: Client | None = None) -> None:
        super().__init__()
        self._settings, self._folder, self._client = settings, folder, client
        self.start_seconds = 0.0
        self._is_ours = self._has_credentials = False

    def driver_for(self, urls: Iterable[str]) -> Driver:
        """The driver, with workers that can reach these files and folders."""
        driver, wanted = self.driver, self._settings.forward_credentials
        if self._has_credentials or driver.shares_disk or not any(map(needs_credentials, urls)):
            return driver
        self._has_credentials = True
        is_encrypted = str(driver.client.scheduler.address).startswith(("tls://", "gateway://", "wss://"))  # type: ignore[union-attr]
        if wanted or (wanted is None and self._is_ours and is_encrypted):
            forward_credentials(driver.client, self)
        elif wanted is None and self._is_ours:
            say("This cluster is not encrypted, so its workers get no grid credentials from here: docs/clusters.md.")
        return driver

    def require_writable(self, folders: Mapping[str, str], timeout: float) -> None:
        """Have a worker try each of these folders, which are named by their keys in the job file."""
        for key, url in folders.items():
            self.driver_for([url]).call(probe, url, timeout, key)

    def use_cache(self, reading: Reading) -> None:
        """Try the job's cache now, and cut it back to its limit when the job has succeeded."""

        def finish(failure: Any, *details: Any) -> None:
            if failure is None:
                self.driver.call(trim, reading)

        if isinstance(reading, Access) and reading.cache:
            self.require_writable({"cache": reading.cache.url}, reading.timeout_seconds)
            self.push(finish)

    def map(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> Iterator[tuple[int, T]]:
        """Each call's number and result, in any order. For short tasks, which are not worth a wait in a batch queue."""
        is_local = self._client is None and self._settings.kind == "local"
        client = self.driver.client if "driver" in vars(self) else self._client
        if len(calls) > 1 and (is_local or (client and client.nthreads())):
            with suppress(pickle.PicklingError, TypeError):
                sealed = [(by_value((function, arguments)),) for arguments in calls]
                return self.driver.map(call_afterwards, sealed)
        return ((number, function(*arguments)) for number, arguments in enumerate(calls))

    def in_order(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        results = dict(self.map(function, calls))
        return [results[number] for number in range(len(calls))]

    @cached_property
    def driver(self) -> Driver:
        started, settings = time.perf_counter(), self._settings
        if self._client is None and settings.kind == "local":
            driver = Driver(self.enter_context(local_client(settings.workers, **settings.options)), shares_disk=True)
        else:
            adaptive = self._client is None and settings.kind != "scheduler"
            expected = (settings.workers or _BATCH_WORKERS) if adaptive else 1
            driver = Driver(self._client or self._connect(), expected)
            prepare_workers(driver, settings.wait_seconds, self)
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
            self._is_ours = True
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
            cluster = gateway.connect(settings.name) if settings.name else gateway.new_cluster(**settings.options)
            _gateways.extend([gateway, cluster.gateway])
            return cluster
        jobqueue = _require("dask_jobqueue", "dask-jobqueue")
        from .batch import batch_options, key_folder

        keys = self.enter_context(TemporaryDirectory(prefix=".demitasse-keys-", dir=key_folder(settings)))
        kind = jobqueue.SLURMCluster if settings.kind == "slurm" else jobqueue.HTCondorCluster
        return kind(**batch_options(settings, Path(keys).absolute()))


@contextmanager
def local_client(workers: int | None = None, **options: Any) -> Iterator[Client]:
    """Worker processes on this machine, with every port on loopback."""
    defaults = {
        "n_workers": CPU_COUNT if workers is None else workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": LOOPBACK,
        "worker_dashboard_address": LOOPBACK,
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


def _require(module: str, packages: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ClusterError(f"This kind of cluster needs another package: pip install {packages}") from error
