"""Histograms of events that carry one weight, or one for each member of an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import hist
import numpy as np

from ..core.arrays import Array
from ..core.compiled import kernel

LEFT_OUT = -1


@dataclass(frozen=True)
class Variable:
    """A column or a branch, with what it takes to histogram it."""

    column: str
    label: str = field(default="", compare=False)
    """For axes, without the unit. May hold mathtext. Workers never use it, so a new one reads no event."""
    unit: str = field(default="", compare=False)
    edges: Sequence[float] | Array = ()
    """The fine bins that are filled, which the fit stage merges. A feature without any gets its training range."""

    @property
    def title(self) -> str:
        name = self.label or self.column
        return f"{name} [{self.unit}]" if self.unit else name


@kernel
def _accumulate(cells: Array, weight: Array, factors: Array, sums: Array) -> None:
    for event in range(len(cells)):
        for cell in cells[event]:
            if cell >= 0:
                for member in range(factors.shape[1]):
                    value = weight[event] * factors[event, member]
                    sums[cell, 0, member] += value
                    sums[cell, 1, member] += value * value


def bin_index(values: Array, edges: Sequence[float] | Array) -> Array:
    """The first and last bins also take what lies beyond them."""
    return np.searchsorted(np.asarray(edges)[1:-1], values, side="right")


def axis_of(variable: Variable, *, flow: bool = False) -> Any:
    return _edge_axis(tuple(variable.edges), variable.column, flow)


@lru_cache(maxsize=256)
def _edge_axis(edges: tuple[float, ...], name: str, flow: bool) -> Any:
    return hist.axis.Variable(edges, name=name, flow=flow)


@lru_cache(maxsize=256)
def index_axis(name: str, size: int) -> Any:
    return hist.axis.Integer(0, size, name=name, flow=False)


@lru_cache(maxsize=256)
def name_axis(name: str, names: tuple[str, ...]) -> Any:
    return hist.axis.StrCategory(names, name=name, overflow=False)


@dataclass(frozen=True)
class Grid:
    """Axes, and where the events of a chunk fall on them."""

    axes: tuple[Any, ...]
    cells: Array
    """(events, k): the row-major positions of the k cells that each event enters, or `LEFT_OUT`. Flow bins count."""

    def where(self, mask: Array) -> "Grid":
        return Grid(self.axes, np.where(mask[:, None], self.cells, LEFT_OUT))

    def rows(self, rows: Array) -> "Grid":
        return Grid(self.axes, self.cells[rows])

    def fill(self, weight: Array) -> hist.Hist:
        return self._histogram(self.axes, weight, np.ones((len(weight), 1), np.float32))

    def fill_members(self, weight: Array, members: Array) -> hist.Hist:
        """`members` has shape (events, members), and its axis comes last."""
        return self._histogram((*self.axes, index_axis("member", members.shape[1])), weight, members)

    def _histogram(self, axes: tuple[Any, ...], weight: Array, factors: Array) -> hist.Hist:
        histogram = hist.Hist(*axes, storage=hist.storage.Weight())
        if (self.cells >= 0).any():
            view = histogram.view(flow=True)
            sums = np.zeros((view.size // factors.shape[1], 2, factors.shape[1]))
            _accumulate(
                np.ascontiguousarray(self.cells, np.int64),
                np.ascontiguousarray(weight, np.float64),
                np.ascontiguousarray(factors, np.float32),
                sums,
            )
            view.value, view.variance = sums[:, 0].reshape(view.shape), sums[:, 1].reshape(view.shape)
        return histogram
