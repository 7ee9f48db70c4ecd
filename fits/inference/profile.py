"""The profile likelihood along the signal strength."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from .likelihood import STRENGTH, Data, Likelihood
from .minimise import Fits, at_strength, minimise

_PRECISION = 1e-4
"""Of a crossing, relative to its distance from the best fit."""
FARTHEST = 1e5
"""No limit is sought beyond this many times the model's `sensitivity`."""


@dataclass(frozen=True)
class Estimate:
    value: float
    up: float
    down: float
    """The distances to the ends of the 68 % interval; both positive."""

    @property
    def error(self) -> float:
        return (self.up + self.down) / 2

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, factor * self.up, factor * self.down)


def background_only(likelihood: Likelihood) -> Fits:
    return at_strength(likelihood, likelihood.data, 0.0, likelihood.nominal).checked("without signal")


def best_fit(likelihood: Likelihood, *, negative_signal: bool = False) -> Fits:
    start = background_only(likelihood).parameters
    fit = minimise(likelihood, likelihood.data, start, negative_signal=negative_signal)
    return fit.checked("of the signal strength")


def unbounded() -> FitError:
    return FitError(
        "The data cannot bound the signal strength: the signal's own uncertainty lets it vanish. "
        "Use a signal sample with more events in the fitted bins."
    )


def crossings(likelihood: Likelihood, data: Data, best: Fits, sigmas: Array) -> Array:
    """The strengths at which sqrt(2 x the profile's rise) is abs(sigmas); below the best fit for negative `sigmas`.

    Newton steps on logarithms, where the profile is nearly a straight line for any normalisation, within a bracket.
    """
    unit = likelihood.model.sensitivity
    data, start = data.repeated(len(sigmas)), best.parameters
    side, position = np.sign(sigmas), np.log(np.abs(sigmas) * unit)
    low, high = np.full(len(sigmas), -np.inf), np.full(len(sigmas), np.inf)
    for _ in range(80):
        offset = side * np.exp(position)
        fits = at_strength(likelihood, data, best.strength + offset, start).checked("at a fixed signal strength")
        rise = np.maximum(fits.nll - best.nll, 1e-12)
        miss = np.log(2 * rise / sigmas**2)
        low, high = np.where(miss < 0, position, low), np.where(miss < 0, high, position)
        slope = np.maximum(fits.gradient[:, STRENGTH] * offset / rise, 1e-6)
        step = np.clip(-miss / slope, -1.5, 1.5)
        settled = ((np.abs(step) < _PRECISION) & (np.abs(miss) < 0.01)) | (high - low < _PRECISION)
        if settled.all():
            return np.asarray(best.strength + side * np.exp(np.clip(position + step, low, high)))
        if (low > np.log(FARTHEST * unit)).any():
            raise unbounded()
        inside = (low <= position + step) & (position + step <= high)
        position = np.where(settled, position, np.where(inside, position + step, (low + high) / 2))
        start = fits.parameters
    raise FitError("The scan of the signal strength did not converge. The likelihood may have several minima.")
