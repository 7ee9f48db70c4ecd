"""The scale and smearing of the mass from a likelihood that counts the statistics of both samples.

Smearing smooths a template's noise, which a plain fit takes for better agreement. So both samples are counted in
bins with soft, Gaussian edges, and the smearing is the difference between the two softnesses: if data are the
simulation scaled and smeared, the expected shares of the bins agree exactly, whatever the spectrum. The likelihood is
the Gaussian one of their differences, with both samples' covariances at each point.

Its parameter is the squared smearing, which may go negative (data narrower than simulation) and in which it is
parabolic. The boundary at zero is imposed afterwards.
"""

from dataclasses import dataclass

import numpy as np
from iminuit import Minuit
from scipy.optimize import brentq
from scipy.special import chdtrc, ndtr

from ...core.arrays import Array
from ...core.errors import FitError
from .scan import SCALE_LIMITS
from .shifts import extrapolation
from .spectrum import Spectrum

_LEVEL = float(ndtr(1) - ndtr(-1))
_MIN_BIN_PROBES = 30
"""Enough for a bin's count to be Gaussian."""


@dataclass(frozen=True)
class ScaleAndSmear:
    """Data look like simulation with m -> N(scale x m, smear). Intervals are at 68 %, and the smearing is in GeV."""

    scale: float
    scale_interval: tuple[float, float]
    smear: float
    smear_interval: tuple[float, float]
    scale_error: float
    """Without the boundary, as are the next three."""
    squared_smear: float
    """GeV^2. Negative where data are narrower than the scaled simulation."""
    squared_smear_error: float
    correlation: float
    """Between the scale and the squared smearing."""
    chi_square: float
    """At the best physical point."""
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.degrees_of_freedom, self.chi_square))

    def variations(self) -> dict[str, tuple[float, float]]:
        """(scale, smear) for three independent nuisance parameters. Two together carry the fit's correlation.

        `smear` moves to the ends of its interval and takes the scale along. `scale` is the error that remains.
        """
        remaining = self.scale_error * float(np.sqrt(1 - self.correlation**2))
        slope = self.correlation * self.scale_error / self.squared_smear_error
        down, up = ((self.scale + slope * (end**2 - self.smear**2), end) for end in self.smear_interval)
        return {
            "nominal": (self.scale, self.smear),
            "scale_up": (self.scale + remaining, self.smear),
            "scale_down": (self.scale - remaining, self.smear),
            "smear_up": up,
            "smear_down": down,
        } | extrapolation(self.scale, self.smear, self.scale_error)


def fit_scale_and_smear(data: Spectrum, simulation: Spectrum, *, mass_range: tuple[float, float]) -> ScaleAndSmear:
    """Both spectra have the same fine, equal bins. Probes below and above `mass_range` count as one bin each."""
    softness = _softness(data, simulation)
    edges = _soft_edges(data, simulation, mass_range, spacing=1.5 * softness)
    merge = max(int(softness / 6 / (data.edges[1] - data.edges[0])), 1)
    observed, simulated = (_Probes.of(sample.rebinned(sample.edges[::merge])) for sample in (data, simulation))

    def chi_square(scale: float, excess: float) -> float:
        """`excess` is the squared smearing in units of the squared softness."""
        common = (1 + np.hypot(1, excess)) / 2
        seen, seen_covariance = observed.shares_below(edges, 1, softness * np.sqrt(common - excess / 2))
        expected, covariance = simulated.shares_below(edges, scale, softness * np.sqrt(common + excess / 2))
        return float((seen - expected) @ np.linalg.solve(seen_covariance + covariance, seen - expected))

    minuit = Minuit(chi_square, scale=1.0, excess=0.0)
    minuit.errors = 0.01, 0.1
    minuit.limits["scale"] = SCALE_LIMITS
    minuit.migrad().hesse()
    if not (minuit.valid and minuit.accurate) or minuit.fmin.has_parameters_at_limit:
        raise FitError("the likelihood has no clear minimum: the samples differ by more than a scale and a smearing")

    (scale, excess), (scale_error, excess_error) = minuit.values, minuit.errors
    correlation = float(minuit.covariance.correlation()[0, 1])
    pull = excess / excess_error
    best, low, high = (scale + scale_error * shift for shift in _profiled_shifts(pull, correlation))
    squared_error = excess_error * softness**2
    smear_low, smear_high = (float(np.sqrt(end * squared_error)) for end in unified_interval(pull))
    return ScaleAndSmear(
        scale=best,
        scale_interval=(low, high),
        smear=softness * float(np.sqrt(max(excess, 0))),
        smear_interval=(smear_low, smear_high),
        scale_error=scale_error,
        squared_smear=excess * softness**2,
        squared_smear_error=squared_error,
        correlation=correlation,
        chi_square=chi_square(best, max(excess, 0)),
        degrees_of_freedom=len(edges) - 2,
    )


