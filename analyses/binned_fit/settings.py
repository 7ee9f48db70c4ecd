"""The settings of every job that ends in a binned fit."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from ...core.errors import JobError
from ...core.names import safe_name
from ...core.settings import Affects
from ...fits.inference.settings import InferenceSettings
from ...jobs.datasets import Dataset
from ...jobs.job import Job

Year = str | None


class FitDataset(Dataset):
    cross_section_uncertainty: Annotated[float, Field(ge=0, le=2), Affects.FIT] = 0.0
    """Relative, for a simulated background: 0.1 is 10 %."""

    @model_validator(mode="after")
    def _only_backgrounds_are_uncertain(self) -> Self:
        if self.kind != "simulation" and self.cross_section_uncertainty:
            raise ValueError("only a simulated background has a `cross_section_uncertainty`")
        return self


class FitJob(Job):
    datasets: Annotated[Mapping[str, FitDataset], Field(min_length=1)]
    limits: Annotated[InferenceSettings, Affects.FIT] = InferenceSettings()
    smooth_variations: Annotated[bool, Affects.FIT] = True
    """In the fit, smooth or drop what the statistics of a jet variation or an alternative sample cannot support."""

    @cached_property
    def years(self) -> list[Year]:
        """Each has its own channels."""
        data = [dataset for dataset in self.datasets.values() if dataset.is_data]
        return sorted({dataset.year for dataset in data or self.datasets.values()}, key=str)

    def process_of(self, dataset: str) -> str:
        """The dataset's name without its year: `tt_2017` and `tt_2018` are one process."""
        year = self.datasets[dataset].year
        return (dataset.replace(year, "").strip("_") or dataset) if year else dataset

    def require_plotted_among(self, signals: Collection[str]) -> None:
        for name in self.limits.plotted:
            if name not in signals:
                raise JobError(f"limits.plotted: there is no signal `{name}`, only {', '.join(signals) or 'none'}.")

    def year_of(self, dataset: str) -> Year:
        """The year whose channels a dataset enters."""
        return self.years[0] if len(self.years) == 1 else self.datasets[dataset].year

    def calendar_year(self, dataset: str) -> Year:
        """The year whose working points a dataset gets."""
        return self.datasets[dataset].year or self.year_of(dataset)

    def names(self, kind: str, year: Year) -> list[str]:
        return [name for name, entry in self.datasets.items() if entry.kind == kind and self.year_of(name) == year]

    @model_validator(mode="after")
    def _years_match(self) -> Self:
        years = self.years
        data_years = {dataset.year for dataset in self.datasets.values() if dataset.is_data}
        for name, dataset in self.datasets.items():
            if dataset.year is None and len(years) > 1 and data_years:
                raise ValueError(f"datasets.{name}.year: the data have several years, so every dataset needs one")
            if dataset.year is not None and dataset.year not in years and years != [None]:
                raise ValueError(
                    f"datasets.{name}.year: there are no data of {dataset.year}, only of {', '.join(map(str, years))}"
                )
        if len(data_years) > 1 and isinstance(self.luminosity_fb, float):
            example = ", ".join(f"{year}: ..." for year in years)
            raise ValueError(f"luminosity_fb: the data have several years, so give each its own, as {{{example}}}")
        return self


def of_year(name: str, year: Year) -> str:
    """The name of a year's own model, channel or nuisance parameter."""
    return name if year is None else f"{name}_{safe_name(year)}"
