import os
import shutil
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import yaml

from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import run


class Toy:
    """A user's folder with the toy analysis, event files and a job file, and the truth about those events."""

    def __init__(self, folder, client):
        self.folder, self.out, self.client = folder, folder / "out", client
        self.written = {}
        shutil.copy(Path(__file__).with_name("toy_analysis.py"), folder)

    def events(self, count=300, *, seed=0, simulated=False):
        rng = np.random.default_rng(seed)
        jets = rng.poisson(2.5, count)
        ranges = {"pt": (20, 150), "eta": (-2.4, 2.4), "phi": (-3, 3), "mass": (2, 20)}
        branches = {
            f"Jet_{field}": ak.unflatten(rng.uniform(*edges, jets.sum()).astype(np.float32), jets)
            for field, edges in ranges.items()
        }
        branches |= {
            "run": np.full(count, 1, np.uint32),
            "luminosityBlock": rng.integers(1, 21, count).astype(np.uint32),
            "event": np.arange(count, dtype=np.uint64) + 10**6 * seed,
            "PV_npvs": rng.integers(1, 60, count).astype(np.uint8),
            **{name: rng.random(count) < 0.6 for name in ("HLT_A", "HLT_B", "Flag_good")},
        }
        if simulated:
            branches["genWeight"] = rng.choice([2.5, -2.5], count, p=[0.8, 0.2]).astype(np.float32)
            branches["Pileup_nTrueInt"] = rng.uniform(5, 60, count).astype(np.float32)
        return branches

    def write(self, name, branches=None, *, runs=None, **options):
        branches = self.events(**{"seed": len(self.written), **options}) if branches is None else branches
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_nanoaod(self.folder / name, branches, runs=runs)
        self.written[name] = branches
        return name

    def truth(self, *names, weight=lambda event: 1.0, jet_pt=40, vary=lambda pt, eta: pt):
        """The H_T histogram by a plain loop, with its overflow."""
        bins = np.zeros(41)
        for name in names:
            for event in ak.zip(self.written[name], depth_limit=1).tolist():
                jets = [pt for pt in map(vary, event["Jet_pt"], event["Jet_eta"]) if pt > jet_pt]
                if len(jets) >= 2:
                    bins[min(int(sum(jets) // 25), 40)] += weight(event) * event.get("genWeight", 1)
        assert bins.any()
        return bins

    def job(self, datasets, **settings):
        if isinstance(datasets, list):
            datasets = {"events": {"kind": "data", "files": datasets}}
        content = {"analysis": "toy_analysis:ANALYSIS", "datasets": datasets, **settings}
        (self.folder / "job.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return self.folder / "job.yaml"

    def run(self, datasets, *, out="out", until="fill", chunk_size=None, limit_files=None, **settings):
        options = {"until": until, "chunk_size": chunk_size, "limit_files": limit_files}
        return run(self.job(datasets, **settings), out=self.folder / out, client=self.client, **options)

    @staticmethod
    def h_t(result, dataset="events", name="h_t"):
        return result.histograms[dataset][name].values(flow=True)[1:]


@pytest.fixture
def toy(tmp_path, client):
    return Toy(tmp_path, client)


@pytest.fixture
def web(toy):
    """A web server on loopback that refuses the requests whose numbers are in `refused`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, body=True):
            server.requests += 1
            path = toy.folder / self.path.lstrip("/")
            if server.requests in server.refused or not path.is_file():
                return self.send_error(503 if path.is_file() else 404)
            content = path.read_bytes()
            first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}")[6:].split("-"))
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Length", str(len(content[first : last + 1])))
            self.end_headers()
            return self.wfile.write(content[first : last + 1] if body else b"")

        def do_HEAD(self):
            self.do_GET(body=False)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.refused, server.url = 0, (), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def xrootd():
    """A real XRootD server on loopback: its folder, and the URL of that folder."""
    if not shutil.which("xrootd"):
        pytest.skip("no xrootd server is installed (Debian: xrootd-server)")
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as listener:
        store, port = Path(home, "store"), listener.getsockname()[1]
        store.mkdir()
        for folder in (home, store):
            Path(folder).chmod(0o777)
        Path(home, "config").write_text(f"all.export {store}\nall.adminpath {home}\nall.pidpath {home}\n")
        # xrootd cannot be told to bind to loopback alone, but it takes over a socket as it would from systemd.
        command = f"LISTEN_FDS=1 LISTEN_PID=$$ exec xrootd -I v4 -p {port} -c config 3<&0"
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        options = {"user": user, "cwd": home, "stdin": listener, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, shell=True, **options) as server:
            try:
                assert any("initialization completed" in line and "xrootd anon" in line for line in server.stderr)
                threading.Thread(target=server.stderr.read, daemon=True).start()
                yield store, f"root://127.0.0.1:{port}/{store}"
            finally:
                server.kill()
