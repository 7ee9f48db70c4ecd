"""The job file of `analysis: templates`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ...core.names import did_you_mean
from ...core.settings import SAME_EVENTS, Affects, Names, Settings
from ...processors.regions import ALL_EVENTS
from ..binned_fit.settings import FitJob


class Process(Settings):
    datasets: Names = ()
    """Names, or patterns such as `single_top_*`. Left out, the dataset with the process's own name, in any year."""
    label: str = ""
    """For legends. Mathematics goes between dollar signs."""
    colour: str | None = None
    """Any that matplotlib knows, such as `gold` or `"#3f90da"`."""
    normalisation: Literal["fixed", "floating"] = "fixed"
    """`floating` gives a background a free factor in the fit."""

    @field_validator("colour")
    @classmethod
    def _is_a_colour(cls, colour: str | None) -> str | None:
        from matplotlib.colors import is_color_like

        if colour is not None and not is_color_like(colour):
            raise ValueError(f'matplotlib has no colour `{colour}`. Give a name such as `gold`, or "#3f90da" in quotes')
        return colour


class TemplatesJob(FitJob):
    selection: Annotated[str, SAME_EVENTS]  # A skim's history has a digest of the code itself.
    """`module:function`. It takes the events, and returns `selected(cuts=..., columns=...)`."""
    options: Mapping[str, Any] = {}
    """Keyword arguments of that function. If it has the parameters `year` or `is_data`, it gets those too."""
    regions: Annotated[Names, Field(max_length=200)] = ()
    """Boolean columns. Left out, all selected events are one region."""
    blind: Names = ()
    """The regions whose data are dropped until the job says `unblind: true`."""
    processes: Annotated[Mapping[str, Process], Affects.FIT] = {}
    """Groups of simulated datasets. A dataset that is in none is a process of its own."""
    fit: Annotated[Mapping[str, str], Affects.FIT] = {}
    """The histogram that is fitted in each region. Without regions, the one region is `all`."""
    measure: Annotated[bool, Affects.FIT] = False
    """The signal is known to be there: it is stacked with the backgrounds, and gets a best fit in place of a limit."""

    @property
    def region_names(self) -> tuple[str, ...]:
        return self.regions or (ALL_EVENTS,)

    @property
    def hidden_regions(self) -> tuple[str, ...]:
        return () if self.unblind else self.blind

    def dataset_lists(self) -> dict[str, Any]:
        return super().dataset_lists() | {f"processes.{name}": each.datasets for name, each in self.processes.items()}

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The datasets of each process."""
        simulated = [name for name, dataset in self.datasets.items() if dataset.kind in ("simulation", "signal")]
        groups = {
            name: [each for each in self.datasets_named(process.datasets) if each in simulated]
            if process.datasets
            else []
            for name, process in self.processes.items()
        }
        grouped = {name for names in groups.values() for name in names}
        for name in simulated:
            if name not in grouped:
                groups.setdefault(name if name in groups else super().process_of(name), []).append(name)
        return groups

    def process_of(self, dataset: str) -> str:
        return next((process for process, names in self.members.items() if dataset in names), dataset)

    @property
    def signals(self) -> list[str]:
        return [process for process, names in self.members.items() if self.datasets[names[0]].kind == "signal"]

    @property
    def measures_signal(self) -> bool:
        """Without any background, a signal cannot be absent."""
        return self.measure or len(self.signals) == len(self.members) == 1

    @model_validator(mode="after")
    def _regions_exist(self) -> Self:
        if len(set(self.regions)) < len(self.regions):
            raise ValueError("regions: lists a region twice")
        for key, names, known in (("blind", self.blind, self.regions), ("fit", self.fit, self.region_names)):
            for name in names:
                if name not in known:
                    raise ValueError(f"{key}: `{name}` is not one of `regions`.{did_you_mean(name, known)}")
        for region, name in self.fit.items():
            if name not in self.histograms:
                raise ValueError(
                    f"fit.{region}: `{name}` is not one of `histograms`.{did_you_mean(name, self.histograms)}"
                )
            if not self.histograms[name].variations:
                raise ValueError(
                    f"fit.{region}: `{name}` has `variations: false`, so the fit would lack its systematics"
                )
        return self

    @model_validator(mode="after")
    def _processes_are_sound(self) -> Self:
        for process, names in self.members.items():
            if not names:
                raise ValueError(f"processes.{process}: has no simulated dataset. List its `datasets`")
            if len({self.datasets[name].kind for name in names}) > 1:
                raise ValueError(f"processes.{process}: has both signal and background datasets")
            for name in names:
                if self.process_of(name) != process:
                    raise ValueError(f"processes.{process}: {name} is in {self.process_of(name)} too")
        for process in self.signals:
            if self.processes.get(process, Process()).normalisation == "floating":
                raise ValueError(f"processes.{process}.normalisation: a signal's strength is free already")
        if self.measure and len(self.signals) != 1:
            raise ValueError(f"measure: needs one process of `kind: signal`, and the job has {len(self.signals)}")
        return self
