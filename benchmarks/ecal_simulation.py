"""Compares the built-in ECAL simulation with the Geant4 training files, or tunes it to them."""

import argparse
import time
from pathlib import Path

import matplotlib as mpl
import numpy as np
from photon_samples import Photons, read, simulated

from demitasse.jobs.report import style
from demitasse.models import MassRegressor
from demitasse.simulation.merged_photon.calorimeter import TUNED, Shower

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
ETA_EDGES = (0, 0.5, 0.9, 1.2, 1.5)
SHAPES = {
    "r9": ("$R_9$", 0.5, 1),
    "s4": ("$S_4$", 0.5, 1),
    "sieie": (r"$\sigma_{i\eta i\eta}$", 0.005, 0.02),
    "etaWidth": (r"Supercluster $\eta$ width", 0.005, 0.02),
    "phiWidth": (r"Supercluster $\phi$ width", 0.005, 0.08),
    "hits": ("Crystals with energy", 14.5, 64.5),
}


def shapes(sample: Photons):
    return sample.variables | {"hits": np.diff(sample.images.offsets)}


def observables(sample: Photons):
    """Quantiles of single photons' shapes and of their crystals' shares, each with the spread that scales it."""
    v, images = sample.variables, sample.images.dense()
    five = np.where(sample.images.ieta[:, None, None] > 0, images[:, 13:18, 13:18], images[:, 17:12:-1, 13:18])
    five = five / five.sum(axis=(1, 2), keepdims=True)
    rows, columns = five.sum(axis=2), five.sum(axis=1)
    everything, soft, narrow = np.ones(len(five), bool), v["genPt"] < 45, v["r9"] > 0.94
    cases = [(values, everything) for values in (np.log(v["pt"] / v["genPt"]), np.log(v["pfPhoIso03"] + 0.3))]
    for pt in (soft, ~soft):
        cases += [(v[name], pt & narrow) for name in ("r9", "s4", "sieie", "etaWidth")]
        cases += [(np.log(rows[:, k] + 1e-3), pt) for k in range(5)]
        cases += [(np.log(np.minimum(rows[:, 1], rows[:, 3]) + 1e-3), pt), (v["etaWidth"], pt), (v["sieie"], pt)]
    cases += [(np.log(columns[:, k] + 1e-3), narrow) for k in range(5)]
    for k in range(len(ETA_EDGES) - 1):
        ring = np.digitize(np.abs(v["eta"]), ETA_EDGES) == k + 1
        cases += [(np.log(1.001 - v["r9"]), ring), (np.log(v["phiWidth"]), ring)]
    # A regressor notices what no single shape does, so the mass that it gives photons counts most.
    regressed = MassRegressor.load("builtin").estimate(sample.images).mass
    cases += 4 * [(regressed, pt & width) for pt in (soft, ~soft) for width in (narrow, ~narrow)]
    quantiles = np.array([np.quantile(values[chosen], QUANTILES) for values, chosen in cases])
    return quantiles.ravel(), np.repeat(quantiles[:, -1] - quantiles[:, 0], len(QUANTILES))


def tune(reference: Photons, rounds: int, count: int) -> Shower:
    """Damped Gauss-Newton steps in the parameters' logarithms, with differences wide enough to outweigh the noise."""
    target, scale = observables(reference)
    steps = np.array([0.01 if name == "containment" else 0.15 for name in Shower._fields])

    def residuals(logs, seed):
        sample = simulated(count, seed=seed, mass=(0, 0), shower=Shower(*np.exp(logs)))
        return (observables(sample)[0] - target) / scale

    logs = np.log(TUNED)
    for seed in range(rounds):
        here = residuals(logs, seed)
        slopes = np.array([(residuals(logs + d, seed) - residuals(logs - d, seed)) / 2 for d in np.diag(steps)]).T
        print(f"round {seed}: root mean square residual {np.sqrt(np.mean(here**2)):.4f} of the 10 to 90 % range")
        logs -= steps * np.linalg.solve(slopes.T @ slopes + 0.01 * np.eye(len(logs)), slopes.T @ here)
    return Shower(*np.exp(logs).round(4).tolist())


def plot(pairs, path: Path):
    with mpl.rc_context(style.STYLE):
        figure, panels = style.ratio_panels(len(SHAPES))
        for (name, (label, low, high)), (main, ratio) in zip(SHAPES.items(), panels, strict=True):
            edges = np.linspace(low, high, 26)
            centres = (edges[1:] + edges[:-1]) / 2
            for (kind, samples), colour in zip(pairs.items(), style.COLOURS, strict=False):
                counts = [np.histogram(shapes(sample)[name], edges)[0] for sample in samples]
                geant4, ours = (n / len(sample.mass) for n, sample in zip(counts, samples, strict=True))
                main.plot(centres, geant4, "o", color=colour, markersize=3, label=f"{kind}, Geant4")
                main.stairs(ours, edges, color=colour, label=f"{kind}, built-in")
                shown = np.minimum(*counts) >= 20
                quotient, error = ours[shown] / geant4[shown], np.sqrt(1 / counts[0][shown] + 1 / counts[1][shown])
                ratio.errorbar(centres[shown], quotient, quotient * error, fmt="o", color=colour, markersize=3)
            main.set(ylabel="Share of candidates", xlim=(low, high))
            ratio.axhline(1, color=style.GREY, linewidth=1)
            ratio.set(xlabel=label, ylabel="Ratio", ylim=(0.4, 1.6))
            ratio.locator_params(axis="x", nbins=5)
        panels[0][0].legend()
        figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train_decays.root and train_photons.root")
    parser.add_argument("--tune", type=int, metavar="ROUNDS", help="fit the shower parameters, and print them")
    parser.add_argument("--photons", type=int, default=30_000, help="in each simulated sample")
    parser.add_argument("--plot", type=Path, help="where to save the comparison")
    arguments = parser.parse_args()
    photons = read(arguments.data / "train_photons.root")
    if arguments.tune:
        print(tune(photons, arguments.tune, arguments.photons))
        return
    simulated(10, seed=0)
    pairs = {}
    for kind, reference, mass in (("Photons", photons, 0), ("Decays", read(arguments.data / "train_decays.root"), 1.6)):
        start = time.process_time()
        pairs[kind] = reference, simulated(arguments.photons, seed=100, mass=(0, mass))
        print(f"\n{kind}: {arguments.photons / (time.process_time() - start):,.0f} a CPU second")
        print("| Variable | Geant4: 16, 50, 84 % | Built-in |\n|---|---|---|")
        for name in SHAPES:
            cells = (np.quantile(shapes(sample)[name], [0.16, 0.5, 0.84]) for sample in pairs[kind])
            print(f"| {name} |", *(", ".join(f"{value:.3g}" for value in cell) + " |" for cell in cells))
    if arguments.plot:
        plot(pairs, arguments.plot)


if __name__ == "__main__":
    main()
