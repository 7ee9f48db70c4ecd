"""Declared histograms: axes over columns, filled for each region and variation."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import awkward as ak
import numpy as np

from ..core.arrays import Array
from ..core.errors import JobError
from ..core.histograms import MAX_CELLS, Histograms
from ..core.names import safe_name
from .binned import LEFT_OUT, Grid, Variable, axis_of, bin_index
from .selection import Survivors, flag


@dataclass(frozen=True)
class Histogram:
    """A histogram of columns or branches. A dataset that lacks one of them does not get it.

    An event enters once, or once for each value of a list. A NaN enters nowhere.
    """

    name: str
    axes: Sequence[Variable]
    _: KW_ONLY
    varied: bool = True
    """Whether it is also filled under each systematic variation."""
    where: str | None = None
    """A boolean column. With it there is one histogram, of those events, in place of one for each region."""
    flow: bool = True
    """False adds what lies beyond the edges to the outer bins."""

    def __post_init__(self) -> None:
        for axis in self.axes:
            if len(axis.edges) < 2 or not (np.diff(axis.edges) > 0).all():
                raise JobError(
                    f"histograms.{self.name}: the edges of {axis.column} must be two or more rising numbers."
                )
        if (cells := math.prod(len(axis.edges) + 1 for axis in self.axes)) > MAX_CELLS:
            raise JobError(f"histograms.{self.name}: has {cells:,} cells, and the limit is {MAX_CELLS:,}.")


@dataclass(frozen=True)
class Part:
    """One of the histograms that an analysis makes of each declared one, such as that of a region."""

    name: str = ""
    """Its path below the declared name."""
    where: tuple[str, ...] = ()
    """Boolean columns, all of which its events have."""
    factor: str | None = None
    """A column that multiplies the weight."""
    members: bool = False
    """Whether `factor` has a value for each member of an ensemble. Such a part is filled for the nominal only, with a
    last axis of members. A histogram with several axes gets one for each axis, as `<name>_<column>`."""


def fill_declared(histograms: Sequence[Histogram], parts: Sequence[Part], survivors: Survivors) -> Histograms:
    filled: Histograms = {}
    masks: dict[tuple[str, ...], Array] = {}
    for histogram in histograms:
        names = [axis.column for axis in histogram.axes] + ([histogram.where] if histogram.where else [])
        if not (survivors.nominal or histogram.varied) or not all(name in survivors for name in names):
            continue
        placed = _Placed(histogram, survivors)
        for part in [Part(where=(histogram.where,))] if histogram.where else parts:
            if part.where not in masks:
                flags = [flag(survivors.columns_with(part.where), name) for name in part.where]
                masks[part.where] = np.all([np.ones(len(survivors.entries), bool), *flags], axis=0)
            filled |= placed.fill(part, masks[part.where])
    return filled


class _Placed:
    """Where the values of a chunk fall on a histogram's axes."""

    def __init__(self, histogram: Histogram, survivors: Survivors) -> None:
        self.name, self.survivors = histogram.name, survivors
        self.owners, columns = _flattened(histogram, survivors)
        known = ~np.any([np.isnan(column) for column in columns], axis=0)
        self.projections: dict[str, Grid] = {}
        axes, cells = [], np.zeros(len(self.owners), np.int64)
        for variable, column in zip(histogram.axes, columns, strict=True):
            axes.append(axis := axis_of(variable, flow=histogram.flow))
            edges = variable.edges
            index = np.searchsorted(edges, column, side="right") if histogram.flow else bin_index(column, edges)
            cells = cells * axis.extent + index
            self.projections[variable.column] = Grid((axis,), np.where(known, index, LEFT_OUT)[:, None])
        self.grid = Grid(tuple(axes), np.where(known, cells, LEFT_OUT)[:, None])

    def fill(self, part: Part, mask: Array) -> Histograms:
        path = f"{self.name}/{part.name}" if part.name else self.name
        rows = np.flatnonzero(mask[self.owners])
        events = self.owners[rows]
        weight = self.survivors.weight[events]
        if part.factor is None:
            return {path: self.grid.rows(rows).fill(weight)}
        if not part.members:
            return {path: self.grid.rows(rows).fill(weight * self.survivors[part.factor][events])}
        if not self.survivors.nominal:
            return {}
        members = self.survivors[part.factor][events]
        if len(self.projections) == 1:
            return {path: self.grid.rows(rows).fill_members(weight, members)}
        return {
            f"{path}_{safe_name(column)}": grid.rows(rows).fill_members(weight, members)
            for column, grid in self.projections.items()
        }


def _flattened(histogram: Histogram, survivors: Survivors) -> tuple[Array, list[Array]]:
    """The event of each entry, and each axis's values."""
    arrays = [np.arange(len(survivors.entries)), *(survivors[axis.column] for axis in histogram.axes)]
    if any(array.ndim > 1 for array in arrays):
        lists = [array if array.ndim == 1 else ak.from_regular(ak.Array(array)) for array in arrays]
        try:
            arrays = [ak.to_numpy(ak.ravel(array)) for array in ak.broadcast_arrays(*lists)]
        except ValueError as error:
            raise JobError(f"histograms.{histogram.name}: its axes are lists of different lengths.") from error
    return arrays[0], [np.asarray(array, np.float64) for array in arrays[1:]]
