"""Time the bump hunt, and check that its global p-values are uniform over background-only datasets."""

import argparse
import time
from typing import Any

import numpy as np
from scipy import stats

from demitasse.fits.inference import BumpHuntSettings, hunt_bumps
from demitasse.fits.model import Sample

SIZES = {"small": (12, 25, 2_000), "large": (60, 60, 200_000)}
"""Cells of x, bins of y, and background events."""


def simulate(rng: np.random.Generator, cells: int, bins: int, events: float, *, honest: bool = True) -> dict[str, Any]:
    """The arguments of `hunt_bumps` for one experiment, with its own data, template events and true nuisances.

    The template is ten times the data's events, with weights that scatter, and 20 % too high. Each window is three
    cells wide and starts one cell after the last. Unless `honest`, the hunt is not told of any uncertainty.
    """
    x, y = np.meshgrid(np.linspace(0, 1, cells), np.linspace(0, 1, bins), indexing="ij")
    truth = np.exp(-3 * x - 8 * y)
    truth *= events / truth.sum()
    modes = {"tilt": 0.25 * y, "bend": 0.1 * np.cos(2 * np.pi * y), "twist": 0.3 * x * y}
    source = rng.poisson(10 * truth)
    weights = rng.gamma(4.0, 0.12 / 4, source.sum())
    cell = np.repeat(np.arange(truth.size), source.ravel())
    yields, variances = (np.bincount(cell, weights**k, truth.size).reshape(truth.shape) for k in (1, 2))
    shapes = {name: (yields * (1 + mode), yields * (1 - mode)) for name, mode in modes.items()}
    actual = truth * np.maximum(1 + sum(rng.standard_normal() * mode for mode in modes.values()), 0)
    x_edges = 50.0 + 10 * np.arange(cells + 1)
    return {
        "background": Sample("multijet", yields, variances, shapes) if honest else Sample("multijet", yields),
        "observed": rng.poisson(actual),
        "x_edges": x_edges,
        "y_edges": np.linspace(1300, 4300, bins + 1),
        "windows": list(zip(x_edges[:-3], x_edges[3:], strict=True)),
    }


def global_p_values(
    datasets: int, toys: int, cells: int, bins: int, events: float, *, honest: bool, seed: int = 0
) -> np.ndarray:
    rng, settings = np.random.default_rng(seed), BumpHuntSettings(toys=toys)
    hunts = (
        hunt_bumps(**simulate(rng, cells, bins, events, honest=honest), settings=settings, seed=1000 + k, fit=False)
        for k in range(datasets)
    )
    return np.array([(hunt.exceeding + 1) / (hunt.toys + 1) for hunt in hunts])


def tail(inputs: dict[str, Any], few: int, many: int) -> list[tuple[float, float]]:
    """Global significances that 100 and 10 of `many` toys reach, each beside its extrapolation from `few` others."""
    small, large = (hunt_bumps(**inputs, settings=BumpHuntSettings(toys=toys), fit=False) for toys in (few, many))
    largest = np.sort(large.toy_significances[few:])[::-1]
    p_values = [(rank / len(largest), np.exp(small.extrapolated_log_p(largest[rank - 1]))) for rank in (100, 10)]
    return [(stats.norm.isf(true), stats.norm.isf(extrapolated)) for true, extrapolated in p_values]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uniformity", type=int, metavar="DATASETS", help="check the p-values, and time nothing")
    parser.add_argument("--extrapolation", type=int, metavar="TOYS", help="check the tail against so many toys")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.extrapolation:
        print("events  toys' global sigma  extrapolated from 10,000")
        for events in (100, 2_000, 50_000):
            inputs = simulate(np.random.default_rng(options.seed), *SIZES["small"][:2], events)
            for from_toys, extrapolated in tail(inputs, 10_000, options.extrapolation):
                print(f"{events:6}  {from_toys:18.2f}  {extrapolated:.2f}", flush=True)
        return
    if datasets := options.uniformity:
        print("events  uncertainties  KS p   share below 0.01  0.05   0.5")
        for events, honest in ((100, True), (2_000, True), (50_000, True), (2_000, False)):
            p = global_p_values(datasets, 499, *SIZES["small"][:2], events, honest=honest, seed=options.seed)
            shares = "  ".join(f"{np.mean(p <= level):.3f}" for level in (0.01, 0.05, 0.5))
            told = "included" if honest else "left out"
            print(f"{events:6}  {told:13}  {stats.kstest(p, 'uniform').pvalue:<8.2g}       {shares}", flush=True)
        return
    print("size   windows  bins  toys   seconds")
    for size, (cells, bins, events) in SIZES.items():
        inputs, start = simulate(np.random.default_rng(0), cells, bins, events), time.perf_counter()
        hunt = hunt_bumps(**inputs)
        print(f"{size:6} {len(hunt.windows):7} {bins:5} {hunt.toys:6} {time.perf_counter() - start:8.2f}")


if __name__ == "__main__":
    main()
