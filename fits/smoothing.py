"""Takes out of a variation what its own statistics cannot support, so that noise does not become a nuisance."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..core.arrays import Array
from ..core.histograms import Counts
from .binning import add_bins

_LEAST_SIGNIFICANCE = 2.0
Noise = Callable[[Array], Array]
"""Takes the indices of some bin edges. Returns the variance of a variation's change in the bins between them."""


def migration_noise(nominal: Counts, up: Array, down: Array) -> Noise:
    """For a variation of the same events, which moves some of them into and out of each bin.

    Two estimates are made, and the larger is used. A change of n events has at least the error of n events. And what
    up and down have in common is noise to first order, of the same size as the noise in their difference.
    """
    weight = nominal.variances.sum() / nominal.values.sum()
    common = (up + down) / 2 - nominal.values
    moving_share = min((common**2).sum() / nominal.variances.sum(), 0.5)

    def noise(cuts: Array) -> Array:
        moved = sum(np.abs(add_bins(varied - nominal.values, cuts)) for varied in (up, down))
        # Events that move within a run of bins change nothing, so a run has the traffic of one bin.
        traffic = moving_share * add_bins(nominal.variances, cuts) / np.diff(cuts)
        return np.asarray(np.maximum(moved * weight / 4, traffic) + weight**2 / 4)

    return noise


def sampling_noise(nominal: Counts, other_variances: Array) -> Noise:
    """For a variation that is another sample."""
    least = (nominal.variances.sum() / nominal.values.sum()) ** 2
    return lambda cuts: np.maximum(add_bins(nominal.variances + other_variances, cuts), least)


def smoothed(nominal: Array, up: Array, down: Array, noise: Noise) -> tuple[tuple[Array, Array], int]:
    """The (up, down) yields with one relative change for each run of bins that agree in it, and the number of runs.

    A change that is the same everywhere, and within its noise, is dropped. There are then no runs.
    """
    # What up and down do in opposite directions, and what they do alike.
    changes = np.array([(up - down) / 2, (up + down) / 2 - nominal])
    cuts = np.arange(len(nominal) + 1)
    while len(cuts) > 2:
        steps = _steps(add_bins(changes, cuts), add_bins(nominal, cuts), noise(cuts))
        if steps.min() >= _LEAST_SIGNIFICANCE:
            break
        cuts = np.delete(cuts, steps.argmin() + 1)

    totals = add_bins(changes, cuts)
    significant = np.abs(totals) >= _LEAST_SIGNIFICANCE * np.sqrt(noise(cuts))
    if len(cuts) == 2 and not significant.any():
        return (nominal, nominal), 0
    totals[1] *= significant[1]
    for run, (start, stop) in enumerate(pairwise(cuts)):
        shares = np.maximum(nominal[start:stop], 0)
        if not shares.any():
            shares = np.abs(changes[:, start:stop]).sum(axis=0) + 1e-300
        changes[:, start:stop] = totals[:, run, None] * shares / shares.sum()
    opposite, alike = changes
    return (nominal + alike + opposite, nominal + alike - opposite), len(cuts) - 1


def _steps(changes: Array, yields: Array, variances: Array) -> Array:
    """By how many standard deviations the relative change differs between each two neighbouring runs."""
    left, right = np.maximum(yields[:-1], 0), np.maximum(yields[1:], 0)
    difference = np.abs(changes[:, :-1] * right - changes[:, 1:] * left).max(axis=0)
    error = np.sqrt(variances[:-1] * right**2 + variances[1:] * left**2)
    return np.asarray(np.divide(difference, error, out=np.zeros_like(error), where=error > 0))
