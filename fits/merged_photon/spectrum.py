"""A mass spectrum as plain arrays, and slices of the histograms that the fill stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from hist import Hist

from ...core.arrays import Array


@dataclass(frozen=True)
class Spectrum:
    edges: Array
    """GeV, (bins + 1,)."""
    sums: Array
    """Sums of weights, (bins + 2,): the first and the last are what lies below and above the edges."""
    squares: Array
    """Sums of squared weights, likewise."""

    @classmethod
    def of(cls, histogram: Hist) -> Self:
        """The first axis of `histogram`, summed over the others."""
        others = tuple(range(1, histogram.ndim))
        sums, squares = histogram.values(flow=True), histogram.variances(flow=True)
        return cls(histogram.axes[0].edges, sums.sum(axis=others), squares.sum(axis=others))

    @property
    def values(self) -> Array:
        return self.sums[1:-1]

    @property
    def errors(self) -> Array:
        return np.sqrt(self.squares[1:-1])

    @property
    def centres(self) -> Array:
        return np.asarray((self.edges[:-1] + self.edges[1:]) / 2)

    @property
    def total(self) -> float:
        """With what lies outside the edges."""
        return float(self.sums.sum())

    @property
    def effective_entries(self) -> float:
        return effective_entries(self.sums, self.squares)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.edges, self.sums + other.sums, self.squares + other.squares)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.edges, self.sums * factor, self.squares * factor**2)

    def rebinned(self, edges: Sequence[float] | Array) -> Self:
        """Merged into the stored edges that are nearest to `edges`."""
        at = nearest_edges(self.edges, edges)
        starts = np.concatenate([[0], at + 1])
        return type(self)(self.edges[at], np.add.reduceat(self.sums, starts), np.add.reduceat(self.squares, starts))

    def within(self, low: float, high: float, *, merge: int = 1) -> Self:
        """The bins from `low` to `high`, `merge` at a time."""
        at = nearest_edges(self.edges, (low, high))
        return self.rebinned(self.edges[at[0] : at[-1] + 1 : merge])

    def below(self, mass: Array) -> Array:
        """The sum of weights below each mass, taking the entries of a bin as spread evenly over it."""
        return np.asarray(np.interp(mass, self.edges, np.cumsum(self.sums)[:-1]))

    def quantiles(self, shares: Sequence[float]) -> Array:
        # Negative weights can make the running sum fall.
        running = np.maximum.accumulate(np.cumsum(self.sums)[:-1])
        return np.asarray(np.interp(np.asarray(shares) * self.total, running, self.edges))


@dataclass(frozen=True)
class Slice:
    low: float
    high: float
    spectrum: Spectrum


def effective_entries(sums: Array, squares: Array) -> float:
    """How many unweighted entries would give the same relative error."""
    return float(sums.sum() ** 2 / squares.sum()) if sums.sum() > 0 else 0.0


def nearest_edges(stored: Array, wanted: Sequence[float] | Array) -> Array:
    """Ascending indices into `stored`, without repeats."""
    return np.unique(np.rint(np.interp(wanted, stored, np.arange(len(stored)))).astype(int))


def slices(histogram: Hist, edges: Sequence[float] | Array) -> list[Slice]:
    """The first axis between the stored edges of the second that are nearest to `edges`.

    A last edge of infinity takes in the overflow.
    """
    stored = np.append(histogram.axes[1].edges, np.inf)
    at = nearest_edges(stored[:-1], [edge for edge in edges if np.isfinite(edge)]).tolist()
    if np.isinf(edges[-1]):
        at.append(len(stored) - 1)
    sums, squares = histogram.values(flow=True), histogram.variances(flow=True)
    return [
        Slice(
            round(float(stored[start]), 9),
            round(float(stored[stop]), 9),
            Spectrum(histogram.axes[0].edges, *(part[:, start + 1 : stop + 1].sum(axis=1) for part in (sums, squares))),
        )
        for start, stop in pairwise(at)
    ]
