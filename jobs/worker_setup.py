"""What is sent to the workers of a cluster before any work: a check, and where needed our source and credentials.

The functions and classes that travel are nested, so that they are pickled whole and need no demitasse to arrive.
"""

import io
import sys
import uuid
import zipfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from distributed import Client, WorkerPlugin

from ..core.errors import ClusterError
from .engine import credentials
from .engine.driver import Driver
from .keys import all_code, library_versions
from .progress import say

_ROOMS = ("analyses", "core", "fits", "jobs", "models", "processors", "simulation", "training")
_NO_INSTALL = "no working install"


def prepare_workers(driver: Driver, wait_seconds: float, stack: ExitStack) -> None:
    """Wait for one worker and check its software. If it lacks demitasse, all workers get it, also the later ones."""
    if not driver.client.nthreads():
        say("Waiting for the first worker.")
    theirs = _software(driver, wait_seconds)
    if theirs["demitasse"].startswith(_NO_INSTALL):
        say("The workers have no demitasse, so they get its source.")
        _register(driver.client, _source_plugin(_zipped_source()), "source", stack)
        theirs = _software(driver, wait_seconds)
    ours = {"Python": "{}.{}".format(*sys.version_info), **library_versions(), "demitasse": all_code()}
    differences = [f"{name}: {ours[name]} here, {theirs[name]} there" for name in theirs if theirs[name] != ours[name]]
    if differences:
        raise ClusterError(f"The workers' software differs ({'; '.join(differences)}). Give them this environment.")


def forward_credentials(client: Client, stack: ExitStack) -> None:
    """They live in the scheduler's memory and in the workers' private files, until `stack` closes."""
    contents = credentials.held()

    class Credentials(WorkerPlugin):
        files: list[Path] = []

        def setup(self, worker: Any) -> None:
            from importlib import import_module

            self.files = import_module("demitasse.jobs.engine.credentials").install(contents)

        def teardown(self, worker: Any) -> None:
            for path in self.files:
                path.unlink(missing_ok=True)

    if contents:
        _register(client, Credentials(), "credentials", stack)


def _register(client: Client, plugin: WorkerPlugin, kind: str, stack: ExitStack) -> None:
    name = f"demitasse-{kind}-{uuid.uuid4().hex}"
    client.register_plugin(plugin, name)
    stack.callback(client.unregister_worker_plugin, name)


def _software(driver: Driver, wait_seconds: float) -> dict[str, str]:
    no_install = _NO_INSTALL

    def environment() -> dict[str, str]:
        import sys
        from importlib import import_module

        found = {"Python": "{}.{}".format(*sys.version_info)}
        try:
            keys = import_module("demitasse.jobs.keys")
            import_module("demitasse.jobs.engine.tasks").prepare_process()
        except ImportError as error:
            return found | {"demitasse": f"{no_install} ({error})"}
        return {**found, **keys.library_versions(), "demitasse": keys.all_code()}

    try:
        return driver.call(environment, timeout=wait_seconds)
    except TimeoutError as error:
        raise ClusterError(
            f"No worker came within {wait_seconds:g} s. Check the batch system's logs, or raise cluster.wait_seconds."
        ) from error


def _zipped_source() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("demitasse/__init__.py", "")
        for room in _ROOMS:
            root = Path(import_module(f"demitasse.{room}").__path__[0])
            for path in root.rglob("*"):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path, f"demitasse/{room}/{path.relative_to(root)}")
    return content.getvalue()


def _source_plugin(zipped: bytes) -> WorkerPlugin:
    class Source(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            import importlib
            import io
            import sys
            import tempfile
            import zipfile

            if "demitasse.jobs.engine.tasks" in sys.modules:
                return
            folder = tempfile.mkdtemp(prefix="demitasse-", dir=worker.local_directory)
            zipfile.ZipFile(io.BytesIO(zipped)).extractall(folder)
            for name in [name for name in sys.modules if name.partition(".")[0] == "demitasse"]:
                del sys.modules[name]
            sys.path.insert(0, folder)
            importlib.invalidate_caches()

    return Source()
