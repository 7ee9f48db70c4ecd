"""A Gaussian plus a quadratic, fitted near a meson's peak."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from iminuit import Minuit
from scipy.optimize import approx_fprime
from scipy.special import chdtrc, ndtr, xlogy

from ...core.arrays import Array
from .settings import PeakWindow
from .spectrum import Spectrum

_MIN_BINS = 10


@dataclass(frozen=True)
class Peak:
    """Masses are in GeV."""

    position: float
    position_error: float
    width: float
    """The Gaussian's standard deviation."""
    width_error: float
    chi_square: float
    degrees_of_freedom: int
    edges: Array
    """The fitted bins."""
    signal: Array
    """The Gaussian in each bin."""
    background: Array

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.degrees_of_freedom, self.chi_square))


@dataclass(frozen=True)
class NoFit:
    """Stands where a number would, and says why there is none."""

    reason: str
    too_thin: bool = False
    """Whether nothing was tried for want of entries."""


NOT_CONVERGED = NoFit("the fit did not converge")


def fit_range(spectrum: Spectrum, window: PeakWindow) -> tuple[float, float]:
    """Centred on the highest bin of the search range, after averaging over five so that noise does not choose it."""
    smooth = np.convolve(spectrum.values, np.ones(5), "same")
    searched = (spectrum.centres >= window.search[0]) & (spectrum.centres <= window.search[1])
    highest = spectrum.centres[np.where(searched, smooth, -np.inf).argmax()]
    return max(highest - window.half_width, window.lowest), highest + window.half_width


def fit_peak(
    spectrum: Spectrum,
    *,
    within: tuple[float, float],
    search: tuple[float, float],
    min_entries: int,
    min_significance: float,
    reference: Peak | None = None,
) -> Peak | NoFit:
    """A binned Poisson fit, with weighted entries scaled to their effective number. Errors come from MINOS.

    With a `reference`, they are widened until the peak lies no more errors from it than the likelihood ratio says.
    """
    near = spectrum.within(*within)
    if len(near.values) < _MIN_BINS:
        return NoFit(f"the window has {len(near.values)} stored bins, and a fit needs {_MIN_BINS}")
    entries = near.inside.effective_entries
    if entries < min_entries:
        return NoFit(f"too thin: {entries:.0f} entries, and a fit needs {min_entries}", too_thin=True)
    weight = near.values.sum() / entries
    counts = np.maximum(near.values / weight, 0)
    edges, span = near.edges, near.edges[-1] - near.edges[0]
    # Bernstein's form, whose coefficients can be kept positive: a quadratic that dips below zero mimics a peak.
    t = (near.centres - edges[0]) / span
    quadratic = np.stack([(1 - t) ** 2, 2 * t * (1 - t), t**2], axis=1) * counts.mean()

    def gaussian(parameters: Array) -> Array:
        position, width, share = parameters[3:]
        below = ndtr((edges - position) / width)
        return np.asarray(share * entries * (below[1:] - below[:-1]))

    def both(parameters: Array) -> Array:
        return np.asarray(quadratic @ parameters[:3] + gaussian(parameters))

    flat = _minimised(counts, lambda p: quadratic @ p, [1, 1, 1], [(0, None)] * 3)
    start = [0.3, 0.3, 0.3, np.clip(near.centres[np.convolve(counts, np.ones(5), "same").argmax()], *search)]
    limits = [*[(0, None)] * 3, (edges[0], edges[-1]), ((edges[1] - edges[0]) / 2, span / 2), (0, None)]
    fit = _minimised(counts, both, [*start, span / 8, 0.7], limits)
    best = np.array(fit.values)
    # The position and the width are free to chase a fluctuation, so the Gaussian counts as three parameters.
    if chdtrc(3, max(flat.fval - fit.fval, 0)) > ndtr(-min_significance):
        return NoFit("no significant peak")
    if not fit.valid:
        return NOT_CONVERGED
    if not search[0] <= best[3] <= search[1]:
        return NoFit(f"no peak between {search[0]:g} and {search[1]:g} GeV")
    inflation = _shape_inflation(counts, both, fit)
    fit.minos(3, 4)
    position, width = fit.merrors.values()
    if not all(end.is_valid and not (end.at_lower_limit or end.at_upper_limit) for end in (position, width)):
        return NoFit("the fit does not bound the peak's position and width")
    errors = {3: (position.upper - position.lower) / 2, 4: (width.upper - width.lower) / 2}
    if reference:
        # A thin slice may settle on the peak's core, with a small error there and a likelihood that is flat beyond.
        shape = [*start[:3], reference.position, reference.width, 0.5]
        for index in errors:
            distance = abs(best[index] - shape[index])
            if distance > errors[index]:
                held = _minimised(counts, both, shape, limits, fixed=index)
                errors[index] = max(errors[index], distance / np.sqrt(max(held.fval - fit.fval, 1)))
    return Peak(
        position=float(best[3]),
        position_error=inflation[3] * errors[3],
        width=float(best[4]),
        width_error=inflation[4] * errors[4],
        chi_square=fit.fval,
        degrees_of_freedom=len(counts) - len(best),
        edges=edges,
        signal=weight * gaussian(best),
        background=weight * quadratic @ best[:3],
    )


def _shape_inflation(counts: Array, model: Callable[[Array], Array], fit: Minuit) -> list[float]:
    """How much more each parameter scatters than the likelihood says, because a real peak is not a Gaussian.

    It is the sandwich estimate of the error over the plain one, and never below 1.
    """
    best, covariance = np.array(fit.values), np.array(fit.covariance)
    scores = approx_fprime(best, model) / (model(best)[:, None] + 1e-9)
    sandwich = counts @ (scores @ covariance) ** 2
    return [max(float(ratio), 1.0) for ratio in np.sqrt(sandwich / np.maximum(np.diag(covariance), 1e-300))]


def _minimised(
    counts: Array,
    model: Callable[[Array], Array],
    start: list[float],
    limits: list[tuple[float, float | None]],
    fixed: int | None = None,
) -> Minuit:
    saturated = float((xlogy(counts, counts) - counts).sum())

    def deviance(parameters: Array) -> float:
        expected = model(parameters) + 1e-9
        return 2 * float(expected.sum() - counts @ np.log(expected) + saturated)

    minuit = Minuit(deviance, np.array(start, float))
    minuit.limits = limits
    if fixed is not None:
        minuit.fixed[fixed] = True
    return minuit.migrad()
