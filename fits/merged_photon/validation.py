"""How well an algorithm recovers the true mass of simulated decays. Every decay counts once. Masses are in GeV."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from hist import Hist

from ...core.arrays import Array
from ...core.histograms import Histograms
from .spectrum import Spectrum, SpectrumSlice, nearest_edges, slices

MIN_DECAYS = 10
"""A bin with fewer has NaN."""
BENCHMARK_MASSES = (1.0, 0.4, 0.1)
"""The paper's barely resolved, shower-merged and instrumentally merged regimes."""


@dataclass(frozen=True)
class Profile:
    edges: Array
    values: Array
    errors: Array


@dataclass(frozen=True)
class Accuracy:
    """Over the decays whose true mass is in the range that is used."""

    decays: int
    measured: int
    """Those that got a mass, which the 3x3 algorithm does not give to all."""
    mae: float
    """Over the measured ones."""
    mae_error: float
    efficiency: float
    """The share that is regressed into the range."""


@dataclass(frozen=True)
class Validation:
    overall: Accuracy
    curves: dict[str, Profile]
    """`bias` (median of regressed minus true) and `mae` against `true_mass`, `pt` and `abs_eta`, as in `mae_pt`; `mre`
    and `efficiency` against the true mass; and `coverage` for an algorithm that predicts an uncertainty."""
    response: Hist
    """Regressed against true mass."""
    photons: Spectrum
    heavy: list[SpectrumSlice]
    """Decays above the range that is used: inside the training's range, and beyond it."""
    near_mass: dict[float, Hist]
    """Regressed mass against pT, at those of the benchmark masses that the sample has, and at 0 for photons."""


def accuracy(histograms: Histograms, mass_range: tuple[float, float]) -> Accuracy:
    """`histograms` are one algorithm's, from the validation fill."""
    regressed = slices(histograms["mass_true_mass_pt"].project(0, 1), mass_range)[0].spectrum
    counts = histograms["residual_true_mass"].project(1)
    mae = mean_curve(histograms["absolute_error_true_mass"], counts, mass_range)
    return Accuracy(
        decays=round(regressed.total),
        measured=round(Spectrum.of(counts).rebinned(mass_range).values[0]),
        mae=float(mae.values[0]),
        mae_error=float(mae.errors[0]),
        efficiency=share_within(regressed, mass_range),
    )


def share_within(spectrum: Spectrum, mass_range: tuple[float, float]) -> float:
    return float(spectrum.rebinned(mass_range).values[0] / spectrum.total) if spectrum.total else np.nan


def validate(histograms: Histograms, *, mass_range: tuple[float, float], trained_up_to: float) -> Validation:
    """`histograms` are one algorithm's, from the validation fill."""
    decays = histograms["mass_true_mass_pt"]
    response, true_edges = decays.project(0, 1), decays.axes[1].edges
    masses = true_edges[nearest_edges(true_edges, np.linspace(max(mass_range[0], 0), mass_range[1], 13))]
    curves = {}
    for variable, merge in (("true_mass", 0), ("pt", 1), ("abs_eta", 5)):
        residuals = histograms[f"residual_{variable}"]
        edges = residuals.axes[1].edges[::merge] if merge else masses
        curves[f"bias_{variable}"] = median_curve(residuals, edges)
        curves[f"mae_{variable}"] = mean_curve(histograms[f"absolute_error_{variable}"], residuals.project(1), edges)
    # The mean relative error diverges in a bin that reaches down to zero mass.
    measured = histograms["residual_true_mass"].project(1)
    curves["mre"] = mean_curve(histograms["relative_error_true_mass"], measured, masses[masses > 0])
    low, high = nearest_edges(response.axes[0].edges, mass_range)
    curves["efficiency"] = mean_curve(response[int(low) : int(high) : sum, :], response.project(1), masses)
    if "uncertainty" in histograms and histograms["uncertainty"].values().sum() >= 3 * MIN_DECAYS:
        curves["coverage"] = coverage_by_thirds(histograms["uncertainty_covers"], histograms["uncertainty"])

    half = true_edges[1] - true_edges[0]
    windows = {mass: nearest_edges(true_edges, (mass - half, mass + half)).tolist() for mass in BENCHMARK_MASSES}
    near = {mass: decays[:, at[0] : at[1] : sum, :] for mass, at in windows.items() if len(at) == 2}
    near[0.0] = histograms["photon_mass_pt"]
    heavy = slices(response, (mass_range[1], max(trained_up_to, mass_range[1]), np.inf))
    return Validation(
        overall=accuracy(histograms, mass_range),
        curves=curves,
        response=response,
        photons=Spectrum.of(histograms["photon_mass_pt"]),
        heavy=[part for part in heavy if part.spectrum.total >= MIN_DECAYS],
        near_mass={mass: found for mass, found in near.items() if found.sum(flow=True).value >= MIN_DECAYS},
    )


def mean_curve(totals: Hist, counts: Hist, edges: Sequence[float] | Array) -> Profile:
    """The mean of a quantity in bins of the first axis. `totals` was filled with that quantity as the weight."""
    summed, entries = Spectrum.of(totals).rebinned(edges), Spectrum.of(counts).rebinned(edges).values
    entries = np.where(entries >= MIN_DECAYS, entries, np.nan)
    mean = summed.values / entries
    return Profile(summed.edges, mean, np.sqrt(np.maximum(summed.errors**2 / entries - mean**2, 0) / (entries - 1)))


def median_curve(histogram: Hist, edges: Sequence[float] | Array) -> Profile:
    """The median of the first axis in bins of the second. Its error is the distance that half root N ranks span."""

    def median(part: SpectrumSlice) -> tuple[float, float]:
        if part.spectrum.total < MIN_DECAYS:
            return np.nan, np.nan
        half = 0.5 / np.sqrt(part.spectrum.total)
        low, middle, high = part.spectrum.quantiles((0.5 - half, 0.5, 0.5 + half))
        return middle, (high - low) / 2

    stored = histogram.axes[1].edges
    values, errors = np.reshape([median(part) for part in slices(histogram, edges)], (-1, 2)).T
    return Profile(stored[nearest_edges(stored, edges)], values, errors)


def coverage_by_thirds(covered: Hist, counts: Hist) -> Profile:
    """The share of decays whose interval holds the truth, in thirds of the predicted uncertainty."""
    uncertainties = Spectrum.of(counts)
    filled = np.flatnonzero(uncertainties.values)
    ends = uncertainties.edges[[filled[0], filled[-1] + 1]]
    return mean_curve(covered, counts, [ends[0], *uncertainties.quantiles((1 / 3, 2 / 3)), ends[1]])
