"""The job file of the HH -> 4b search."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ...core.settings import Affects, Settings
from ...fits.binning import Binning, positions
from ...processors.hh4b.settings import HH4bSettings
from ..reweighted import ResonanceJob

MAX_FINE_BINS = 2000


class FineBins(Settings):
    """The bins of m_HH that are filled, in GeV. The first and last also take what lies beyond them."""

    low: NonNegativeFloat = 250
    high: PositiveFloat = 2050
    width: PositiveFloat = 10

    @model_validator(mode="after")
    def _whole_bins(self) -> Self:
        bins = (self.high - self.low) / self.width
        if not 1 <= bins <= MAX_FINE_BINS:
            raise ValueError(f"these are {bins:.0f} bins, and there must be from 1 to {MAX_FINE_BINS}")
        if abs(bins - round(bins)) > 1e-6:
            raise ValueError("`high` - `low` must be a multiple of `width`")
        return self

    @property
    def edges(self) -> tuple[float, ...]:
        return tuple(np.linspace(self.low, self.high, round((self.high - self.low) / self.width) + 1).tolist())


class MassBinning(Binning):
    relative_width: Annotated[float, Field(ge=0, le=1)] = 0.05
    """An automatic bin is at least this fraction of its lower edge wide."""


class HH4bJob(HH4bSettings, ResonanceJob):
    h_t_split: Annotated[PositiveFloat | None, Affects.FILL] = 300
    """The shape uncertainty is two nuisance parameters, below and above this H_T in GeV. With null it is one."""
    fine_bins: Annotated[FineBins, Affects.FILL] = FineBins()
    binning: Annotated[MassBinning, Affects.FIT] = MassBinning()

    @model_validator(mode="after")
    def _edges_are_fine_edges(self) -> Self:
        if self.binning.edges and self.observable is None:
            positions(np.array(self.fine_bins.edges), self.binning.edges, "binning.edges")
        return self
