"""A Gaussian plus a quadratic, fitted near a meson's peak."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from iminuit import Minuit
from scipy.optimize import approx_fprime, nnls
from scipy.special import chdtrc, ndtr, xlogy

from ...core.arrays import Array
from .settings import PeakWindow
from .spectrum import Spectrum

_MIN_BINS = 10
_FLANK = 0.08
"""GeV: about where a meson's peak has fallen to its background."""
_CUT_OFF = 8
"""A spectrum whose last filled bin has more entries was cut there, so the empty bins beyond say nothing."""
_NARROWING, _LEAST_WIDTHS = 0.85, 2.2
MIN_P_VALUE, MAX_MISFIT = 0.001, 0.003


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
    misfit: float = 0.0
    """The relative difference between a bin and the fit, beyond the statistics: its root mean square."""

    @property
    def is_good(self) -> bool:
        """Among millions of entries, a misfit that is too small to matter is significant."""
        return self.p_value > MIN_P_VALUE or self.misfit < MAX_MISFIT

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
NO_PEAK = NoFit("no significant peak")


def fit_in_best_window(
    spectrum: Spectrum, window: PeakWindow, *, min_entries: int, min_significance: float
) -> Peak | NoFit:
    """Fit in the widest window where the shape describes the entries.

    Few entries need a wide window to hold the background. Many show that the background is no quadratic there.
    """
    best: Peak | NoFit | None = None
    filled = np.flatnonzero(spectrum.values)
    if len(filled) and spectrum.inside[filled[-1]].effective_entries > _CUT_OFF:
        spectrum = spectrum.within(spectrum.edges[0], spectrum.edges[filled[-1] + 1])
    centre, half_width = _most_prominent(spectrum, window.search), window.half_width
    while True:
        within = max(centre - half_width, window.lowest), centre + half_width
        fit = fit_peak(
            spectrum, within=within, search=window.search, min_entries=min_entries, min_significance=min_significance
        )
        if best is None or (isinstance(fit, Peak) and (isinstance(best, NoFit) or fit.misfit < best.misfit)):
            best = fit
        if isinstance(fit, Peak) and fit.is_good:
            return fit
        # Trying other windows for a peak that is not there would in the end find one.
        if isinstance(fit, NoFit) and (fit.too_thin or fit == NO_PEAK):
            return best
        half_width *= _NARROWING
        if half_width < _FLANK:
            return best
        if isinstance(fit, Peak) and half_width < _LEAST_WIDTHS * fit.width:
            return best


def _most_prominent(spectrum: Spectrum, search: tuple[float, float]) -> float:
    """The mass that stands highest above its two flanks. On a falling background that is not the highest bin."""
    masses, smooth = spectrum.centres, np.convolve(np.pad(spectrum.values, 2, "edge"), np.ones(5), "valid")
    flanks = (np.interp(masses - _FLANK, masses, smooth) + np.interp(masses + _FLANK, masses, smooth)) / 2
    searched = (masses >= search[0]) & (masses <= search[1])
    return float(masses[np.where(searched, smooth - flanks, -np.inf).argmax()])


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
    limits = [*[(0, None)] * 3, (edges[0], edges[-1]), ((edges[1] - edges[0]) / 2, span / 2), (0, None)]
    fit = _minimised(counts, both, _start(counts, quadratic, gaussian, np.clip(search, *edges[[0, -1]]), span), limits)
    best = np.array(fit.values)
    # The position and the width are free to chase a fluctuation, so the Gaussian counts as three parameters.
    if chdtrc(3, max(flat.fval - fit.fval, 0)) > ndtr(-min_significance):
        return NO_PEAK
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
        shape = [*np.maximum(best[:3], 0.1), reference.position, reference.width, best[5]]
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
        misfit=float(np.sqrt(max(fit.fval - len(counts) + len(best), 0) / entries)),
    )


def _start(
    counts: Array, quadratic: Array, gaussian: Callable[[Array], Array], search: Array, span: float
) -> list[float]:
    """The best of a grid of positions and widths. The other parameters are linear, and follow from least squares."""
    errors, trials = np.sqrt(counts + 1), []
    for position in np.linspace(search[0], search[1], 12)[1:-1]:
        for width in (span / 12, span / 8, span / 5):
            shapes = np.column_stack([quadratic, gaussian(np.array([0, 0, 0, position, width, 1]))])
            sizes, residual = nnls(shapes / errors[:, None], counts / errors)
            # Minuit cannot leave a limit that it starts on.
            trials.append((residual, [*np.maximum(sizes[:3], 0.1), position, width, max(sizes[3], 0.001)]))
    return min(trials)[1]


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
