"""How well the anomaly score separates X jets from multijet jets of the same mass and pT, and what it keeps.

python benchmarks/anomaly_auc.py [--data FOLDER] [--seeds 3] [--sequence constituents]

FOLDER holds pythia/yxh_*.root. Each network is trained as a job trains it, on the untagged events of the multijet
sample. No multijet jet of those events is scored.
"""

import argparse
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from demitasse.jobs.engine.events import nanoevents
from demitasse.processors.columns import offsets, values
from demitasse.processors.selection import Survivors
from demitasse.processors.yxh.anomaly import ScoreInputs, UntaggedJets
from demitasse.processors.yxh.constituents import KNOWN_LAYOUTS
from demitasse.processors.yxh.selection import YXHSelection
from demitasse.processors.yxh.settings import Cuts
from demitasse.processors.yxh.tagger import KNOWN_TAGGERS
from demitasse.simulation import yxh
from demitasse.training.anomaly.settings import AnomalyTraining

SELECTION = YXHSelection(Cuts(xbb={"threshold": yxh.TAG_THRESHOLD}), KNOWN_TAGGERS[0], "chMultiplicity")
LEAST_MASS, THRESHOLD, TOLERANCE = 50, 0.85, 0.1
INPUTS = ScoreInputs(KNOWN_LAYOUTS[0], has_count=True)
DECAYS = [(2, False, 80), (2, False, 200), (2, True, 200), (3, False, 200), (4, False, 300)]
DISCRIMINANTS = {"score": 1, "n2b1": -1, "nConstituents": -1, "pt": 1, "msoftdrop": 1}
"""The sign of each is +1 where a high value counts as signal."""


def simulated(branches):
    return nanoevents({name: ak.Array(column) for name, column in branches.items()}, {})


def read(path):
    with uproot.open({path: "Events"}) as tree:
        return simulated(tree.arrays(filter_name="/^[^n]/", how=dict))


def survivors(events, entries, columns):
    return Survivors(events, entries, columns, np.ones(len(entries)))


def train(events, seed, sequence):
    from demitasse.training.anomaly.fit import fit_anomaly_score

    kept = SELECTION(events)
    jets = UntaggedJets(INPUTS, 20, LEAST_MASS, seed)(survivors(events, kept.entries, kept.columns))
    return fit_anomaly_score([jets], settings=AnomalyTraining(sequence=sequence), seed=seed)


def score_inputs(events, entries, jets):
    mass = values(events, "FatJet_msoftdrop")[offsets(events, "FatJet_pt")[entries] + jets]
    return INPUTS.of(survivors(events, entries, {"x_jet": jets, "m_x": mass}), np.arange(len(entries)), "x", 20)


def jet_table(network, events, entries, jets):
    """The columns of `DISCRIMINANTS`, and the row in `entries`, of the jets that a job would score."""
    rows = offsets(events, "FatJet_pt")[entries] + jets
    table = {name: values(events, f"FatJet_{name}")[rows].astype(float) for name in DISCRIMINANTS if name != "score"}
    table["score"] = network.predict(score_inputs(events, entries, jets))[1]
    table["row"] = np.arange(len(entries))
    kept = (table["msoftdrop"] > LEAST_MASS) & np.isfinite(table["score"])
    return {name: column[kept] for name, column in table.items()}


def x_jets(network, events):
    jets = values(events, "Truth_xJetIdx")
    entries = np.flatnonzero((jets == 0) | (jets == 1))
    return jet_table(network, events, entries, jets[entries])


def multijet_jets(network, events, *, trained_on):
    entries = np.arange(len(events))
    if trained_on:
        kept = SELECTION(events)
        entries = np.setdiff1d(entries, kept.entries[kept.columns["untagged"]])
    return jet_table(network, events, np.repeat(entries, 2), np.tile([0, 1], len(entries)))


def matched_auc(signal, background, name, *, replicas=100):
    """The AUC, its bootstrap error, and the numbers of signal and multijet jets that have a match.

    Each signal jet is ranked among the multijet jets within 10 % of its mass and of its pT.
    """
    alike = np.ones((len(signal["pt"]), len(background["pt"])), bool)
    for variable in ("pt", "msoftdrop"):
        alike &= np.abs(np.log(signal[variable])[:, None] - np.log(background[variable])) < TOLERANCE
    rows, columns = alike.any(axis=1), alike.any(axis=0)
    alike = alike[rows][:, columns].astype(np.float32)
    wins = alike * (1 + DISCRIMINANTS[name] * np.sign(signal[name][rows, None] - background[name][columns])) / 2
    rng = np.random.default_rng(0)
    signal_counts, counts = (np.c_[np.ones(n), rng.poisson(1, (n, replicas))] for n in alike.shape)
    matches = alike @ counts
    auc = np.average((wins @ counts) / np.maximum(matches, 1), weights=signal_counts * (matches > 0), axis=0)
    return auc[0], auc[1:].std(), *alike.shape


