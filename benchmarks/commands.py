"""Runs commands as a user would, and measures them from outside."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil
import yaml

DEMITASSE = Path(sys.executable).with_name("demitasse")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode, and so should a checkout.


@dataclass(frozen=True)
class Measured:
    seconds: float
    driver_mb: float
    worker_mb: float
    """The largest resident size that any one worker reached."""
    output: str


def measure(*command):
    peaks = {}
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                for each in (process, *process.children(recursive=True)):
                    peaks[each.pid] = max(peaks.get(each.pid, 0), _high_water_mb(each.pid))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return Measured(seconds, peaks.pop(process.pid, 0), max(peaks.values(), default=0), output.read())


def _high_water_mb(pid):
    """The kernel's own record, so that no peak falls between two looks. Linux only."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1000 for line in lines if line.startswith("VmHWM")), 0)


def save_job(job, out):
    """Beside `out`, which is emptied so that no result is cached."""
    shutil.rmtree(out, ignore_errors=True)
    path = out.with_suffix(".yaml")
    path.write_text(yaml.safe_dump(json.loads(json.dumps(job, default=str)), sort_keys=False))
    return path


def run_job(job, out, *options):
    """The measurement and the summary of a cold `demitasse run`."""
    measured = measure(DEMITASSE, "run", save_job(job, out), "--out", out, *options)
    return measured, json.loads((out / "summary.json").read_text())
