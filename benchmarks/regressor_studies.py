"""The paper's studies, on the built-in simulation: domain continuation, clustered hits and too heavy decays."""

import argparse
from pathlib import Path

import matplotlib as mpl
import numpy as np
from photon_samples import image_batches, mae, simulated

from demitasse.jobs.report import style
from demitasse.models import MassRegressor
from demitasse.simulation.merged_photon import Conditions
from demitasse.training.merged_photon.continuation import low_mass_figures
from demitasse.training.merged_photon.settings import Continuation, RegressorTraining
from demitasse.training.merged_photon.train import train_regressor

VARIANTS = {
    "All hits": {},
    "Clustered hits": {"hits": "clustered"},
    "No continuation": {"continuation": Continuation(negative_range=0)},
}
CONDITIONS = (
    Conditions(30, 0.06),
    Conditions(30, 0.09),
    Conditions(30, 0.12),
    Conditions(60, 0.06),
    Conditions(60, 0.12),
)
HEAVY = (2.0, 3.0, 5.0)
EDGES = np.linspace(-0.3, 1.7, 51)


def continuation(regressors, count, axes):
    decays, photons = simulated(2 * count, seed=1), simulated(count, seed=1, mass=(0, 0))
    print("\n| Training | Gap | Median bias below 0.1 GeV | Photons below zero |\n|---|---|---|---|")
    for name, label, panel in (("No continuation", "Without", axes[0]), ("All hits", "With", axes[1])):
        regressed, singles = (regressors[name].estimate(sample.images).mass for sample in (decays, photons))
        figures = low_mass_figures(decays.mass, regressed, width=0.1)
        gap, bias = figures["gap"], figures["low_mass_bias"]
        print(f"| {label} | {gap:.0%} | {1e3 * bias:+.0f} MeV | {(singles < 0).mean():.0%} |")
        panel.hist2d(decays.mass, regressed, [np.linspace(0, 1.6, 41), EDGES], cmin=1)
        panel.axline((0, 0), slope=1, color=style.VERMILION, linewidth=1)
        panel.set(xlabel="True mass [GeV]", ylabel="Regressed mass [GeV]", title=f"{label} continuation")
        axes[2].stairs(*np.histogram(singles, EDGES), label=f"{label} continuation")
    axes[2].set(xlabel="Regressed mass [GeV]", ylabel="Single photons / 40 MeV", xlim=(-0.3, 1))
    axes[2].legend(title="Built-in simulation")


def robustness(regressors, count, axes):
    names = ("All hits", "Clustered hits")
    print("\n| Pileup, noise |", *(f"{name}: MAE | pi0 median |" for name in names), "\n|---|---|---|---|---|")
    for conditions in CONDITIONS:
        decays = simulated(count, seed=2, mass=(0, 1.2), conditions=conditions)
        pions = simulated(count // 2, seed=2, mass=(0.135, 0.135), pt=(20, 35), conditions=conditions)
        cells = [f"{conditions.pileup:.0f}, {1e3 * conditions.noise:.0f} MeV"]
        for name, panel in zip(names, axes, strict=True):
            regressed, peak = (regressors[name].estimate(sample.images).mass for sample in (decays, pions))
            cells += [f"{mae(regressed, decays.mass)[0]:.3f}", f"{np.median(peak):.3f}"]
            panel.stairs(*np.histogram(peak, np.linspace(-0.2, 0.8, 41)), label=cells[0])
            panel.set(xlabel="Regressed mass [GeV]", ylabel=r"$\pi^0$ / 25 MeV", title=name)
        print("|", " | ".join(cells), "|")
    axes[0].legend(title="Pileup, noise")


def heavy(regressor, count, panel):
    print("\n| True mass | Median regressed | Regressed into 0 to 1.2 GeV |\n|---|---|---|")
    for mass in HEAVY:
        regressed = regressor.estimate(simulated(count // 4, seed=3, mass=(mass, mass), pt=(60, 100)).images).mass
        print(f"| {mass:g} GeV | {np.median(regressed):.2f} GeV | {((regressed > 0) & (regressed < 1.2)).mean():.0%} |")
        panel.stairs(*np.histogram(regressed, EDGES), label=f"{mass:g} GeV")
    panel.axvline(1.2, color=style.GREY, linewidth=1)
    panel.set(xlabel="Regressed mass [GeV]", ylabel="Decays / 40 MeV", title="Heavier than training")
    panel.legend(title="True mass", loc="upper left")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decays", type=int, default=120_000, help="to train on")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--test", type=int, default=12_000, help="decays in a test sample")
    parser.add_argument("--checkpoint", type=Path, help="a folder that keeps the trainings")
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    arguments = parser.parse_args()
    batches = image_batches(simulated(arguments.decays, seed=0), simulated(arguments.decays // 5, seed=0, mass=(0, 0)))
    regressors = {
        name: MassRegressor(
            train_regressor(
                batches,
                RegressorTraining(epochs=arguments.epochs, start="random", **changes),
                checkpoint=arguments.checkpoint,
            )
        )
        for name, changes in VARIANTS.items()
    }
    with mpl.rc_context(style.STYLE):
        figure, axes = style.panels(6)
        continuation(regressors, arguments.test, axes[:3])
        robustness(regressors, arguments.test, axes[3:5])
        heavy(regressors["All hits"], arguments.test, axes[5])
        if arguments.plot:
            figure.savefig(arguments.plot, dpi=80)


if __name__ == "__main__":
    main()
