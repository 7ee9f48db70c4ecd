"""Times demitasse beside plain coffea, from the file list to the merged histograms, on simulated events.

Each run is a fresh command with a fresh cluster and no cached results. Starting the cluster is not counted.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

from commands import measure, run_job
from wide_files import FORMATS, wide_files

from demitasse.simulation import hh4b, merged_photon

BASELINE = Path(__file__).parent / "baselines" / "plain_coffea.py"
OTHERS = ("plain", "papers", "one-worker")
HH4B = {"analysis": "hh4b", "btag": {"branch": "btagDeepFlavB", "threshold": 0.3}}


def trained(job, out):
    if not (out / "summary.json").exists():
        run_job(job, out, "--until", "train")
    return out / "models"


def photon_work(folder, data):
    """The sample, the events a file, the baseline's networks, and our jobs by label."""
    sample = data / "geant4" / "diphoton_data.root" if data else folder / "diphoton.root"
    if not sample.exists():
        merged_photon.write_diphoton_data(sample, 20_000, seed=11)
    # The ResNet's speed does not depend on its weights, so it is hardly trained.
    guns = [folder / "decays.root", folder / "photons.root"]
    if not guns[1].exists():
        merged_photon.write_decays(guns[0], 1500, seed=12)
        merged_photon.write_photons(guns[1], 400, seed=13)
    resnet = {"analysis": "merged_photon", "algorithms": ["resnet"], "resnet": {"epochs": 1}}
    datasets = {"guns": {"kind": "simulation", "sample": "training", "files": guns}}
    networks = trained(resnet | {"datasets": datasets}, folder / "resnet")
    jobs = {"our network": {"analysis": "merged_photon", "models": "builtin"}, "ResNet": resnet | {"models": networks}}
    return sample, 50_000, networks, jobs


def hh4b_work(folder, data):
    sample = data / "pythia" / "hh4b_multijet.root" if data else folder / "multijet.root"
    if not sample.exists():
        hh4b.write_multijet(sample, 100_000, seed=11)
    datasets = {"multijet": {"kind": "data", "files": [sample]}}
    recipes = {"our network": {}, "3 x 50": {"preset": "hh4b_paper", "epochs": 2}}
    jobs = {
        label: HH4B | {"models": trained(HH4B | {"datasets": datasets, "ensemble": recipe}, folder / f"ensembles_{k}")}
        for k, (label, recipe) in enumerate(recipes.items())
    }
    return sample, 500_000, paper_members(folder / "members"), jobs


def paper_members(folder):
    """200 networks of 3 x 50 with random weights, a file each."""
    if not (folder / "member199.onnx").exists():
        import torch
        from paper_network import network

        from demitasse.models import Card
        from demitasse.training.export import export

        folder.mkdir(exist_ok=True)
        for k in range(200):
            model = export(network(11), {"x": torch.zeros(2, 11)}, ["q"], Card(kind="baseline", inputs=()))
            model.save(folder / f"member{k}.onnx")
    return folder


def ours(name, job, files, folder, workers):
    # Unblind, because the baseline counts the 4b signal region too.
    dataset = {"kind": "data", "files": files, "allow_repeats": True} | (
        {"sample": "diphoton"} if name == "photon" else {}
    )
    job = job | {"datasets": {"data": dataset}, "unblind": True}
    measured, summary = run_job(job, folder / "out", "--until", "fill", "--workers", workers)
    selected = [*summary["datasets"]["data"]["cutflow"].values()][-1]
    return summary["seconds"]["plan"] + summary["seconds"]["fill"], selected, measured


def plain(name, networks, files, workers):
    measured = measure(sys.executable, BASELINE, name, networks, workers, *files)
    output = json.loads(measured.output)
    return output["seconds"], output["selected"], measured


def row(label, runs, events, reference):
    """Prints a row, and returns its (seconds, selected events)."""
    times, (_, selected, measured) = [run[0] for run in runs], runs[-1]
    seconds = statistics.median(times)
    print(
        f"  {label:<26}{seconds:7.2f} s ({min(times):.2f} to {max(times):.2f}){1e6 * seconds / events:8.2f} us/event"
        f"{(reference or (seconds,))[0] / seconds:7.1f}x   command {measured.seconds:5.1f} s"
        f"   worker {max(run[2].worker_mb for run in runs):4.0f} MB   selected {selected:,}",
        flush=True,
    )
    assert reference is None or selected == reference[1], "the selections differ"
    return seconds, selected


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds geant4/ and pythia/; left out, the built-in simulation")
    parser.add_argument("--scratch", type=Path, default=Path("build/bench"))
    parser.add_argument("--work", nargs="+", choices=["photon", "hh4b"], default=["photon", "hh4b"])
    parser.add_argument("--files", type=int, default=4)
    parser.add_argument("--format", choices=FORMATS, default="zstd")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--beside", nargs="*", choices=OTHERS, default=OTHERS, help="what else than our default to time"
    )
    options = parser.parse_args()
    data, repeats = options.data and options.data.absolute(), range(options.repeats)
    folder = options.scratch.absolute() / ("reference" if data else "builtin")
    folder.mkdir(parents=True, exist_ok=True)
    for name in options.work:
        sample, events, networks, jobs = {"photon": photon_work, "hh4b": hh4b_work}[name](folder, data)
        files = wide_files(sample, folder, events=events, files=options.files, form=options.format)
        events *= len(files)
        print(f"{name}: {len(files)} {options.format} files, {events:,} events; medians of {options.repeats}")
        default, reference = jobs.pop("our network"), None
        ours(name, default, [sample], folder, 1)  # Fills numba's cache on disk, as a user's first job does.
        if "plain" in options.beside:
            reference = row("plain coffea", [plain(name, networks, files, 2) for _ in repeats], events, None)
        # In turn, so that a drift in the machine's speed touches both alike.
        counts = (2, 1) if "one-worker" in options.beside else (2,)
        runs = [[ours(name, default, files, folder, workers) for workers in counts] for _ in repeats]
        two = row("demitasse", [each[0] for each in runs], events, reference)
        for label, job in jobs.items() if "papers" in options.beside else ():
            row(f"demitasse, {label}", [ours(name, job, files, folder, 2) for _ in repeats], events, reference)
        if "one-worker" in options.beside:
            one = row("demitasse, one worker", [each[1] for each in runs], events, reference)
            print(f"  two workers are {one[0] / two[0]:.2f} times as fast as one")


if __name__ == "__main__":
    main()
