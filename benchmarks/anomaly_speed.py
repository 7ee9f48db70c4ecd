"""Jets a second, on one core, from constituents to anomaly score.

python benchmarks/anomaly_speed.py [--jets 100000] [--data FOLDER] [--model anomaly.onnx]

FOLDER holds nanoaod/nano_tt_v15.root, whose jets have all their constituents. Built-in jets have 24.
"""

import argparse
import time
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from demitasse.jobs.engine.events import nanoevents
from demitasse.models.anomaly import AnomalyScore
from demitasse.models.model import BUNDLED, Model
from demitasse.processors.yxh.alignment import aligned_sequences
from demitasse.processors.yxh.constituents import KNOWN_LAYOUTS
from demitasse.simulation import yxh

LAYOUT = KNOWN_LAYOUTS[0]


def measure(label, branches, network, jets):
    """Times the leading jets of these events, repeated until there are `jets`."""
    names = ["run", "luminosityBlock", "event", *LAYOUT.for_momenta]
    rows = np.resize(np.flatnonzero(ak.any(branches[LAYOUT.jet_index] == 0, axis=1)), jets)
    events = nanoevents({name: ak.to_packed(ak.Array(branches[name])[rows]) for name in names}, {})
    for count in (10, jets):  # The first pass compiles.
        clock = [time.process_time()]
        constituents = LAYOUT.momenta(events, np.arange(count), np.zeros(count))
        clock.append(time.process_time())
        sequences = aligned_sequences(constituents, length=network.length)
        clock.append(time.process_time())
        network.predict({"sequences": sequences, "jets": np.tile([100, 700, 40], (count, 1))})
        clock.append(time.process_time())
    stages = " | ".join(f"{1e6 * seconds / jets:.1f}" for seconds in np.diff(clock))
    print(f"| {label} | {len(constituents.pt) / jets:.0f} | {stages} | {jets / (clock[-1] - clock[0]):,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jets", type=int, default=100_000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", type=Path, default=BUNDLED / "yxh" / "anomaly.onnx")
    arguments = parser.parse_args()
    network = AnomalyScore(Model.load(arguments.model))
    print("| Jets | Constituents | Gather [µs] | Align [µs] | Network [µs] | Jets a second |")
    measure("built-in", yxh.multijet(5000), network, arguments.jets)
    if arguments.data:
        with uproot.open({arguments.data / "nanoaod/nano_tt_v15.root": "Events"}) as tree:
            branches = tree.arrays(["run", "luminosityBlock", "event", *LAYOUT.for_momenta], how=dict)
        measure("NanoAOD v15", branches, network, arguments.jets)


if __name__ == "__main__":
    main()
