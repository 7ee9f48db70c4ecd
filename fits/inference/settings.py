"""The job file's sections for limits and bump hunts."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ...core.settings import Names, Settings


class InferenceSettings(Settings):
    confidence_level: float = Field(default=0.95, ge=0.68, le=0.999)
    """Of the CLs upper limits."""
    method: Literal["asymptotic", "toys", "auto"] = "auto"
    """`auto` uses toys for the signal points that rest on fewer than five background events."""
    toys: int = Field(default=2000, ge=200, le=100_000)
    """Pseudo-experiments for each hypothesis that a toy-based limit tests."""
    plotted: Names = ()
    """The signals whose impacts, pulls and fit are drawn. Left out, the first and the most significant one."""


class BumpHuntSettings(Settings):
    min_width: int = Field(default=1, ge=1)
    """The narrowest interval that is scanned, in bins."""
    max_width: int | None = Field(default=None, ge=1)
    """The widest interval, in bins. Left out, it is half of a window's bins."""
    toys: int = Field(default=10_000, ge=100, le=10_000_000)
    """Pseudo-experiments for the global p-value. Beyond their reach it is extrapolated."""
    min_effective_events: float = Field(default=5.0, ge=0)
    """For each window's plot and fit, bins are merged to this many template events. The scan merges none."""
    uncertainties_in_scan: bool = True
    """Whether local significances allow for the systematic uncertainties. The global one always does."""

    @model_validator(mode="after")
    def _widths_in_order(self) -> Self:
        if self.max_width is not None and self.max_width < self.min_width:
            raise ValueError(f"max_width ({self.max_width}) is below min_width ({self.min_width})")
        return self
