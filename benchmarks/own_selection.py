"""Times a user's awkward selection in a `templates` job, with and without the 24 variations of `rdataframe.py`.

Beside it stands the time that the selection function alone takes in plain coffea, on events that are already read.
"""

import argparse
import time
from pathlib import Path

import awkward as ak
import yaml
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from commands import run_job

SELECTION = """
import awkward as ak
from demitasse.jobs import selected

def select(events):
    jets = events.Jet[(events.Jet.pt > 40) & (abs(events.Jet.eta) < 2.5)]
    four = ak.pad_none(jets, 4)
    return selected(
        cuts={"four jets": ak.num(jets) >= 4, "two tags": ak.sum(jets.btagDeepFlavB > 0.3, axis=1) >= 2},
        columns={"h_t": ak.sum(jets.pt, axis=1), "m_4j": (four[:, 0] + four[:, 1] + four[:, 2] + four[:, 3]).mass},
    )
"""
CHUNK = 100_000


def function_alone(path):
    """Seconds for one chunk."""
    namespace = {}
    exec(SELECTION, namespace)
    NanoAODSchema.warn_missing_crossrefs = False
    events = NanoEventsFactory.from_root({str(path): "Events"}, entry_stop=CHUNK).events()
    events = ak.materialize(events[["Jet"]])
    namespace["select"](events)
    started = time.perf_counter()
    for _ in range(5):
        namespace["select"](events)
    return (time.perf_counter() - started) / 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder with baselines/ and data/")
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/rdataframe"), help="that of rdataframe.py")
    options = parser.parse_args()
    reference, folder = options.reference.absolute(), options.scratch.absolute()
    files = [folder / f"wide{k}.root" for k in range(4)]
    (folder / "four_jets.py").write_text(SELECTION)
    theirs = yaml.safe_load((reference / "baselines/systematics.yaml").read_text())
    for entry in (*theirs["weights"].values(), *theirs["jet_energy"].values()):
        entry["file"] = reference / "data/nanoaod" / entry["file"]
    job = {
        "analysis": "templates",
        "selection": "four_jets:select",
        "luminosity_fb": 1,
        "datasets": {"wide": theirs["datasets"]["wide"] | {"files": files, "allow_repeats": True}},
        "histograms": {name: {"bins": 50, "range": [0, 2000]} for name in ("h_t", "m_4j")},
    }
    varied = job | {"weights": theirs["weights"], "jet_energy": theirs["jet_energy"]}
    per_chunk = function_alone(files[0])
    for label, each, passes in (("nominal", job, 1), ("24 variations", varied, 23)):
        measured, summary = run_job(each, folder / "out", "--until", "fill", "--workers", 2)
        alone = passes * per_chunk * summary["datasets"]["wide"]["events"] / CHUNK / 2
        seconds = sum(summary["seconds"].values())
        print(f"{label}: {seconds:.1f} s, worker {measured.worker_mb:.0f} MB; the function alone {alone:.1f} s")


if __name__ == "__main__":
    main()
