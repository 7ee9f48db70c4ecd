"""Accuracy, speed, linearity and uncertainty coverage of mass regressors on the Geant4 test files.

`regressor_training.py` makes the models.
"""

import argparse
import time
from pathlib import Path

import matplotlib as mpl
import numpy as np
from photon_samples import USED_MASS, mae, median, read

from demitasse.jobs.report import style
from demitasse.models import MassRegressor
from demitasse.models.merged_photon import PhotonNN, ThreeByThree

EDGES = np.linspace(0, USED_MASS, 13)
TOLERANCE = 0.030


def rate(regressor, images, seconds=1.0):
    """Photons a CPU second through `predict`, from dense images, on one thread."""
    arrays = images.dense()[:4000], images.ieta[:4000], images.iphi[:4000]
    regressor.predict(*(array[:100] for array in arrays))
    start, count = time.process_time(), 0
    while time.process_time() - start < seconds:
        count += len(regressor.predict(*arrays))
    return count / (time.process_time() - start)


def response(regressed, true):
    """The median of regressed minus true mass, and its error, in each bin of true mass: (2, bins)."""
    return np.array([median((regressed - true)[np.digitize(true, EDGES) == k]) for k in range(1, len(EDGES))]).T


def coverage(estimate, true, chosen):
    covered = (np.abs(estimate.mass - true) < estimate.uncertainty)[chosen]
    return ", ".join(
        f"{covered[third].mean():.1%}" for third in np.array_split(np.argsort(estimate.uncertainty[chosen]), 3)
    )


def plot(decays, photons, true, path):
    centres, bins = (EDGES[1:] + EDGES[:-1]) / 2, np.digitize(true, EDGES)
    with mpl.rc_context(style.STYLE):
        figure, (bias, resolution, spectrum) = style.panels(3)
        bias.axhspan(-1e3 * TOLERANCE, 1e3 * TOLERANCE, color=style.GREY, alpha=0.2, linewidth=0)
        for (name, estimate), colour in zip(decays.items(), style.COLOURS, strict=False):
            marks = {"fmt": "o-", "markersize": 3, "linewidth": 1, "color": colour, "label": name}
            bias.errorbar(centres, *(1e3 * response(estimate.mass, true)), **marks)
            errors = np.array([mae(estimate.mass[bins == k], true[bins == k]) for k in range(1, len(EDGES))])
            resolution.errorbar(centres, *errors.T, **marks)
            spectrum.stairs(*np.histogram(photons[name].mass, np.linspace(-0.3, 0.9, 25)), color=colour)
        bias.set(xlabel="True mass [GeV]", ylabel="Median regressed - true mass [MeV]")
        resolution.set(xlabel="True mass [GeV]", ylabel="MAE [GeV]", ylim=(0, None))
        spectrum.set(xlabel="Regressed mass [GeV]", ylabel="Single photons / 50 MeV")
        resolution.legend(title="Geant4 simulation", loc="lower right")
        figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with test_decays.root and test_photons.root")
    parser.add_argument("--default", help="our network, trained on the Geant4 training files")
    parser.add_argument("--resnet", help="the paper's, likewise; rates are given as multiples of its rate")
    parser.add_argument("--photon-nn", help="the photon NN, likewise")
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    arguments = parser.parse_args()
    test, singles = (read(arguments.data / f"test_{name}.root") for name in ("decays", "photons"))
    true = test.mass

    paths = {"Default": arguments.default, "Bundled": "builtin", "ResNet": arguments.resnet}
    regressors = {name: MassRegressor.load(path) for name, path in paths.items() if path}
    rates = {name: rate(regressor, test.images) for name, regressor in regressors.items()}
    decays, photons = ({name: one.estimate(s.images) for name, one in regressors.items()} for s in (test, singles))
    if arguments.photon_nn:
        network = PhotonNN.load(arguments.photon_nn)
        decays["Photon NN"], photons["Photon NN"] = (network.estimate(s.variables) for s in (test, singles))

    print("| Model | MAE below 1.2 GeV | Regressed into 0 to 1.2 GeV | Photons a second |\n|---|---|---|---|")
    for name, estimate in (decays | {"3 x 3": ThreeByThree().estimate(test.images)}).items():
        error = "{:.4f} +- {:.4f}".format(*mae(estimate.mass, true)) if name in decays else ""
        efficiency = ((estimate.mass > 0) & (estimate.mass < USED_MASS))[true < USED_MASS].mean()
        speed = f"{rates[name]:,.0f}" if name in rates else ""
        if name in rates and "ResNet" in rates:
            speed += f" ({rates[name] / rates['ResNet']:.0f} x)"
        print(f"| {name} | {error} | {efficiency:.1%} | {speed} |")
    for name, estimate in decays.items():
        bias, error = response(estimate.mass, true)[:, 1:]
        print(f"\n{name}")
        print(
            "  median response, 0.1 to 1.2 GeV [MeV]:",
            *(f"{1e3 * b:+.0f}({1e3 * e:.0f})" for b, e in zip(bias, error, strict=True)),
        )
        print("  bins beyond 30 MeV plus twice the error:", (np.abs(bias) > TOLERANCE + 2 * error).sum())
        print(
            "  single photons in 50 MeV bins from zero:", np.histogram(photons[name].mass, np.linspace(0, 0.5, 11))[0]
        )
        if estimate.uncertainty is not None:
            print("  coverage by thirds of uncertainty, all decays:", coverage(estimate, true, true >= 0))
            print("  the same, true mass below 1.2 GeV:", coverage(estimate, true, true < USED_MASS))
    if arguments.plot:
        plot(decays, photons, true, arguments.plot)


if __name__ == "__main__":
    main()
