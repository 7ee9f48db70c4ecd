"""A mass spectrum, which is counts with their edges, and slices of the histograms that the fill stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from hist import Hist

from ...core.arrays import Array
from ...core.histograms import Counts


@dataclass(frozen=True)
class Spectrum:
    edges: Array
    """GeV, (bins + 1,)."""
    counts: Counts
    """(bins + 2,): the first and the last are what lies below and above the edges."""

    @classmethod
    def of(cls, histogram: Hist) -> Self:
        """The first axis of `histogram`, summed over the others."""
        others = tuple(range(1, histogram.ndim))
        return cls(histogram.axes[0].edges, _cells(histogram).summed(lambda cells: cells.sum(axis=others)))

    @property
    def inside(self) -> Counts:
        return self.counts[1:-1]

    @property
    def values(self) -> Array:
        return self.inside.values

    @property
    def errors(self) -> Array:
        return self.inside.errors

    @property
    def centres(self) -> Array:
        return np.asarray((self.edges[:-1] + self.edges[1:]) / 2)

    @property
    def total(self) -> float:
        """With what lies outside the edges."""
        return float(self.counts.values.sum())

    @property
    def effective_entries(self) -> float:
        return self.counts.effective_entries

    def __add__(self, other: Self) -> Self:
        return type(self)(self.edges, self.counts + other.counts)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.edges, self.counts.scaled(factor))

    def rebinned(self, edges: Sequence[float] | Array) -> Self:
        """Merged into the stored edges that are nearest to `edges`."""
        at = nearest_edges(self.edges, edges)
        starts = np.concatenate([[0], at + 1])
        return type(self)(self.edges[at], self.counts.summed(lambda cells: np.add.reduceat(cells, starts)))

    def within(self, low: float, high: float, *, merge: int = 1) -> Self:
        """The bins from `low` to `high`, `merge` at a time."""
        at = nearest_edges(self.edges, (low, high))
        return self.rebinned(self.edges[at[0] : at[-1] + 1 : merge])

    def below(self, mass: Array) -> Array:
        """The sum of weights below each mass, taking the entries of a bin as spread evenly over it."""
        return np.asarray(np.interp(mass, self.edges, np.cumsum(self.counts.values)[:-1]))

    def quantiles(self, shares: Sequence[float]) -> Array:
        # Negative weights can make the running sum fall.
        running = np.maximum.accumulate(np.cumsum(self.counts.values)[:-1])
        return np.asarray(np.interp(np.asarray(shares) * self.total, running, self.edges))


@dataclass(frozen=True)
class SpectrumSlice:
    low: float
    high: float
    spectrum: Spectrum


def _cells(histogram: Hist) -> Counts:
    return Counts(histogram.values(flow=True), histogram.variances(flow=True))


def nearest_edges(stored: Array, wanted: Sequence[float] | Array) -> Array:
    """Ascending indices into `stored`, without repeats."""
    return np.unique(np.rint(np.interp(wanted, stored, np.arange(len(stored)))).astype(int))


def slices(histogram: Hist, edges: Sequence[float] | Array) -> list[SpectrumSlice]:
    """The first axis between the stored edges of the second that are nearest to `edges`.

    A last edge of infinity takes in the overflow.
    """
    stored = np.append(histogram.axes[1].edges, np.inf)
    at = nearest_edges(stored[:-1], [edge for edge in edges if np.isfinite(edge)]).tolist()
    if np.isinf(edges[-1]):
        at.append(len(stored) - 1)
    cells = _cells(histogram)
    return [
        SpectrumSlice(
            round(float(stored[start]), 9),
            round(float(stored[stop]), 9),
            Spectrum(histogram.axes[0].edges, cells[:, start + 1 : stop + 1].summed(partial(np.sum, axis=1))),
        )
        for start, stop in pairwise(at)
    ]
