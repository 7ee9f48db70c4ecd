"""Whether a peak keeps its position and width from slice to slice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from hist import Hist
from scipy.special import chdtrc, ndtri

from ...core.arrays import Array
from .peaks import NoFit, Peak, fit_in_best_window, fit_peak
from .settings import PeakSettings, PeakWindow
from .spectrum import Spectrum, SpectrumSlice, slices

Verdict = Literal["stable", "varies", "errors too large to tell"]
_FALSE_ALARMS = 0.025
"""The chance that a stable peak is said to vary, in either direction and in any of its slices."""


@dataclass(frozen=True)
class Drift:
    """One quantity over the fitted slices."""

    mean: float
    """The best constant, in GeV."""
    chi_square: float
    """Against that constant."""
    degrees_of_freedom: int
    largest: float
    """The largest relative deviation from the constant."""
    largest_error: float
    tolerance: float
    verdict: Verdict

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.degrees_of_freedom, self.chi_square))


@dataclass(frozen=True)
class Trend:
    """A peak against one variable. With fewer than two fitted slices there are no variations."""

    fits: dict[str, Peak | NoFit]
    """By the slice's label."""
    position: Drift | None
    width: Drift | None


@dataclass(frozen=True)
class Stability:
    inclusive: Peak | NoFit
    trends: dict[str, Trend]
    """By variable."""


def variation(values: Array, errors: Array, *, tolerance: float) -> Drift:
    """`stable` needs every slice within `tolerance` by its error, and `varies` one slice significantly beyond it."""
    mean = float(np.average(values, weights=errors**-2))
    deviations = np.abs(values / mean - 1)
    # Each slice is part of the mean, which makes its deviation less uncertain than its value.
    relative = np.sqrt(errors**2 - 1 / (errors**-2).sum()) / abs(mean)
    verdict: Verdict = "errors too large to tell"
    if (deviations + relative < tolerance).all():
        verdict = "stable"
    elif (deviations + ndtri(_FALSE_ALARMS / 2 / len(values)) * relative > tolerance).any():
        verdict = "varies"
    worst = deviations.argmax()
    chi_square = float((((values - mean) / errors) ** 2).sum())
    return Drift(
        mean, chi_square, len(values) - 1, float(deviations[worst]), float(relative[worst]), tolerance, verdict
    )


def stability(
    inclusive: Spectrum,
    sliced: Mapping[str, Mapping[str, Spectrum]],
    *,
    window: PeakWindow,
    settings: PeakSettings,
) -> Stability:
    """Fit the whole sample, then each slice of each variable over the same bins."""
    whole = fit_in_best_window(
        inclusive, window, min_entries=settings.min_entries, min_significance=settings.min_significance
    )

    def fit(spectrum: Spectrum) -> Peak | NoFit:
        if isinstance(whole, NoFit):
            return NoFit("the whole sample has no fit")
        return fit_peak(
            spectrum,
            within=(whole.edges[0], whole.edges[-1]),
            search=window.search,
            min_entries=settings.min_entries,
            min_significance=settings.min_slice_significance,
            reference=whole,
        )

    def trend(spectra: Mapping[str, Spectrum]) -> Trend:
        fits = {label: fit(spectrum) for label, spectrum in spectra.items()}
        found = [(p.position, p.position_error, p.width, p.width_error) for p in fits.values() if isinstance(p, Peak)]
        if len(found) < 2:
            return Trend(fits, None, None)
        positions, position_errors, widths, width_errors = np.transpose(found)
        return Trend(
            fits,
            variation(positions, position_errors, tolerance=settings.position_tolerance),
            variation(widths, width_errors, tolerance=settings.width_tolerance),
        )

    return Stability(whole, {variable: trend(spectra) for variable, spectra in sliced.items()})


def equal_periods(mass_against_run: Hist, count: int) -> Sequence[SpectrumSlice]:
    """Up to `count` consecutive ranges of runs with about as many entries each."""
    entries, edges = mass_against_run.values(flow=True)[:, 1:-1].sum(axis=0), mass_against_run.axes[1].edges
    filled = np.flatnonzero(entries)
    if len(filled) == 0:
        return []
    middles = (np.cumsum(entries) - entries / 2)[filled]
    _, firsts = np.unique((count * middles / entries.sum()).astype(int), return_index=True)
    return slices(mass_against_run, edges[[*filled[firsts], filled[-1] + 1]])
