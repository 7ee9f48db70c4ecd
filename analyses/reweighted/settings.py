"""The settings that every reweighted search has."""

from collections.abc import Collection, Mapping
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, field_validator, model_validator

from ...core.errors import JobError
from ...core.settings import SAME_EVENTS, Affects, Settings
from ...fits.binning import Binning, positions
from ...fits.templates import Scheme
from ...jobs.datasets import Subset
from ...jobs.histogram_settings import AxisSettings
from ...processors.binned import Variable
from ...training.ratio_settings import RatioSettings
from ..binned_fit.settings import FitDataset, FitJob

MAX_MASSES = 200
Masses = Annotated[tuple[PositiveFloat, ...] | Mapping[PositiveFloat, PositiveFloat], Field(max_length=MAX_MASSES)]


class BackgroundSettings(Settings):
    held_out: Annotated[float, Field(ge=0, le=0.5), Affects.TRAIN] = 0.2
    """The share of the training region that no network sees, for the closure test there."""
    bootstrap: Annotated[Scheme, Affects.FIT] = "covariance"
    """`covariance`: eigenvectors of the members' histograms. `envelope`: the paper's median and half-IQR."""
    eigenvectors: Annotated[int, Field(ge=0, le=100), Affects.FIT] = 10
    """The most that enter the fit. The variance beyond them goes on the diagonal."""
    shape: Annotated[Literal["alternative", "residuals", "none"], Affects.FILL] = "alternative"
    """The shape uncertainty: from a second ensemble trained elsewhere, or from the validation region's residuals."""
    non_closure: Annotated[bool, Affects.FIT] = False
    """Add the smoothed trend of data / prediction in the validation region as a further shape uncertainty."""
    normalisation: Annotated[Literal["fixed", "floating"], Affects.FIT] = "fixed"
    """`fixed` by the training region, within its uncertainty, or `floating` in the fit."""

    @property
    def floating(self) -> bool:
        return self.normalisation == "floating"


class SearchDataset(FitDataset):
    parameters: ClassVar[tuple[str, ...]] = ()
    """The fields that identify a signal point. Datasets that agree in them are one point."""

    @property
    def point(self) -> dict[str, float]:
        return {name: value for name in self.parameters if (value := getattr(self, name)) is not None}

    def generated_mass(self, branches: Collection[str]) -> tuple[str, float] | None:
        """One of the files' `branches` that says which mass was generated, and the value that it must have."""
        return None

    def _lacks(self) -> list[str]:
        return [name for name in self.parameters if name not in self.point]

    @model_validator(mode="after")
    def _signals_have_a_point(self) -> Self:
        if self.kind == "signal" and (missing := self._lacks()):
            raise ValueError(f"a signal needs {' and '.join(f'`{name}`' for name in missing)}, in GeV")
        if self.kind != "signal" and self.point:
            raise ValueError(f"only a signal has `{next(iter(self.point))}`: remove it, or set `kind: signal`")
        return self


class ResonanceDataset(SearchDataset):
    parameters = ("mass",)

    mass: Annotated[PositiveFloat | None, SAME_EVENTS] = None
    """Of a signal, in GeV. Left out for one that is no resonance."""
    masses: Annotated[Masses | None, SAME_EVENTS] = None
    """For files that mix masses: a list, or a mapping from each mass to its sum of weights."""
    mass_branch: Annotated[str | None, SAME_EVENTS] = "Truth_mX"
    """The generated mass, or a flag for each one, as in `GenModel_XToHH_M{mass}`."""

    def generated_mass(self, branches: Collection[str]) -> tuple[str, float] | None:
        return (
            (self.mass_branch, self.mass) if self.mass and self.mass_branch and self.mass_branch in branches else None
        )

    def _lacks(self) -> list[str]:
        return []

    def named_branches(self) -> dict[str, str]:
        named = "mass_branch" in self.model_fields_set and self.mass_branch and not self.subset
        return {"mass_branch": str(self.mass_branch)} if named else {}

    @model_validator(mode="after")
    def _masses_can_be_picked(self) -> Self:
        if self.masses and (self.kind != "signal" or self.mass or self.subset or not self.mass_branch):
            raise ValueError("`masses` is for a signal with a `mass_branch`, and replaces `mass` and `subset`")
        if isinstance(self.masses, Mapping) and self.sum_of_weights:
            raise ValueError("`masses` already gives each sum of weights: remove `sum_of_weights`")
        return self

    def at(self, mass: float) -> Self:
        """One of its `masses`."""
        assert self.mass_branch
        branch = self.mass_branch.replace("{mass}", f"{mass:g}")
        subset = Subset(branch=branch, value=mass if branch == self.mass_branch else 1)
        total = self.masses[mass] if isinstance(self.masses, Mapping) else self.sum_of_weights
        return self.model_copy(update={"mass": mass, "masses": None, "subset": subset, "sum_of_weights": total})


class ObservableSettings(AxisSettings):
    column: str


class SearchJob(FitJob):
    datasets: Annotated[Mapping[str, SearchDataset], Field(min_length=1)]
    observable: Annotated[str | ObservableSettings | None, Affects.FILL] = None
    """What is fitted in place of the search's own observable: the name of one of `histograms`, or a `column` with
    bins."""
    ensemble: Annotated[RatioSettings, Affects.TRAIN] = RatioSettings()
    background: BackgroundSettings = BackgroundSettings()
    binning: Annotated[Binning, Affects.FIT] = Binning()

    @property
    def chosen_observable(self) -> Variable | None:
        if isinstance(self.observable, str):
            return self.histograms[self.observable].declared(self.observable).axes[0]
        return self.observable.variable(self.observable.column) if self.observable else None

    def require_scaled_backgrounds(self) -> None:
        for name, dataset in self.datasets.items():
            if dataset.kind == "simulation" and dataset.cross_section_pb is None:
                raise JobError(
                    f"datasets.{name}.cross_section_pb: a simulated background is subtracted from the data that the "
                    "background is estimated from, so it needs a cross section. Give one, or remove the dataset. "
                    "Simulation that stands in for data has `kind: data`."
                )

    @model_validator(mode="after")
    def _observable_has_bins(self) -> Self:
        name = self.observable
        if isinstance(name, str) and (name not in self.histograms or len(self.histograms[name].axes) > 1):
            raise ValueError(
                f"observable: give `{name}` one axis of bins under `histograms`, as in "
                f"`histograms: {{{name}: {{bins: 20, range: [0, 1]}}}}`"
            )
        if self.binning.edges and (chosen := self.chosen_observable):
            positions(np.array(chosen.edges), self.binning.edges, "binning.edges")
        return self


class ResonanceJob(SearchJob):
    """A search whose signals have one mass each."""

    datasets: Annotated[Mapping[str, ResonanceDataset], Field(min_length=1)]

    @field_validator("datasets")
    @classmethod
    def _one_dataset_per_mass(cls, given: Mapping[str, ResonanceDataset]) -> dict[str, ResonanceDataset]:
        datasets: dict[str, ResonanceDataset] = {}
        for name, dataset in given.items():
            parts = [(f"{name}_{mass:g}", dataset.at(mass)) for mass in dataset.masses or ()] or [(name, dataset)]
            for part, entry in parts:
                if part in datasets:
                    raise ValueError(f"two datasets would be named {part}: list each mass once, or rename a dataset")
                datasets[part] = entry
        return datasets