def unified_interval(measured: float) -> tuple[float, float]:
    """Feldman and Cousins' 68 % interval for a mean that cannot be negative, measured with unit error.

    >>> [round(end, 2) for end in unified_interval(1.0)]
    [0.24, 2.0]
    """
    best = max(measured, 0.0)

    def excess_probability(mean: float) -> float:
        """How far the chance of a better likelihood ratio than the measured one exceeds the level."""
        statistic = max((measured - mean) ** 2 - (measured - best) ** 2, 0.0)
        root = np.sqrt(statistic)
        downwards = root if root <= mean else (statistic + mean**2) / (2 * mean)
        return float(ndtr(root) + ndtr(downwards) - 1 - _LEVEL)

    tiny = 1e-9
    low = brentq(excess_probability, tiny, best) if best > tiny and excess_probability(tiny) > 0 else 0.0
    return low, brentq(excess_probability, best + tiny, best + 2)


def _profiled_shifts(pull: float, correlation: float) -> tuple[float, float, float]:
    """The scale's best value and interval with the smearing profiled over its physical range, in errors from the free
    minimum, whose squared smearing is `pull` errors above zero."""
    best = -correlation * min(pull, 0)

    def rise(shift: float) -> float:
        return shift**2 + min(pull + correlation * shift, 0) ** 2 / (1 - correlation**2) - min(pull, 0) ** 2 - 1

    return best, brentq(rise, best - 2, best), brentq(rise, best, best + 2)


@dataclass(frozen=True)
class _Probes:
    masses: Array
    weights: Array
    """They sum to one."""
    squared_weights: Array

    @classmethod
    def of(cls, spectrum: Spectrum) -> "_Probes":
        unit, filled = spectrum.scaled(1 / spectrum.total), spectrum.counts.variances > 0
        masses = np.concatenate([[-np.inf], spectrum.centres, [np.inf]])
        return cls(masses[filled], unit.counts.values[filled], unit.counts.variances[filled])

    def shares_below(self, edges: Array, scale: float, softness: float) -> tuple[Array, Array]:
        """The share of the scaled probes below each soft edge, and the covariance of these shares."""
        below = ndtr((edges[:, None] - scale * self.masses) / softness)
        shares = below @ self.weights
        deviations = below - shares[:, None]
        return shares, (deviations * self.squared_weights) @ deviations.T


def _softness(data: Spectrum, simulation: Spectrum) -> float:
    """GeV. Its square stays well above the error of the squared smearing, which falls as one over root N.

    Edges sharper than a third of the spectrum's width add noise to the likelihood, and no precision.
    """
    lower, upper = simulation.quantiles((0.25, 0.75))
    probes = 1 / (1 / data.effective_entries + 1 / simulation.effective_entries)
    return float(max((upper - lower) / 1.349 * max(3.3 * probes**-0.25, 0.35), 3 * (data.edges[1] - data.edges[0])))


def _soft_edges(data: Spectrum, simulation: Spectrum, mass_range: tuple[float, float], *, spacing: float) -> Array:
    """Edges at least `spacing` apart, with enough probes of both samples between them and to either side."""

    def enough(start: int, stop: int | None) -> bool:
        parts = (sample.counts[start:stop].effective_entries for sample in coarse)
        return min(parts) >= _MIN_BIN_PROBES

    wanted = np.linspace(*mass_range, int(np.clip((mass_range[1] - mass_range[0]) / spacing, 1, 120)) + 1)
    coarse = data.rebinned(wanted), simulation.rebinned(wanted)
    kept, start = [], 0
    for stop, edge in enumerate(coarse[0].edges, 1):
        if enough(start, stop) and enough(stop, None):
            kept.append(edge)
            start = stop
    if len(kept) < 3:
        raise FitError(
            f"too few probes lie between {mass_range[0]:g} and {mass_range[1]:g} GeV to tell a scale from a smearing"
        )
    return np.array(kept)
