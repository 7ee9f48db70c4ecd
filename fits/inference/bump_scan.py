"""The BumpHunter scan of one spectrum: the most significant excess among all intervals of neighbouring bins."""

from dataclasses import replace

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
        inside = ((bins >= self.intervals[:, 0]) & (bins < self.intervals[:, 1])).astype(float)
        self._inside, self._bin_shares = inside.astype(np.float32), background.yields / total
        self.shares = self._bin_shares @ inside
        self._relative_variance = settings.uncertainties_in_scan * relative_share_variance(background, inside)
        statistical = relative_share_variance(replace(background, shapes={}), inside)
        self._half_event = settings.uncertainties_in_scan * statistical / 2
        # An interval's variance is the first row times a spectrum's total, plus the second times its square.
        self._variance_terms = np.array([self.shares, self._relative_variance * self.shares**2], dtype=np.float32)

    def scan(self, counts: Array, *, toys: bool) -> tuple[Array, Array]:
        """For each row of `counts`, (spectra, bins), the largest local significance and the index of its interval.

        The significance is -inf where no interval has an excess. The truth behind k template events is on average
        half an event more (Jeffreys' prior), so real data are compared with that. Toys are drawn around k itself.
        """
        shares = self.shares if toys else self.shares * (1 + self._half_event)
        totals = counts.sum(axis=1, keepdims=True)
        # The Gaussian significance is cheap and never below the exact one, so it tells which intervals can win.
        # Single precision is enough for that, given a margin.
        powers = np.maximum(totals, 1.0) ** [1, 2]
        bound = (counts - totals * self._bin_shares).astype(np.float32) @ self._inside
        bound /= np.sqrt(powers.astype(np.float32) @ self._variance_terms)
        sums = np.pad(np.cumsum(counts, axis=1), ((0, 0), (1, 0)))

        def exact(rows: Array, intervals: Array) -> Array:
            start, stop = self.intervals[intervals].T
            observed, expected = sums[rows, stop] - sums[rows, start], totals[rows, 0] * shares[intervals]
            significance, excess = np.full(len(rows), -np.inf), observed > expected * (1 + 1e-12)
            relative_variance = self._relative_variance[intervals[excess]]
            significance[excess] = excess_significance(observed[excess], expected[excess], relative_variance)
            return significance

        best = bound.argmax(axis=1)
        largest = exact(np.arange(len(counts)), best)
        floor = (0.999 * np.maximum(largest, 0.0)).astype(np.float32)
        rows, intervals = np.divmod(np.flatnonzero(bound > floor[:, None]), len(self.intervals))
        significances = exact(rows, intervals)
        np.maximum.at(largest, rows, significances)
        winners = significances == largest[rows]
        best[rows[winners]] = intervals[winners]
        return largest, best
