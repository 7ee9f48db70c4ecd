import base64
import datetime
import json
import shutil
import socket
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import awkward as ak
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from numpy.testing import assert_array_equal

from demitasse.core.errors import InputError, JobError
from demitasse.jobs.engine import credentials
from demitasse.jobs.planning.listing import matches
from demitasse.jobs.worker_setup import forward_credentials

IMPATIENT = {"timeout_seconds": 1, "retries": 0}


@pytest.fixture
def silent():
    """A server on loopback that takes connections, counts them, and never answers."""
    connections = []

    def accept():
        with suppress(OSError):
            while True:
                connections.append(listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", connections
    for connection in connections:
        connection.close()


@pytest.mark.parametrize(("protocol", "suffix"), [("root", "root"), ("http", "root"), ("http", "parquet")])
def test_a_silent_first_replica_is_waited_for_once_by_each_worker(toy, silent, protocol, suffix):
    server, connections = silent
    names = [toy.write(f"{k}.root") for k in range(8)]
    for name in names if suffix == "parquet" else ():
        ak.to_parquet(ak.Array(toy.written[name]), (toy.folder / name).with_suffix(".parquet"))
    files = [f"{protocol}://{server}//{k}.{suffix} | {k}.{suffix}" for k in range(8)]
    assert_array_equal(toy.h_t(toy.run(files, reading=IMPATIENT)), toy.truth(*names))
    assert 1 <= len(connections) <= 4


def test_files_that_only_a_silent_server_has_are_unreachable(toy, silent):
    server, connections = silent
    with pytest.raises(InputError, match="unreachable: its server does not answer"):
        toy.run([f"http://{server}/{k}.root" for k in range(12)], reading=IMPATIENT)
    assert len(connections) <= 4


def test_a_protocol_that_cannot_be_read_is_never_skipped_as_a_bad_file(toy):
    with pytest.raises(InputError, match="gsiftp:// cannot be read"):
        toy.run([toy.write("a.root"), "gsiftp://127.0.0.1/b.root"], reading={"skip_bad_files": True})


def test_other_names_of_a_protocol_are_read(toy, web, xrootd):
    store, url = xrootd
    first, second = toy.write("a.root"), toy.write("b.root")
    shutil.copy(toy.folder / first, store)
    files = [f"x{url}/{first}", f"{web.url.replace('http', 'dav')}/{second}"]
    assert_array_equal(toy.h_t(toy.run(files)), toy.truth(first, second))
    # This server has no TLS, so it must be refused as a server, and the file not blamed.
    with pytest.raises(InputError, match="is unreachable"):
        toy.run([f"{url.replace('root:', 'roots:')}/{first}"], reading=IMPATIENT)


@pytest.mark.parametrize("pattern", ["", "/", "/*/*.root", "/**/*.root", "/00*"])
def test_a_remote_listing_equals_the_local_one_and_sees_new_files(xrootd, pattern):
    store, url = xrootd

    def add(name):
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).touch()

    for name in ("a.root", "0000/b.root", "0000/failed/b.root", "0001/deep/c.parquet", "0000/.d.root", "log.txt"):
        add(name)
    before = matches(url + pattern, 5)
    add("0001/new.root")
    remote, local = matches(url + pattern, 5), matches(f"{store}{pattern}", 5)
    assert [name.removeprefix(url) for name in remote] == [name.removeprefix(str(store)) for name in local]
    assert set(remote) - set(before) == {f"{url}/0001/new.root"}
    assert f"{url}/0000/b.root" in remote
    assert not any("failed" in name or "/.d" in name for name in remote)


def test_names_from_das_are_found_through_redirectors(toy, web):
    names = [toy.write(f"store/data/{k}.root") for k in range(2)]
    (toy.folder / "das.txt").write_text("".join(f"/{name}\n" for name in names))
    redirectors = [f"{web.url}/nowhere", web.url]
    assert_array_equal(toy.h_t(toy.run(["das.txt"], reading={"redirectors": redirectors})), toy.truth(*names))
    mounted = toy.run(["/store/data/*.root"], reading={"redirectors": ["/nowhere", str(toy.folder)]}, out="mounted")
    assert_array_equal(toy.h_t(mounted), toy.truth(*names))
    if not Path("/store").exists():
        with pytest.raises(JobError, match="redirectors"):
            toy.run(["das.txt"])


def certificate(hours):
    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    start, end = now - datetime.timedelta(days=1), now + datetime.timedelta(hours=hours)
    built = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end).sign(key, None)
    return built.public_bytes(serialization.Encoding.PEM)


@pytest.fixture
def proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("X509_USER_PROXY", str(tmp_path / "proxy"))
    monkeypatch.delenv("BEARER_TOKEN", raising=False)
    if credentials.token():
        pytest.skip("this user has a bearer token")
    return tmp_path / "proxy"


def test_missing_and_expiring_credentials_are_announced(proxy, monkeypatch):
    assert "no grid proxy" in credentials.notice()
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 1800}).encode()).decode().rstrip("=")
    monkeypatch.setenv("BEARER_TOKEN", f"head.{claims}.signature")
    assert "bearer token expires in 0.5 h" in credentials.notice()
    monkeypatch.delenv("BEARER_TOKEN")
    for hours, expected in ((-1, "has expired"), (2, "expires in 2.0 h")):
        proxy.write_bytes(certificate(hours))
        assert expected in credentials.notice()
    proxy.write_bytes(certificate(100))
    assert credentials.notice() is None


def test_a_forwarded_proxy_is_private_and_goes_with_the_job(client, proxy):
    if any(client.run(credentials.held).values()):
        pytest.skip("the workers have credentials of their own")
    proxy.write_bytes(certificate(100))
    with ExitStack() as job:
        forward_credentials(client, job)
        copies = list(client.run(credentials.proxy_file).values())
        for copy in copies:
            assert copy != proxy
            assert copy.read_bytes() == proxy.read_bytes()
            assert copy.stat().st_mode & 0o777 == 0o600
    assert not any(copy.exists() for copy in copies)
