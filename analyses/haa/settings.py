"""The job file of the search for H -> AA. Masses are in GeV."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from ...core.ranges import Range
from ...core.settings import SAME_EVENTS, Affects, InputFile, Settings
from ...fits.merged_photon.shifts import MassShifts
from ...models.merged_photon import ForeignRegressor
from ...processors.merged_photon.cuts import Branches, HiggsCuts
from ...processors.merged_photon.images import HitSettings
from ..reweighted.settings import BackgroundSettings, ResonanceDataset, ResonanceJob

REGRESSOR = "regressor"


class Band(Settings):
    """The regions in the plane of the two regressed masses."""

    mass_range: Range = (0.0, 1.2)
    """Of both masses, in the signal region."""
    signal: PositiveFloat = 0.3
    """The signal region's largest difference between the two masses."""
    validation: PositiveFloat = 0.45
    """Likewise for the validation region, which lies on both sides of it. All other events train the ensemble."""

    @model_validator(mode="after")
    def _validation_is_wider(self) -> Self:
        if self.validation <= self.signal:
            raise ValueError("`validation` must be larger than `signal`")
        return self


class HaaBackground(BackgroundSettings):
    non_closure: Annotated[bool, Affects.FIT] = True
    """The validation region's trend in the mean mass is an uncertainty, as the paper's polynomial is."""


class HaaDataset(ResonanceDataset):
    mass_branch: Annotated[str | None, SAME_EVENTS] = None


class Interpolated(HaaDataset):
    """A signal between two generated masses."""

    like: str
    """The dataset whose rate uncertainties it has."""


class HaaJob(ResonanceJob):
    datasets: Annotated[Mapping[str, HaaDataset], Field(min_length=1)]
    hits: HitSettings = HitSettings()
    branches: Branches = Branches()
    cuts: HiggsCuts = HiggsCuts()
    band: Band = Band()
    background: HaaBackground = HaaBackground()
    foreign: ForeignRegressor | None = None
    """An ONNX regressor that was trained elsewhere, in place of `models.regressor`."""
    calibration: InputFile | None = None
    """The `mass_calibration.json` of a merged_photon job with the same regressor. It applies to all simulation."""
    sharp_below: PositiveFloat | None = 0.2
    """For a light A, events whose two predicted uncertainties add in quadrature to less are fitted apart."""
    mass_step: Annotated[Annotated[float, Field(ge=0.01)] | None, Affects.FIT] = 0.1
    """Between the signals' masses, limits are also set at multiples of this, on interpolated templates."""
    higgs_cross_section_pb: Annotated[PositiveFloat, Affects.FIT] = 55.6
    """Turns the limits into branching fractions. The default is the Standard Model's at 13 TeV."""

    def rate_factors(self, dataset: str) -> dict[str, tuple[float, float]]:
        entry = self.datasets[dataset]
        return super().rate_factors(entry.like if isinstance(entry, Interpolated) else dataset)

    @cached_property
    def shifts(self) -> MassShifts | None:
        return MassShifts.read(self.calibration) if self.calibration else None

    @model_validator(mode="after")
    def _has_a_regressor(self) -> Self:
        if self.foreign is None and self.trains(REGRESSOR):
            raise ValueError(
                "models: name the mass regressor that a merged_photon job has trained, as in "
                "`models: {regressor: photons/models/regressor.onnx}`, or `models: {regressor: builtin}` for a trial"
            )
        return self
