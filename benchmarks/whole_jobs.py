"""Times each stage of each analysis, on 200 simulated events and on many, from the command line and from Python."""

import argparse
import json
import sys
from pathlib import Path

from commands import measure, run_job, save_job
from wide_files import wide_files

from demitasse.core.nanoaod import write_nanoaod
from demitasse.simulation import hh4b, merged_photon, yxh

SCRIPT = "import sys; from demitasse.jobs import run; run(sys.argv[1], out=sys.argv[2], until=sys.argv[3])"


def hh4b_job(folder, data):
    datasets = {"data": {"kind": "data", "files": data, "allow_repeats": True}}
    for mass in range(400, 1400, 50):
        hh4b.write_signal(path := folder / f"x{mass}.root", 4000, mass=mass, seed=21)
        datasets[f"x{mass}"] = {"kind": "signal", "files": [path], "mass": mass, "cross_section_pb": 0.01}
    btag = {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT}
    return {"analysis": "hh4b", "luminosity_fb": 60, "datasets": datasets, "btag": btag}


def yxh_job(folder, data):
    write_nanoaod(folder / "y.root", yxh.signal(3000, m_y=2000, m_x=190, seed=21))
    point = {"kind": "signal", "m_y": 2000, "m_x": 190, "cross_section_pb": 0.001, "files": [folder / "y.root"]}
    point["sum_of_weights"] = "events"
    datasets = {"data": {"kind": "data", "files": data, "allow_repeats": True}, "y": point}
    xbb = {"threshold": yxh.TAG_THRESHOLD}
    return {"analysis": "yxh", "luminosity_fb": 60, "datasets": datasets, "xbb": xbb, "unblind": True}


def photon_job(folder, data):
    datasets = {"data": {"kind": "data", "sample": "diphoton", "files": data, "allow_repeats": True}}
    for kind in ("data", "simulation"):
        merged_photon.write_zee(path := folder / f"zee_{kind}.root", 20_000, seed=len(kind), data=kind == "data")
        datasets[f"zee_{kind}"] = {"kind": kind, "sample": "dielectron", "files": [path]}
    return {"analysis": "merged_photon", "datasets": datasets, "models": "builtin", "skim": {}}


# The job, how to simulate its data, and the large input's distinct events, events a file and files.
ANALYSES = {
    "hh4b": (hh4b_job, lambda path, n: hh4b.write_multijet(path, n, seed=21), 250_000, 250_000, 8),
    "yxh": (yxh_job, lambda path, n: write_nanoaod(path, yxh.multijet(n, seed=21)), 50_000, 50_000, 8),
    "merged_photon": (
        photon_job,
        lambda path, n: merged_photon.write_diphoton_data(path, n, seed=21),
        50_000,
        50_000,
        40,
    ),
}


def show(label, measured, summary):
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in summary["seconds"].items())
    events = summary["datasets"]["data"]["events"]
    print(
        f"{summary['analysis']:<14}{events:>11,} events, {label:<13}{measured.seconds:6.1f} s ({stages}); "
        f"worker {measured.worker_mb:.0f} MB, driver {measured.driver_mb:.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analyses", nargs="+", choices=ANALYSES, default=list(ANALYSES))
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/whole_jobs"))
    options = parser.parse_args()
    folder = options.scratch.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    out = folder / "out"
    for name in options.analyses:
        make_job, simulate, distinct, events, files = ANALYSES[name]
        simulate(few := folder / f"{name}_few.root", 200)
        if not (sample := folder / f"{name}.root").exists():
            simulate(sample, distinct)
        job = make_job(folder, wide_files(sample, folder, events=events, files=files))
        # 200 events can be neither trained on nor fitted.
        small = job | {
            "models": "builtin",
            "skim": {},
            "datasets": {"data": job["datasets"]["data"] | {"files": [few]}},
        }
        show("command line", *run_job(small, out, "--until", "fill"))
        measured = measure(sys.executable, "-c", SCRIPT, save_job(small, out), out, "fill")
        show("Python", measured, json.loads((out / "summary.json").read_text()))
        show("command line", *run_job(job, out))
        out.with_suffix(".yaml").write_text(out.with_suffix(".yaml").read_text() + "plot_label: Simulation\n")
        measured = measure(sys.executable, "-c", SCRIPT, out.with_suffix(".yaml"), out, "fit")
        show("Python, refit", measured, json.loads((out / "summary.json").read_text()))


if __name__ == "__main__":
    main()
