"""Kills workers and the driver at random moments of an HH -> 4b job, resumes it, and compares the histograms."""

import argparse
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from commands import DEMITASSE, save_job

from demitasse.jobs import Result
from demitasse.simulation import hh4b

KILLS_A_JOB = 5


def make_job(folder, files):
    paths = [folder / f"multijet_{k}.root" for k in range(files)]
    for seed, path in enumerate(paths):
        if not path.exists():
            hh4b.write_multijet(path, 30_000, seed=seed)
    hh4b.write_signal(folder / "signal.root", 20_000, mass=500)
    signal_keys = {"kind": "signal", "files": ["signal.root"], "mass": 500, "cross_section_pb": 0.1}
    return {
        "analysis": "hh4b",
        "luminosity_fb": 10,
        "datasets": {"multijet": {"kind": "data", "files": paths}, "x500": signal_keys},
        "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT},
        "models": "builtin",
        "skim": {},
        "reading": {"chunk_size": 10_000},
    }


def start(job, out):
    """Returns once the job is at work: a kill among the imports would test nothing."""
    lock = out / ".demitasse" / "files.json"
    before = lock.exists() and lock.stat().st_mtime_ns
    command = [DEMITASSE, "run", job, "--out", out, "--until", "fill", "--workers", "2"]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and (lock.exists() and lock.stat().st_mtime_ns) == before:
        time.sleep(0.01)
    return process


def strike(process, rng):
    """What was hit, or None if there was nothing to hit."""
    with suppress(psutil.Error, IndexError):
        kind = rng.choice(["worker", "worker", "driver", "interrupt"])
        if kind == "worker":
            rng.choice([child for child in process.children() if "spawn_main" in " ".join(child.cmdline())]).kill()
        else:
            process.send_signal(signal.SIGKILL if kind == "driver" else signal.SIGINT)
            process.wait()
        return kind
    return None


def require_same(result, reference):
    for name, dataset in reference.summary["datasets"].items():
        assert result.summary["datasets"][name]["cutflow"] == dataset["cutflow"]
        assert result.histograms[name].keys() == reference.histograms[name].keys()
        for key, expected in reference.histograms[name].items():
            np.testing.assert_allclose(result.histograms[name][key].values(flow=True), expected.values(flow=True), 1e-9)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--files", type=int, default=24)
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/faults"))
    options = parser.parse_args()
    folder, rng, hits, jobs = options.scratch.absolute(), random.Random(0), Counter(), 0
    folder.mkdir(parents=True, exist_ok=True)
    job = make_job(folder, options.files)
    assert start(save_job(job, folder / "reference"), folder / "reference").wait() == 0
    reference = Result.load(folder / "reference")
    # Strikes come at up to a job's length apart.
    longest_wait = reference.summary["seconds"]["skim"] + reference.summary["seconds"]["fill"]
    while hits.total() < options.kills:
        path, out = save_job(job, folder / "out"), folder / "out"
        process, struck, quota = start(path, out), 0, min(hits.total() + KILLS_A_JOB, options.kills)
        while process.poll() != 0:
            if process.poll() is not None:
                assert struck, "the job failed by itself"
                process, struck = start(path, out), 0
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(rng.uniform(0, longest_wait) if hits.total() < quota else None)
            if process.poll() is None and not (out / "summary.json").exists() and (kind := strike(process, rng)):
                hits[kind] += 1
                struck += 1
        require_same(Result.load(out), reference)
        jobs += 1
        print(f"job {jobs} agrees; so far {dict(hits)}", flush=True)
    print(f"{hits.total()} kills over {jobs} jobs: every histogram and cutflow equals the uninterrupted run's")


if __name__ == "__main__":
    main()
