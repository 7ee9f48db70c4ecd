"""A histogram between two others, for a parameter that moves a peak."""

import numpy as np

from ..core.arrays import Array
from ..core.histograms import Counts

_QUANTILES = np.linspace(0, 1, 2001)


def morphed(first: Counts, second: Counts, share: float) -> Counts:
    """`share` of the way from `first` to `second`, along a last axis of equal bins.

    The total and each quantile move linearly (Read, NIM A425, 357), so a peak slides where a mixture would have two.

    >>> morphed(Counts.of_events(np.array([4.0, 0, 0])), Counts.of_events(np.array([0, 0, 2.0])), 0.5).values.round(1)
    array([0., 3., 0.])
    """
    mixed = first.scaled(1 - share) + second.scaled(share)
    values, variances = mixed.values.copy(), mixed.variances.copy()
    for row in np.ndindex(values.shape[:-1]):
        if min(first.values[row].sum(), second.values[row].sum()) > 0:
            places = (1 - share) * _quantiles(first.values[row]) + share * _quantiles(second.values[row])
            shape = np.diff(np.interp(np.arange(values.shape[-1] + 1), places, _QUANTILES))
            values[row], variances[row] = shape * values[row].sum(), shape * variances[row].sum()
    return Counts(values, variances)


def _quantiles(values: Array) -> Array:
    """In bins from the first edge."""
    below = np.r_[0, np.cumsum(np.maximum(values, 0))]
    return np.asarray(np.interp(np.clip(_QUANTILES, 1e-12, 1 - 1e-12), below / below[-1], np.arange(len(below))))
