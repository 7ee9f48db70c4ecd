"""The BumpHunter scan of one spectrum: the most significant excess among all intervals of neighbouring bins."""

import numpy as np
from scipy.special import betainc, gammainc, ndtri

from ...core.arrays import Array
from ..model import Sample
from .settings import BumpHuntSettings


def excess_significance(observed: Array, expected: Array, relative_variance: Array) -> Array:
    """The significance of at least `observed` events, where `expected` has a gamma distribution of that variance."""
    spread = relative_variance * expected
    uncertain = spread > 1e-6
    p = np.empty_like(expected)
    p[~uncertain] = gammainc(observed[~uncertain], expected[~uncertain])
    p[uncertain] = betainc(observed[uncertain], 1 / relative_variance[uncertain], (spread / (1 + spread))[uncertain])
    significance: Array = -ndtri(p)
    if (far := p < 1e-300).any():
        # Beyond 37 sigma the p-value underflows, and the likelihood ratio is as good.
        n, mean, shape = observed[far], expected[far], 1 / np.maximum(relative_variance[far], 1e-12)
        significance[far] = np.sqrt(2 * (n * np.log(n / mean) - (n + shape) * np.log1p((n - mean) / (mean + shape))))
    return significance


def relative_share_variance(background: Sample, inside: Array) -> Array:
    """The relative variance of each interval's share of the total, which is all that a free normalisation leaves.

    `inside` is 1 where a bin is in an interval, (bins, intervals).
    """
    total = background.yields.sum()
    shares = background.yields @ inside / total
    variance = background.errors**2 @ (inside - shares) ** 2 / total**2
    for pair in background.shapes.values():
        variance += sum((varied @ inside / varied.sum() - shares) ** 2 for varied in pair) / 2
    return np.asarray(variance / shares**2)


class Scanner:
    """Scans spectra against one background shape, which is normalised to each spectrum in turn."""

    def __init__(self, background: Sample, settings: BumpHuntSettings) -> None:
        size, total = len(background.yields), background.yields.sum()
        widest = min(settings.max_width or max(size // 2, settings.min_width), size - 1)
        widths = range(settings.min_width, widest + 1)
        self.intervals = np.array([(start, start + width) for width in widths for start in range(size - width + 1)])
        """The first bin of each interval and the one after its last, (intervals, 2)."""
        bins = np.arange(size)[:, None]
        self._inside = ((bins >= self.intervals[:, 0]) & (bins < self.intervals[:, 1])).astype(float)
        self.shares = background.yields @ self._inside / total
        self._relative_variance = settings.uncertainties_in_scan * relative_share_variance(background, self._inside)

    def scan(self, counts: Array) -> tuple[Array, Array]:
        """For each row of `counts`, (spectra, bins), the largest local significance and the index of its interval.

        The significance is -inf where no interval has an excess.
        """
        observed = counts @ self._inside
        expected = counts.sum(axis=1, keepdims=True) * self.shares
        # The Gaussian significance is cheap and never below the exact one, so it tells which intervals can win.
        bound = (observed - expected) / np.sqrt(expected * (1 + self._relative_variance * expected) + 1e-300)
        rows, best = np.arange(len(counts)), bound.argmax(axis=1)
        exact = np.full(bound.shape, -np.inf)

        def evaluate(row: Array, interval: Array) -> None:
            at = row, interval
            exact[at] = excess_significance(observed[at], expected[at], self._relative_variance[interval])

        has_excess = bound[rows, best] > 1e-9
        evaluate(rows[has_excess], best[has_excess])
        evaluate(*np.nonzero(bound > np.maximum(exact[rows, best], 1e-9)[:, None]))
        best = exact.argmax(axis=1)
        return exact[rows, best], best
