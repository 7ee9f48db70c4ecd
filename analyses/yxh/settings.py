"""The job file of the Y -> XH search. Masses are in GeV."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from ...core.ranges import Ascending, Range
from ...core.settings import SAME_EVENTS, Affects, Settings
from ...fits.binning import MAX_BINS, positions
from ...fits.inference.settings import BumpHuntSettings
from ...processors.yxh.settings import Cuts
from ...training.anomaly.settings import AnomalyTraining
from ..reweighted import BackgroundSettings, SearchDataset, SearchJob

MAX_WINDOWS = 100
WindowList = Annotated[tuple[Range, ...], Field(min_length=1, max_length=MAX_WINDOWS)]
FineEdges = Annotated[tuple[float, ...], Ascending, Field(min_length=3, max_length=MAX_BINS + 1)]


def _half_overlapping(*edges: float) -> tuple[tuple[float, float], ...]:
    return tuple(zip(edges[:-2], edges[2:], strict=True))


def cell_edges(windows: Sequence[tuple[float, float]]) -> list[float]:
    """The edges of the disjoint cells that the windows are made of."""
    return sorted({edge for window in windows for edge in window})


class Windows(Settings):
    """Windows of m_X, as [low, high]. They may overlap."""

    large_jet: WindowList = _half_overlapping(
        55.5, 65.5, 75.5, 85.5, 95.5, 107, 120, 135, 152, 171, 192, 216, 243, 273, 307, 345, 390, 440, 500, 600
    )
    """For the merged and the anomaly region."""
    resolved: WindowList = _half_overlapping(
        200, 230, 265, 305, 350, 400, 460, 530, 610, 700, 810, 930, 1070, 1230, 1420, 1650, 1950, 2300, 2750, 3300
    )

    def holding(self, m_x: float) -> dict[str, list[tuple[float, float]]]:
        """For each two-prong region, the windows that hold this mass."""
        regions = {"merged": self.large_jet, "resolved": self.resolved}
        return {name: [(low, high) for low, high in windows if low <= m_x <= high] for name, windows in regions.items()}


class Anomaly(Settings):
    enabled: Annotated[bool, SAME_EVENTS] = True
    """Even so, the region is off where the files have no constituents."""
    share: Annotated[float, Field(gt=0, lt=1), Affects.FILL] = 0.15
    """The share of multijet X candidates that the region keeps, at any jet mass and pT."""
    score: Annotated[str | None, Affects.TRAIN] = None
    """Your own score in place of the built-in one: a column, or a branch of `FatJet`. High is anomalous."""
    threshold: Annotated[float | None, Affects.FILL] = None
    """In place of `share`, a plain cut on the score."""
    min_jet_mass: Annotated[NonNegativeFloat, Affects.TRAIN] = 50
    """Lighter jets are neither trained on nor scored."""
    training: Annotated[AnomalyTraining, Affects.TRAIN] = AnomalyTraining()

    @model_validator(mode="after")
    def _has_one_cut(self) -> Self:
        if self.threshold is not None and "share" in self.model_fields_set:
            raise ValueError("give `share` or `threshold`, not both")
        return self


class YXHBackground(BackgroundSettings):
    held_out: Annotated[float, Field(ge=0, le=0.5), Affects.TRAIN] = 0.3
    """The share of the training band that no network sees, for the closure test there."""
    non_closure: Annotated[bool, Affects.FIT] = True
    """Add the smoothed trend of data / prediction in the low sideband as a shape uncertainty."""
    normalisation: Annotated[Literal["fixed", "floating"], Affects.FIT] = "floating"
    """Of the fits for limits. The bump hunt always refits it."""


class YXHDataset(SearchDataset):
    parameters = ("m_y", "m_x")

    m_y: Annotated[PositiveFloat | None, Affects.FIT] = None
    """Of a signal: the mass of Y."""
    m_x: Annotated[PositiveFloat | None, Affects.FIT] = None
    """Of a signal: the mass of X."""

    @model_validator(mode="after")
    def _y_is_heavier(self) -> Self:
        if self.m_y and self.m_x and self.m_y <= self.m_x:
            raise ValueError("Y decays to X, so `m_y` must be larger than `m_x`. Both are in GeV")
        return self


class YXHJob(Cuts, SearchJob):
    datasets: Annotated[Mapping[str, YXHDataset], Field(min_length=1)]
    background: YXHBackground = YXHBackground()
    anomaly: Anomaly = Anomaly()
    windows: Annotated[Windows, Affects.FILL] = Windows()
    m_y_edges: Annotated[FineEdges, Affects.FILL] = (*range(1300, 4000, 100), *range(4000, 7001, 200))
    """The fine bins that are filled. The first and last also take what lies beyond them."""
    bump_hunt: Annotated[BumpHuntSettings, Affects.FIT] = BumpHuntSettings()

    @field_validator("ensemble", mode="before")
    @classmethod
    def _split_once(cls, given: Any) -> Any:
        """`background.held_out` is the paper's test set, so its preset must not set aside another."""
        return {"test_share": 0, **given} if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _can_be_fitted(self) -> Self:
        if self.binning.edges and self.observable is None:
            positions(np.array(self.m_y_edges), self.binning.edges, "binning.edges")
        for name, dataset in self.datasets.items():
            if dataset.m_x and not any(self.windows.holding(dataset.m_x).values()):
                raise ValueError(f"datasets.{name}.m_x: no window holds {dataset.m_x:g} GeV. Add one under `windows`")
        return self
