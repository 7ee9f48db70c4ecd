"""The one way to a folder or a server: its protocol, its credentials, and a bound on every request."""

import os
import ssl
from functools import cache
from pathlib import Path
from typing import Any

import fsspec

from ...core.errors import InputError
from . import credentials

_SAME_AS = {"xroot": "root", "xroots": "roots", "dav": "http", "davs": "https"}
_GRID = ("root", "roots", "xroot", "xroots", "davs")
_GRID_CERTIFICATES = "/etc/grid-security/certificates"


def is_remote(url: str) -> bool:
    return "://" in url


def needs_credentials(url: str) -> bool:
    return url.partition("://")[0] in _GRID


def server_of(url: str) -> str:
    return "/".join(url.split("/")[:3]) if is_remote(url) else ""


def access(url: str, timeout: float) -> tuple[str, dict[str, Any]]:
    """The URL as fsspec knows it, and its options, under which no request waits longer than `timeout` seconds."""
    if not is_remote(url):
        return url, {}
    given, _, rest = url.partition("://")
    protocol, options = _SAME_AS.get(given, given), dict[str, Any]()
    try:
        if protocol in ("root", "roots"):
            _prepare_xrootd(int(timeout))
            options = {"timeout": int(timeout), "use_listings_cache": False}
        elif protocol in ("http", "https"):
            options = _http_options(timeout, with_credentials=given == "davs")
        fsspec.get_filesystem_class(protocol.rpartition("::")[2])
    except ImportError as error:
        fix = "pip install fsspec-xrootd xrootd" if protocol.startswith("root") else error
        raise InputError(f"{url}: {given}:// needs another package here: {fix}") from error
    except ValueError as error:
        raise InputError(f"{url}: {given}:// cannot be read. Use root://, roots://, davs:// or https://.") from error
    return f"{protocol}://{rest}", options


def connect(url: str, timeout: float) -> tuple[Any, str]:
    """The fsspec filesystem, and the path within it."""
    known, options = access(url, timeout)
    filesystem, path = fsspec.url_to_fs(known, **options)
    return filesystem, path


def entries(folder: str, timeout: float) -> dict[str, bool]:
    """The names in a folder, each with whether it is a folder itself. A broken link is listed, to fail later."""
    if not is_remote(folder):
        return {path.name: path.is_dir() for path in Path(folder).iterdir()}
    filesystem, path = connect(folder, timeout)
    filesystem.invalidate_cache(path)
    listed = (each for each in filesystem.ls(path, detail=True) if each["name"].rstrip("/") != path.rstrip("/"))
    return {each["name"].rstrip("/").rpartition("/")[2]: each["type"] == "directory" for each in listed}


def is_silence(error: BaseException | None) -> bool:
    """Whether the server gave no answer at all, as opposed to a refusal or an error about one file."""
    while error is not None:
        text = str(error).lower()
        if isinstance(error, TimeoutError) or any(
            words in text for words in ("operation expired", "connection error", "socket timeout", "cannot connect")
        ):
            return True
        error = error.__cause__
    return False


def _http_options(timeout: float, *, with_credentials: bool) -> dict[str, Any]:
    import aiohttp

    options: dict[str, Any] = {"timeout": aiohttp.ClientTimeout(total=None, connect=timeout, sock_read=timeout)}
    if with_credentials:
        options["ssl"] = _grid_context(credentials.proxy_file())
        if token := credentials.token():
            options["headers"] = {"Authorization": f"Bearer {token}"}
    return options


@cache
def _grid_context(proxy: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(capath=os.environ.get("X509_CERT_DIR", _GRID_CERTIFICATES))
    if proxy:
        context.load_cert_chain(proxy)
    return context


@cache
def _prepare_xrootd(timeout: int) -> None:
    """XRootD times a request only once it is connected, and left alone it tries to connect for ten minutes."""
    from fsspec_xrootd import XRootDFileSystem
    from XRootD import client

    limits = {"ConnectionWindow": timeout, "ConnectionRetry": 1, "StreamErrorWindow": 0, "TimeoutResolution": 1}
    for name, value in limits.items():
        client.EnvPutInt(name, value)  # The user's own XRD_ variables come first.

    class WithTLS(XRootDFileSystem):  # type: ignore[misc]
        protocol = "roots"

        def __init__(self, hostid: str, **options: Any) -> None:
            super().__init__(hostid, **options)
            self._myclient = client.FileSystem(f"roots://{hostid}")

    fsspec.register_implementation("roots", WithTLS, clobber=True)
