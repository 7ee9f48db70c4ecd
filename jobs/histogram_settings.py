"""The `histograms` and `export` sections of a job file."""

from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from ..core.names import safe_name
from ..core.ranges import Ascending, Range
from ..core.settings import Affects, Names, Settings
from ..processors.binned import Variable
from ..processors.histograms import Histogram
from ..processors.outputs import WEIGHT
from .report.text import literal

MAX_BINS = 10_000


class AxisSettings(Settings):
    bins: Annotated[int, Field(ge=1, le=MAX_BINS)] | None = None
    """The number of equal bins in `range`."""
    range: Range | None = None
    edges: Annotated[tuple[float, ...], Ascending, Field(min_length=2, max_length=MAX_BINS + 1)] | None = None
    """In place of `bins` and `range`."""
    label: Annotated[str, Affects.FIT] = ""
    """For the axis. Mathematics goes between dollar signs."""
    unit: Annotated[str, Affects.FIT] = ""

    @model_validator(mode="after")
    def _has_bins(self) -> Self:
        self._require_bins()
        return self

    def _require_bins(self) -> None:
        given = [self.bins is not None, self.range is not None, self.edges is not None]
        if given not in ([True, True, False], [False, False, True]):
            raise ValueError("give `bins` and `range`, or `edges`")

    def variable(self, column: str) -> Variable:
        edges = self.edges or ()
        if self.bins and self.range:
            edges = tuple(np.linspace(self.range[0], self.range[1], self.bins + 1).tolist())
        return Variable(column, self.label or literal(column), self.unit, edges)


class HistogramSettings(AxisSettings):
    axes: Annotated[Mapping[str, AxisSettings], Field(max_length=8)] = {}
    """By column or branch. Left out, the histogram's name is its one column."""
    variations: bool = True
    """Whether it is also filled under each systematic variation."""

    @model_validator(mode="after")
    def _has_bins(self) -> Self:
        if not self.axes:
            self._require_bins()
        elif self.model_fields_set - {"axes", "variations"}:
            raise ValueError("with `axes`, bins and labels go under each axis")
        return self

    def declared(self, name: str) -> Histogram:
        axes = self.axes or {name: self}
        return Histogram(
            safe_name(name), [axis.variable(column) for column, axis in axes.items()], varied=self.variations
        )


class ExportSettings(Settings):
    columns: Names = ()
    """Columns and branches, beside the run, block and event numbers and the weight."""
    datasets: Names = ()
    """Those that are exported. Left out, all."""

    @field_validator("columns")
    @classmethod
    def _weight_is_ours(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in columns if name != WEIGHT)
