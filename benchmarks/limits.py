"""Time the limits, impacts and fit inputs of 20 signal masses, and compare one mass with pyhf."""

import argparse
import time
from collections.abc import Callable

import numpy as np

from demitasse.fits.export import fit_inputs, workspace
from demitasse.fits.inference import infer, toy_limit, upper_limit
from demitasse.fits.model import BinnedModel, Channel, Sample

SIZES = {"small": (1, 30, 10), "large": (3, 100, 30)}
"""Channels, bins a channel, and background nuisances a channel."""


def search_model(mass: float, channels: int, bins: int, nuisances: int, *, observed: bool) -> BinnedModel:
    """A falling spectrum with a free normalisation, and a peak that also leaks into the background."""
    rng = np.random.default_rng(1)
    edges = np.geomspace(250, 1600, bins + 1)
    centres, x = np.sqrt(edges[1:] * edges[:-1]), np.linspace(-1, 1, bins)

    def peak(centre: float, width: float, events: float) -> np.ndarray:
        shape = np.exp(-0.5 * (np.log(centres / centre) / width) ** 2)
        return events * shape / shape.sum()

    made = []
    for year in range(channels):
        background = 20_000 * np.exp(-3.5 * x) / np.exp(-3.5 * x).sum()
        shifts = [background * 0.05 / (1 + k) * np.cos((k + 1) * np.arccos(x)) for k in range(nuisances)]
        shapes = {f"mode_{k}_{year}": (background + shift, background - shift) for k, shift in enumerate(shifts)}
        signal, leak = peak(mass, 0.06, 50), peak(0.97 * mass, 0.1, 10)
        jes = {"jes": (peak(1.02 * mass, 0.06, 52), peak(0.98 * mass, 0.06, 48))}
        norms, free = {"luminosity": 1.025}, f"norm_{year}"
        samples = (
            Sample("signal", signal, signal / 100, jes, norms, signal=True),
            Sample("leak", leak, leak / 500, {}, norms, signal=True, subtracted=True),
            Sample("multijet", background, background / 20, shapes, free_norm=free),
        )
        made.append(Channel(f"year_{year}", edges, samples, rng.poisson(background) if observed else None))
    return BinnedModel(tuple(made))


def seconds(work: Callable[..., object], models: list[BinnedModel]) -> float:
    start = time.perf_counter()
    for model in models:
        if failures := getattr(work(model), "failures", ()):
            raise SystemExit(failures[0])
    return time.perf_counter() - start


def compare_with_pyhf() -> None:
    import pyhf

    model = search_model(600, 1, 15, 5, observed=True)
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-10))
    spec = pyhf.Workspace(workspace(model))
    pdf, limit = spec.model(), upper_limit(model)
    print(f"\npyhf's CLs at our limits ({pdf.config.npars} parameters); 0.05 is agreement")
    for band, strength in enumerate(limit.expected):
        _, expected = pyhf.infer.hypotest(strength, spec.data(pdf), pdf, return_expected_set=True)
        print(f"  expected {band - 2:+d} sigma  {float(expected[band]):.5f}")
    print(f"  observed           {float(pyhf.infer.hypotest(limit.observed, spec.data(pdf), pdf)):.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--pyhf", action="store_true", help="also compare one mass with pyhf")
    options = parser.parse_args()
    print("Seconds for 20 masses: limits with and without systematics, and impacts. Toys are for one mass.")
    print("size   bins  nuisances  blind  unblinded  fit inputs  toy limit")
    for size in options.sizes:
        masses = np.geomspace(300, 1400, 20)
        blind, unblinded = ([search_model(m, *SIZES[size], observed=seen) for m in masses] for seen in (False, True))
        toy_time = f"{seconds(toy_limit, unblinded[-1:]):.2f}" if size == "small" else "-"
        print(
            f"{size:6} {SIZES[size][0] * SIZES[size][1]:4} {len(blind[0].nuisances):10} {seconds(infer, blind):6.2f} "
            f"{seconds(infer, unblinded):10.2f} {seconds(fit_inputs, blind):11.2f} {toy_time:>10}"
        )
    if options.pyhf:
        compare_with_pyhf()


if __name__ == "__main__":
    main()
