"""The profile likelihood along the signal strength."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from ..model import MAX_FREE_NORM, BinnedModel
from .likelihood import FARTHEST, STRENGTH, Data, Likelihood
from .minimise import Fits, at_strength, minimise

_PRECISION = 1e-4
"""Of a crossing, relative to its distance from the best fit."""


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
    """Fit the data with the signal strength held at zero."""
    return at_strength(likelihood, likelihood.data, 0.0, likelihood.nominal).checked("without signal")


def require_norms_in_range(model: BinnedModel, fit: Fits) -> None:
    for name, value in zip(model.free_norms, fit.parameters[0, 1:], strict=False):
        if value >= MAX_FREE_NORM:
            raise FitError(f"The fit needs {name!r} above {MAX_FREE_NORM:g}: the data are far from the background.")


def best_fit(likelihood: Likelihood, *, negative_signal: bool = False) -> Fits:
    """Fit the data with a free signal strength.

    Under a large signal the background-only fit is far off and can lead to a false minimum, hence two starts.
    """
    data, nominal = likelihood.data, likelihood.nominal
    null = at_strength(likelihood, data, nominal[STRENGTH], nominal)
    signal = np.maximum(np.concatenate([channel.signal for channel in likelihood.model.channels]), 0.0)
    excess = nominal.copy()
    excess[STRENGTH] += max(signal @ (data.counts[0] - likelihood.background), 0.0) / (signal @ signal or 1.0)
    fits = minimise(likelihood, data.repeated(2), np.array([null.parameters[0], excess]))
    best = fits[[int(np.argmin(np.where(fits.converged, fits.nll, fits.nll + 0.01)))]]
    if negative_signal and best.strength[0] == 0:
        best = minimise(likelihood, data, best.parameters, negative_signal=True)
    if best.strength[0] >= likelihood.upper[STRENGTH]:
        raise unbounded()
    require_norms_in_range(likelihood.model, best)
    return best.checked("of the signal strength")


def assumed_signal(likelihood: Likelihood, strength: float) -> tuple[Data, Array]:
    """Asimov data with that signal strength, and the parameters that give them, (1, parameters)."""
    parameters = likelihood.nominal[None].copy()
    parameters[0, STRENGTH] = strength
    counts = np.maximum(likelihood.evaluate(parameters, likelihood.data).prediction, 0.0)
    return replace(likelihood.data, counts=counts), parameters


def unbounded() -> FitError:
    return FitError(
        "The data cannot bound the signal strength: the signal's own uncertainty lets it vanish. "
        "Use a signal sample with more events in the fitted bins."
    )


def crossings(likelihood: Likelihood, data: Data, best: Fits, sigmas: Array) -> Array:
    """The strengths at which sqrt(2 x the profile's rise) is abs(sigmas); below the best fit for negative `sigmas`.

    They are infinite where the profile levels off first, as it does for a signal of few simulated events.
    Newton steps on logarithms, where the profile is nearly a straight line for any normalisation, within a bracket.
    """
    unit = likelihood.model.sensitivity
    data, start = data.repeated(len(sigmas)), best.parameters
    side, position = np.sign(sigmas), np.log(np.abs(sigmas) * unit)
    low, high = np.full(len(sigmas), -np.inf), np.full(len(sigmas), np.inf)
    for count in range(80):
        offset = side * np.exp(position)
        fits = at_strength(likelihood, data, best.strength + offset, start).checked("at a fixed signal strength")
        rise = np.maximum(fits.nll - best.nll, 1e-12)
        miss = np.log(2 * rise / sigmas**2)
        low, high = np.where(miss < 0, position, low), np.where(miss < 0, high, position)
        slope = np.maximum(fits.gradient[:, STRENGTH] * offset / rise, 1e-6)
        step = np.clip(-miss / slope, -1.5, 1.5)
        settled = ((np.abs(step) < _PRECISION) & (np.abs(miss) < 0.01)) | (high - low < _PRECISION)
        never = low > np.log(FARTHEST * unit)
        settled |= never
        if settled.all():
            distance = np.where(never, np.inf, np.exp(np.clip(position + step, low, high)))
            return np.asarray(best.strength + side * distance)
        inside = (low <= position + step) & (position + step <= high)
        if count >= 8 and count % 2:
            # Newton steps crawl where a subtraction empties a bin and the profile turns into a wall.
            inside &= np.isinf(high - low)
        position = np.where(settled, position, np.where(inside, position + step, (low + high) / 2))
        start = fits.parameters
    raise FitError("The scan of the signal strength did not converge. The likelihood may have several minima.")
