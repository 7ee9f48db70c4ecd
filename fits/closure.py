"""A prediction against target data that it was not trained on: the test, and what is left over."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Array
from .binning import add_bins, merged
from .prediction import Prediction

MIN_EVENTS = 10
"""Predicted events in a bin, below which a chi-square no longer follows its distribution."""
_MAX_BINS = 12
_VAGUEST = 0.5  # relative error of the predicted yield
_MIN_SIGNIFICANCE = 3
_DEGREE = 2


@dataclass(frozen=True, eq=False)
class Comparison:
    """One prediction against the data. Arrays have shape (bins,)."""

    expected: Array
    error: Array
    """Of the prediction: source statistics and bootstrap."""
    covariance: Array
    """(bins, bins): of data - prediction, from those two and the data's statistics. No systematic enters."""
    chi2: float
    ndof: int
    p_value: float | None
    """Of the slope or the rest of `chi2`, whichever is worse, allowing for the choice.

    None where there are too few events for a test, or the prediction is too vague to fail one.
    """
    slope: float = 0.0
    """Of data / prediction, in standard deviations. Its square is part of `chi2`."""


@dataclass(frozen=True, eq=False)
class Closure:
    edges: Array
    observed: Array
    before: Comparison
    """With one weight for all events."""
    after: Comparison


def compare(prediction: Prediction, *, floating: bool = False) -> Comparison:
    """With `floating`, the reweighted sample is scaled to the data, so that only its shape is tested."""
    from scipy.special import chdtrc

    assert prediction.observed is not None
    nominal, simulated = prediction.nominal, prediction.simulated
    scale = 1.0
    if floating and nominal.sum() > 0:
        scale = max(prediction.observed.sum() - simulated.values.sum(), 0) / nominal.sum()
    expected = scale * nominal + simulated.values
    deviations = scale * prediction.deviations
    counted = scale**2 * prediction.stat_variance + simulated.variances
    own = deviations.T @ deviations + np.diag(counted)
    # Both samples estimate a bin's true mean. Taken from the prediction alone, the variances would be too small
    # wherever the source fluctuated down, and a right prediction would be rejected several times too often.
    per_event = np.divide(counted, expected, out=np.zeros_like(counted), where=expected > 0)
    covariance = deviations.T @ deviations + np.diag(expected + per_event * prediction.observed)
    ndof = len(expected) - floating
    too_few = ndof < 1 or expected.min() <= 0 or expected.sum() < MIN_EVENTS or scale * nominal.sum() <= 0
    if too_few or own.sum() > (_VAGUEST * expected.sum()) ** 2:
        return Comparison(expected, np.sqrt(np.diag(own)), covariance, 0.0, 0, None)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    residual = whiten @ (prediction.observed - expected)
    # A wrong weight mostly tilts a distribution, and one degree of freedom is easily lost among a dozen.
    tilt = expected * (np.cumsum(expected) - expected / 2 - expected.sum() / 2)
    directions, signs = np.linalg.qr(whiten @ np.stack([nominal, tilt], axis=1))
    along = (directions.T @ residual) * np.sign(np.diag(signs))
    chi2 = max(float(residual @ residual - floating * along[0] ** 2), 0.0)
    slope = float(along[1]) if len(expected) > 1 else 0.0
    p_value = chdtrc(ndof, chi2)
    if ndof > 1:  # The slope and the rest are independent, so the chance of the smaller p is exact.
        least = min(chdtrc(1, slope**2), chdtrc(ndof - 1, max(chi2 - slope**2, 0)))
        p_value = least * (2 - least)
    return Comparison(expected, np.sqrt(np.diag(own)), covariance, chi2, ndof, float(p_value), slope)


def _test_bins(prediction: Prediction) -> Array:
    """Indices of edges, without a look at the target data. A wild weight must not coarsen the test that shows it."""
    simulated, source, nominal = prediction.simulated.values, prediction.source, prediction.nominal
    flat = source.scaled(nominal.sum() / source.values.sum() if source.values.sum() > 0 else 0)
    least = max(MIN_EVENTS, (flat.values + simulated).sum() / (3 * _MAX_BINS))
    while True:
        cuts = np.arange(len(nominal) + 1)
        cuts = merged(cuts, flat.values + simulated, flat.variances, min_yield=least, min_effective=MIN_EVENTS)
        cuts = merged(cuts, nominal + simulated, prediction.stat_variance, min_yield=MIN_EVENTS / 2)
        if len(cuts) <= _MAX_BINS + 1:
            return cuts
        least *= 1.2


def closure(prediction: Prediction, fine: Array, *, constant: tuple[float, float], floating: bool = False) -> Closure:
    """Test `prediction`, whose bins have the edges `fine`, beside a `constant` (weight, its relative error)."""
    cuts = _test_bins(prediction)
    binned = prediction.summed(partial(add_bins, cuts=cuts))
    assert binned.observed is not None
    before = compare(binned.with_constant_weight(*constant), floating=floating)
    edges = fine[cuts]
    filled = np.flatnonzero((prediction.source.values != 0) | (prediction.observed != 0))
    if len(filled):  # The outer bins end where the events do.
        edges[0], edges[-1] = fine[min(filled[0], cuts[1] - 1)], fine[max(filled[-1], cuts[-2]) + 1]
    return Closure(edges, binned.observed, before, compare(binned, floating=floating))


def residuals(prediction: Prediction, *, floating: bool = False) -> Array:
    """(data - prediction) / reweighted sample for each fine bin, as measured in the bins of the closure test."""
    cuts = _test_bins(prediction)
    binned = prediction.summed(partial(add_bins, cuts=cuts))
    comparison = compare(binned, floating=floating)
    if comparison.p_value is None:
        return np.zeros(cuts[-1])
    reweighted = comparison.expected - binned.simulated.values
    excess = binned.observed - comparison.expected
    return np.repeat(np.divide(excess, reweighted, out=np.zeros(len(excess)), where=reweighted > 0), np.diff(cuts))


def smoothed_residuals(prediction: Prediction, fine: Array) -> Array:
    """The trend in the shape of data / prediction - 1, for each fine bin. It is zero where there is only noise.

    The slope and the curvature are fitted as independent terms. One within three standard deviations of zero is
    dropped, and a larger one loses the noise in quadrature. Beyond the outermost bins' centres the trend is level.
    """
    cuts = _test_bins(prediction)
    binned = prediction.summed(partial(add_bins, cuts=cuts))
    comparison = compare(binned, floating=True)
    if comparison.p_value is None or binned.nominal.min() <= 0:
        return np.zeros(cuts[-1])
    centres, weights = (fine[1:] + fine[:-1]) / 2, np.abs(prediction.nominal)
    means = add_bins(weights * centres, cuts) / add_bins(weights, cuts)
    terms = min(_DEGREE + 1, len(means))

    def powers(x: Array) -> Array:
        return np.vander((np.clip(x, means[0], means[-1]) - means[0]) / np.ptp(means), terms, increasing=True)

    whiten = np.linalg.inv(np.linalg.cholesky(comparison.covariance))
    reweighted = comparison.expected - binned.simulated.values
    orthonormal, to_powers = np.linalg.qr(whiten @ (reweighted[:, None] * powers(means)))
    significance = orthonormal.T @ whiten @ (binned.observed - comparison.expected)
    significance[0] = 0  # The normalisation is no part of the shape.
    real = np.sign(significance) * np.sqrt(np.where(abs(significance) > _MIN_SIGNIFICANCE, significance**2 - 1, 0))
    trend: Array = powers(centres) @ np.linalg.solve(to_powers, real)
    return trend
