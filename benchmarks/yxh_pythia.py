"""Y -> XH on the Pythia files, as a user's jobs: what the anomaly cut keeps, and what the bump hunt finds.

Signal events are added to the data in every region, before any training.
"""

import argparse
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import run
from demitasse.jobs.clusters import local_client

M_X = {2: 200, 4: 300}
JOB = {"analysis": "yxh", "luminosity_fb": 59.8, "xbb": {"threshold": 2.44}, "unblind": True}


def share(events):
    """Of the X candidates that are in the anomaly region, and its error."""
    value = np.mean(events.anomaly)
    return value, np.sqrt(value * (1 - value) / len(events))


def print_efficiencies(out):
    multijet = ak.from_parquet(out / "exports" / "data")
    for prongs, mass in M_X.items():
        signal = ak.from_parquet(out / "exports" / f"prongs_{prongs}")
        (ours, our_error), (theirs, their_error) = (
            share(each[abs(each.m_x / mass - 1) < 0.1]) for each in (signal, multijet)
        )
        gain = ours / theirs**0.5
        error = gain * np.hypot(our_error / ours, their_error / theirs / 2)
        print(
            f"{prongs} prongs: {ours:.2f} of the signal and {theirs:.3f} of multijet are kept; {gain:.2f} +- "
            f"{error:.2f}"
        )
    for low, high in ((60, 80), (80, 110), (110, 150), (150, 200), (200, 250), (250, 300)):
        value, error = share(multijet[(multijet.m_x >= low) & (multijet.m_x < high)])
        print(f"Multijet, m_X from {low} to {high}: {value:.3f} +- {error:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds yxh_multijet.root and the two signals")
    parser.add_argument("--added", type=int, nargs="*", default=[200, 350, 1200])
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/yxh"))
    options = parser.parse_args()
    scratch, multijet = options.scratch.absolute(), options.folder / "yxh_multijet.root"
    scratch.mkdir(parents=True, exist_ok=True)
    files = {prongs: options.folder / f"yxh_signal_{prongs}prong.root" for prongs in M_X}
    signal = {"kind": "signal", "m_y": 3000, "cross_section_pb": 0.001, "sum_of_weights": "runs"}
    signals = {f"prongs_{n}": signal | {"files": str(files[n]), "m_x": mass} for n, mass in M_X.items()}
    with local_client(1) as client:
        job = JOB | {"datasets": {"data": {"kind": "data", "files": str(multijet)}, **signals}}
        alone = run(job | {"export": {"columns": ["m_x", "anomaly"]}}, out=scratch / "alone", client=client)
        print(*alone.answer, sep="\n")
        print_efficiencies(alone.folder)
        for prongs, file in files.items():
            for added in options.added:
                name = f"{added}_of_{prongs}_prongs"
                if not (scratch / f"{name}.root").exists():
                    with uproot.open({file: "Events"}) as tree:
                        events = tree.arrays(filter_name="/^(?!n|genWeight|Truth)/", how=dict, entry_stop=added)
                    write_nanoaod(scratch / f"{name}.root", events)
                data = {"kind": "data", "files": [str(multijet), str(scratch / f"{name}.root")]}
                result = run(JOB | {"datasets": {"data": data}}, out=scratch / name, client=client)
                print(f"{name}: {result.answer[0]}", flush=True)


if __name__ == "__main__":
    main()