def share(passed):
    if len(passed) < 10:
        return "too few"
    return f"{passed.mean():.2f} ± {np.sqrt(passed.mean() * (1 - passed.mean()) / len(passed)):.2f}"


def print_aucs(label, networks, multijet, signals, *, trained_on):
    backgrounds = [multijet_jets(network, multijet, trained_on=trained_on) for network in networks]
    for name, events in signals.items():
        tables = [(x_jets(network, events), jets) for network, jets in zip(networks, backgrounds, strict=True)]
        aucs = [matched_auc(*tables[0], variable) for variable in DISCRIMINANTS]
        others = ", ".join(f"{matched_auc(*pair, 'score', replicas=2)[0]:.3f}" for pair in tables[1:])
        cells = " | ".join(f"{auc:.3f} ± {error:.3f}" for auc, error, *_ in aucs)
        kept = share(tables[0][0]["score"] > THRESHOLD)
        print(f"| {label} | {name} | {aucs[0][2]} / {aucs[0][3]} | {cells} | {others} | {kept} |", flush=True)


def print_multijet_efficiency(label, network, events):
    kept = SELECTION(events)
    tagged = kept.columns["tagged"]
    table = jet_table(network, events, kept.entries[tagged], kept.columns["x_jet"][tagged])
    variables = {"m_X": table["msoftdrop"], "m_Y": kept.columns["m_y"][tagged][table["row"]]}
    for name, edges in {"m_X": [50, 75, 100, 150, 200, 600], "m_Y": [1300, 1500, 1800, 2200, 7000]}.items():
        bins = np.digitize(variables[name], edges)
        cells = (
            f"{edges[k - 1]}-{edges[k]}: {share(table['score'][bins == k] > THRESHOLD)}" for k in range(1, len(edges))
        )
        print(f"{label} multijet, {name}:", " | ".join(cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=1, help="trainings of each network")
    parser.add_argument("--sequence", choices=["prongs", "constituents"])
    arguments = parser.parse_args()
    print("| Sample | Signal | Signal / multijet jets |", " | ".join(DISCRIMINANTS), "| score, other seeds | kept |")
    training = simulated(yxh.multijet(30_000, seed=100))
    networks = [train(training, seed, arguments.sequence) for seed in range(arguments.seeds)]
    signals = {
        f"{prongs} prongs, ({m_y}, {m_x})": simulated(yxh.signal(1500, m_y=m_y, m_x=m_x, prongs=prongs, seed=101))
        for prongs, m_y, m_x in [(2, 3000, 200), (4, 3000, 300)]
    }
    hard = simulated(yxh.multijet(10_000, least_mass=2200, seed=102))
    print_aucs("built-in", networks, hard, signals, trained_on=False)
    if arguments.data:
        pythia = read(arguments.data / "pythia/yxh_multijet.root")
        signals = {f"{n} prongs": read(arguments.data / f"pythia/yxh_signal_{n}prong.root") for n in (2, 4)}
        retrained = [train(pythia, seed, arguments.sequence) for seed in range(arguments.seeds)]
        print_aucs("Pythia", retrained, pythia, signals, trained_on=True)
        print_multijet_efficiency("Pythia", retrained[0], pythia)
    print_multijet_efficiency("built-in", networks[0], simulated(yxh.multijet(30_000, seed=103)))
    for prongs, heavy_flavour, m_x in DECAYS:
        cells = []
        for m_y in (2000, 3000, 5000):
            signal = yxh.signal(1500, m_y=m_y, m_x=m_x, prongs=prongs, heavy_flavour=heavy_flavour, seed=104)
            jets = x_jets(networks[0], simulated(signal))
            cells.append(f"m_Y {m_y}: {share(jets['score'][abs(jets['msoftdrop'] / m_x - 1) < TOLERANCE] > THRESHOLD)}")
        print(f"built-in, {prongs} prongs{' of b quarks' if heavy_flavour else ''}, m_X {m_x}: {' | '.join(cells)}")


if __name__ == "__main__":
    main()
