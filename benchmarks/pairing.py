"""How often the learned pairing and smallest Delta R are right, on signal events that the network did not train on."""

import argparse
from pathlib import Path

import numpy as np
import uproot

from demitasse.processors.columns import EVENT_ID
from demitasse.processors.hh4b.settings import HH4bSettings
from demitasse.processors.hh4b.truth import PairingSample, pairing_examples
from demitasse.processors.selection import Survivors
from demitasse.training.hh4b_pairing import fit_pairing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds pythia/hh4b_signal.root")
    path = parser.parse_args().data / "pythia" / "hh4b_signal.root"
    sample = PairingSample(HH4bSettings(btag={"branch": "btagDeepFlavB", "threshold": 0.3}), None, "branch")
    with uproot.open(path) as file:
        events = file["Events"].arrays([*EVENT_ID, *sample.branches])
    selected = sample(events)
    examples = pairing_examples(Survivors(events, selected.entries, selected.columns, np.ones(len(selected.entries))))
    merit = fit_pairing(examples).card.merit
    rows = {f"{row['low']} to {row['high']}": row for row in merit["accuracy_by_mass"]} | {"All": merit["accuracy"]}
    print("| Four-jet mass [GeV] | Events | Learned | Smallest ΔR |\n|---|---:|---:|---:|")
    for label, row in rows.items():
        print(f"| {label} | {row['events']} | {row['learned']:.1%} | {row['delta_r']:.1%} |")


if __name__ == "__main__":
    main()
