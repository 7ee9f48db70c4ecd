"""Times HH -> 4b with its systematic variations beside compiled RDataFrame, in one run, and compares the yields.

The peer, its input files and its job are in the `baselines` folder of the reference material, beside `data`. The peer
needs ROOT's `root-config` on the PATH. Our time is the sum of `seconds` in the summary, and the peer's its event loop.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import yaml
from commands import run_job
from wide_files import copies

from demitasse.jobs import Result


def peer(reference, folder, files, *options):
    command = [sys.executable, reference / "baselines/rdataframe.py", folder, "2", *options, *files]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    found = {name: float(value) for name, value in map(str.split, lines)}
    return found.pop("seconds"), found


def ours(job, folder):
    measured, summary = run_job(job, folder / "out", "--until", "fill", "--workers", 2)
    histograms, scale = Result.load(folder / "out").histograms["wide"], summary["datasets"]["wide"]["scale"]
    yields = {}
    for name, histogram in histograms.items():
        if name.endswith("m_hh/SR/target"):
            variation = name.split("/")[1] if name.startswith("variations/") else "nominal"
            key = (
                variation.replace("pileup_", "pileup:")
                if variation.startswith(("pileup", "nominal"))
                else f"jes:{variation}"
            )
            yields[key] = histogram.sum(flow=True).value / scale
    return summary["seconds"], yields, measured.worker_mb


def jobs(reference, folder, files):
    varied = yaml.safe_load((reference / "baselines/systematics.yaml").read_text())
    # The files are copies of one, which saves minutes of compressing.
    varied["datasets"]["wide"] |= {"files": files, "allow_repeats": True}
    for entry in (*varied["weights"].values(), *varied["jet_energy"].values()):
        entry["file"] = reference / "data/nanoaod" / entry["file"]
    nominal = {key: value for key, value in varied.items() if key != "jet_energy"}
    cached = nominal | {"cache": str(folder / "cache")}
    shutil.rmtree(folder / "cache", ignore_errors=True)
    ours(cached | {"jets": {"min_pt": 45}}, folder)
    return {
        "24 variations": varied,
        "nominal": nominal,
        "from the cache": cached,
        "skim and fill": varied | {"skim": {}},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder with baselines/ and data/")
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/rdataframe"))
    parser.add_argument("--files", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="some of the rows")
    options = parser.parse_args()
    reference, folder = options.reference.absolute(), options.scratch.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"wide{k}.root" for k in range(options.files)]
    if not files[0].exists():
        sample = reference / "data/pythia/hh4b_multijet.root"
        subprocess.run(
            [sys.executable, reference / "baselines/widen.py", "--like-cms", sample, files[0], "500000"], check=True
        )
    copies(files)

    print(
        "| Work | RDataFrame | demitasse | Ratio | Worker | Largest difference of yields |\n|---|---|---|---|---|---|"
    )
    for label, job in jobs(reference, folder, files).items():
        if options.only and label not in options.only:
            continue
        flags = [] if "jet_energy" in job else ["--nominal"]
        # In turn, so that a drift in the machine's speed touches both alike.
        runs = [(peer(reference, folder, files, *flags), ours(job, folder)) for _ in range(options.repeats)]
        theirs = statistics.median(run[0][0] for run in runs)
        own = statistics.median(sum(run[1][0].values()) for run in runs)
        (_, expected), (stages, yields, _) = runs[-1]
        difference = max(abs(yields[name] / value - 1) for name, value in expected.items())
        memory = max(run[1][2] for run in runs)
        print(
            f"| {label} | {theirs:.2f} s | {own:.2f} s | {own / theirs:.2f} | {memory:.0f} MB | "
            f"{difference:.0e} | {stages}",
            flush=True,
        )


if __name__ == "__main__":
    main()
