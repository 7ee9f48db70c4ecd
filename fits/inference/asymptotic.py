"""CLs limits and significances from the asymptotic formulae of Cowan, Cranmer, Gross and Vitells."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from ...core.arrays import Array
from ...core.errors import FitError
from ..model import BinnedModel
from .likelihood import FARTHEST, Data, Likelihood
from .minimise import Fits, at_strength
from .profile import background_only, best_fit, crossings, unbounded

BANDS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
"""The fluctuations of the background, in sigma, for which a limit is expected."""
_FURTHER = np.geomspace(1.5, 200, 12)
"""The strengths at which a limit is checked to be the last crossing, as multiples of the lowest band."""


@dataclass(frozen=True)
class Limit:
    """Upper limits on the signal strength.

    The median is finite. A band above it, or the observed limit, is infinite where no strength would be excluded.
    """

    expected: tuple[float, ...]
    """At -2, -1, 0, 1 and 2 sigma."""
    observed: float | None
    """None while blind."""
    method: Literal["asymptotic", "toys"]
    confidence_level: float

    @property
    def median(self) -> float:
        return self.expected[2]

    def scaled(self, factor: float) -> "Limit":
        observed = None if self.observed is None else factor * self.observed
        return replace(self, expected=tuple(factor * value for value in self.expected), observed=observed)


def upper_limit(model: BinnedModel, *, confidence_level: float = 0.95) -> Limit:
    """Find the expected and observed CLs limits on the signal strength.

    With observed data, expected limits take the nuisances from the background-only fit, as in pyhf and Combine.
    """
    likelihood, alpha = Likelihood(model), 1 - confidence_level
    null = background_only(likelihood)
    asimov = likelihood.asimov(null.parameters, likelihood.data)
    # One Asimov dataset serves the whole scan, and its best fit is known: the parameters that made it.
    exact = replace(null, nll=np.zeros(1))
    thresholds = BANDS - ndtri(alpha * ndtr(BANDS))
    expected = crossings(likelihood, asimov, exact, thresholds)
    if np.isinf(expected[2]):
        raise unbounded()

    strengths = expected[0] * _FURTHER
    sigmas = np.sqrt(2 * _profile(likelihood, asimov, strengths, null))
    for band, threshold in enumerate(thresholds):
        expected[band] = _last_crossing(expected[band], strengths, sigmas - threshold)
    if np.isinf(expected[2]):
        raise unbounded()
    if model.asimov:
        return Limit(tuple(expected.tolist()), None, "asymptotic", confidence_level)

    best = best_fit(likelihood)
    observed = _observed_limit(likelihood, asimov, null, best, alpha, float(expected[2]))
    q = 2 * np.maximum(_profile(likelihood, likelihood.data, strengths, best) - best.nll, 0.0)
    observed = _last_crossing(observed, strengths, np.log(alpha) - _log_cls(q, sigmas**2))
    return Limit(tuple(expected.tolist()), observed, "asymptotic", confidence_level)


def _profile(likelihood: Likelihood, data: Data, strengths: Array, start: Fits) -> Array:
    """Minus the log likelihood at each strength. A fit that has not converged can only give too much."""
    starts = np.repeat(start.parameters, 2 * len(strengths), axis=0)
    # A second minimum lies where a free normalisation is far from 1.
    starts[len(strengths) :, 1 : likelihood.first_nuisance] *= 4
    rows = len(starts) if likelihood.model.free_norms else len(strengths)
    fits = at_strength(likelihood, data.repeated(rows), np.resize(strengths, rows), starts[:rows])
    return np.asarray(np.maximum(np.nan_to_num(fits.nll, nan=np.inf).reshape(-1, len(strengths)).min(axis=0), 0.0))


def _last_crossing(first: float, strengths: Array, margins: Array) -> float:
    """`first`, unless a larger strength is allowed again. A strength is excluded where its margin is positive."""
    allowed = np.flatnonzero((margins < 0) & (strengths > 1.01 * first))
    if not len(allowed):
        return first
    if (last := allowed[-1]) == len(strengths) - 1:
        return np.inf
    return float(np.interp(0, margins[last : last + 2], strengths[last : last + 2]))


def _log_cls(q: Array, q_asimov: Array) -> Array:
    shift = np.sqrt(np.maximum(q_asimov, 1e-12))
    # Beyond q_asimov the unbounded best fit is negative, and the statistic is linear in it.
    deficit = np.where(q <= q_asimov, np.sqrt(q) - shift, (q - q_asimov) / (2 * shift))
    return np.asarray(log_ndtr(-deficit - shift) - log_ndtr(-deficit))


def _observed_limit(likelihood: Likelihood, asimov: Data, null: Fits, best: Fits, alpha: float, guess: float) -> float:
    both, start = likelihood.data.joined(asimov), np.concatenate([best.parameters, null.parameters])

    @cache
    def log_cls_over_alpha(distance: float) -> float:
        nonlocal start
        fits = at_strength(likelihood, both, best.strength + distance, start).checked("at a fixed signal strength")
        start = fits.parameters
        if fits.nll[0] < best.nll[0] - 0.01:
            raise FitError("The likelihood has several minima. Look for variations whose up and down go the same way.")
        return float(_log_cls(np.maximum(2 * (fits.nll[0] - best.nll[0]), 0.0), 2 * fits.nll[1]) - np.log(alpha))

    low = high = guess
    while log_cls_over_alpha(high) > 0:
        low, high = high, 2 * high
        if high > FARTHEST * likelihood.model.sensitivity:
            return np.inf
    while log_cls_over_alpha(low) <= 0:
        low, high = low / 2, low
        if low < guess / FARTHEST:
            raise FitError("The data lie so far below the background that every signal is excluded. Check the model.")
    return float(best.strength[0] + brentq(log_cls_over_alpha, low, high, xtol=1e-5 * low))


def local_significance(model: BinnedModel) -> float:
    """Find the significance of an excess with the signal's shape, in sigma. It is 0 for a deficit."""
    likelihood = Likelihood(model)
    return float(np.sqrt(max(2 * (background_only(likelihood).nll - best_fit(likelihood).nll)[0], 0.0)))
