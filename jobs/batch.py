"""What dask-jobqueue is told, for Slurm and HTCondor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask
import dask_jobqueue  # noqa: F401  It loads the site's jobqueue.yaml.
from distributed import Security

from .cluster_settings import LOOPBACK, ClusterSettings

_KEY_FILES = {"ca_file": "dask-ca.pem", "cert": "dask-cert.pem", "key": "dask-key.pem"}


class _KeysInSandbox(Security):
    """Workers find their keys in their own working folder, where HTCondor has put them."""

    def get_tls_config_for_role(self, role: str) -> dict[str, Any]:
        config: dict[str, Any] = Security.get_tls_config_for_role(self, role)
        return config | _KEY_FILES if role == "worker" else config


def key_folder(settings: ClusterSettings) -> Path:
    """Where the run's TLS keys wait for the workers. On Slurm they must see it."""
    return Path(_setting(settings, "shared_temp_directory") or Path.cwd()).expanduser()


def batch_options(settings: ClusterSettings, keys: Path) -> dict[str, Any]:
    """The job's options, then the site's, then ours: one thread per worker, TLS, and status pages on loopback.

    `keys` is a private folder that lasts as long as the cluster.
    """
    cores = _setting(settings, "cores") or 1
    worker_arguments = list(_setting(settings, "worker_extra_args") or [])
    if not any("dashboard" in argument for argument in worker_arguments):
        worker_arguments += ["--dashboard-address", LOOPBACK]
    of_site = dask.config.get(f"jobqueue.{_section(settings)}.scheduler-options", None) or {}
    options = {
        **settings.options,
        "cores": cores,
        "processes": _setting(settings, "processes") or cores,
        "memory": _setting(settings, "memory") or f"{2 * cores}GB",
        "worker_extra_args": worker_arguments,
        "scheduler_options": {
            "dashboard_address": LOOPBACK,
            **of_site,
            **settings.options.get("scheduler_options", {}),
        },
        "shared_temp_directory": str(keys),
    }
    if settings.kind != "htcondor":
        return {"security": Security.temporary(), **options}
    options["disk"] = _setting(settings, "disk") or "1GB"
    if "security" in options:
        return options
    security = _KeysInSandbox.temporary()  # type: ignore[no-untyped-call]
    directives = _with_keys(_setting(settings, "job_extra_directives") or {}, security, keys)
    return options | {"security": security, "job_extra_directives": directives}


def _section(settings: ClusterSettings) -> str:
    return str(settings.options.get("config_name") or settings.kind)


def _setting(settings: ClusterSettings, name: str) -> Any:
    return settings.options.get(name, dask.config.get(f"jobqueue.{_section(settings)}.{name}", None))


def _with_keys(directives: Mapping[str, Any], security: Security, folder: Path) -> dict[str, Any]:
    """Writes the workers' keys, and has HTCondor send them, encrypted, with each job."""
    contents = Security.get_tls_config_for_role(security, "worker")
    for part, name in _KEY_FILES.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_text(contents[part])
    paths = [str(folder / name) for name in _KEY_FILES.values()]
    merged = {"should_transfer_files": "YES", "transfer_executable": "False", "transfer_output_files": '""'}
    merged |= {key.lower() if key.lower() in merged else key: value for key, value in directives.items()}
    for key in ("transfer_input_files", "encrypt_input_files"):
        theirs = [merged.pop(given) for given in list(merged) if given.lower() == key]
        merged[key] = ", ".join([*theirs, *paths])
    return merged
