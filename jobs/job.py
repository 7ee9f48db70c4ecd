"""The settings that every job has. An analysis adds its own in a subclass."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, model_validator

from ..core.names import did_you_mean, safe_name
from ..core.settings import SAME_EVENTS, Affects, ByYear, InputFile, Names, Settings, Word, for_year
from ..models.model import Device
from ..processors.corrections.settings import (
    JetCorrectionSettings,
    JetEnergySettings,
    OwnCorrectionSettings,
    RateSettings,
    WeightSettings,
)
from ..processors.guards import ValueSettings
from ..processors.histograms import Histogram
from ..processors.onnx_network import NetworkSettings
from .cluster_settings import ClusterSettings
from .datasets import Dataset
from .engine.files import CacheSettings, Reading
from .histogram_settings import ExportSettings, HistogramSettings


class SkimSettings(Settings):
    branches: Names = ()
    """Further branches to keep. `Muon_*` keeps all that match."""
    url: str | None = None
    """An fsspec URL that workers write skims under. Left out, skims come back through the client."""
    event_list: bool = False
    """Also write `event_lists/<dataset>.csv`, for synchronising with another group."""


class Job(Settings):
    analysis: str
    """`hh4b`, `yxh`, `merged_photon`, `haa`, `templates`, or `module:object` for your own."""
    datasets: Annotated[Mapping[str, Dataset], Field(min_length=1)]
    luminosity_fb: Annotated[ByYear[PositiveFloat] | None, Affects.FIT] = None
    """Integrated luminosity in 1/fb, or a value for each year. Needed where simulation is scaled."""
    models: Annotated[str | Mapping[str, str] | None, Affects.NOTHING] = None  # The models' content keys the stages.
    """`builtin`, a folder of trained models, or a file or `builtin` for some models by name. The job trains the
    rest."""
    unblind: bool = False
    """Keep the data of the signal region."""
    seed: Annotated[int, Field(ge=0, lt=2**32), SAME_EVENTS] = 0
    device: Annotated[Device, Affects.NOTHING] = "auto"
    """`auto` trains on a GPU where there is one. `cuda` needs one for training and inference."""

    certified_luminosity: ByYear[InputFile] | None = None
    """A JSON file of certified luminosity blocks, applied to data."""
    triggers: ByYear[Names] = ()
    """Branches such as `HLT_AK8PFJet500`. An event passes if any fired."""
    filters: ByYear[Names] = ()
    """Branches such as `Flag_goodVertices`. An event passes if all are true."""
    weights: Annotated[Mapping[str, WeightSettings], SAME_EVENTS] = {}
    """Event weights for simulation, by the name of their nuisance parameter."""
    jet_energy: Annotated[Mapping[str, JetEnergySettings], SAME_EVENTS] = {}
    """Jet energy variations for simulation, by the name of their nuisance parameter."""
    jet_corrections: Annotated[Mapping[str, JetCorrectionSettings], SAME_EVENTS] = {}  # Skims record each step.
    """Energy corrections, smearing, identification, veto maps and regressions, by collection: `Jet` or `FatJet`."""
    missing_momentum: Names | None = None
    """Those that follow the small jets. Left out, any of `MET`, `PFMET` and `PuppiMET` that the job reads."""
    corrections: Annotated[Mapping[str, OwnCorrectionSettings], SAME_EVENTS] = {}
    """Your own, by name. They come after those of the jets."""
    rates: Annotated[Mapping[str, RateSettings], Affects.FIT] = {}
    """Uncertainties on the yields of simulation, by the name of their nuisance parameter."""
    nuisance_names: Annotated[Mapping[str, Word], Affects.FIT] = {}
    """Other names in the fit and its inputs, as `{luminosity: lumi_13TeV}`."""
    luminosity_uncertainty: Annotated[ByYear[Annotated[float, Field(ge=0, lt=0.5)]], Affects.FIT] = 0.0
    """Relative: 0.025 is 2.5 %."""
    luminosity_correlation: Annotated[float, Field(ge=0, le=1), Affects.FIT] = 1.0
    """The correlation of that uncertainty between any two years."""

    values: ValueSettings = ValueSettings()
    """What is done about NaN, infinity and momenta that cannot be in GeV."""
    networks: Annotated[Mapping[Word, NetworkSettings], SAME_EVENTS] = {}
    """ONNX files that run on the events, in this order, by the name of the column or branch that each gives."""
    histograms: Annotated[Mapping[str, HistogramSettings], Affects.FILL] = {}
    export: Annotated[ExportSettings | None, Affects.FILL] = None
    """Writes the selected events to `exports/<dataset>/`, as Parquet."""

    tighter_than_skims: Annotated[Names, SAME_EVENTS] = ()
    """Settings, such as `jets.min_pt`, that differ from those of the input skims and keep no event that those lack."""
    skim: Annotated[SkimSettings | None, Affects.NOTHING] = None  # The skim stage adds it to its own key.
    """A job that trains always skims. With this section, one that names its models does too."""
    reading: Annotated[Reading, Affects.NOTHING] = Reading()
    cache: Annotated[CacheSettings | None, Affects.NOTHING] = None
    """A folder or URL that keeps the branches that were read, or `{url: ..., max_gb: 20}`."""
    cluster: Annotated[ClusterSettings, Affects.NOTHING] = ClusterSettings()
    simulated: Annotated[bool, Affects.FIT] = False
    """Has the report say that all events are simulated, also those of `kind: data`."""
    plot_label: Annotated[str | None, Affects.FIT] = None
    """Text for the top of every plot, such as `CMS Work in progress`."""
    energy_tev: Annotated[PositiveFloat | None, Affects.FIT] = None
    """The collision energy that plots show. Left out, it follows from the datasets' years."""

    @model_validator(mode="after")
    def _nuisances_differ(self) -> Self:
        if shared := self.weights.keys() & self.jet_energy.keys():
            raise ValueError(f"`weights` and `jet_energy` both have {', '.join(sorted(shared))}: rename one")
        return self

    @model_validator(mode="after")
    def _named_datasets_exist(self) -> Self:
        for key, names in self.dataset_lists().items():
            for name in names:
                if not self.datasets_named([name]):
                    raise ValueError(
                        f"{key}.datasets: there is no dataset `{name}`.{did_you_mean(name, self.datasets)}"
                    )
        return self

    @model_validator(mode="after")
    def _alternatives_have_a_dataset(self) -> Self:
        seen = set()
        for name, dataset in self.datasets.items():
            if (varies := dataset.varies) is None:
                continue
            target = self.datasets.get(varies.dataset)
            if target is None or target.kind not in ("simulation", "signal") or target.year != dataset.year:
                raise ValueError(f"datasets.{name}.varies.dataset: must be a simulation or signal of the same `year`")
            if not (dataset.cross_section_pb and target.cross_section_pb):
                raise ValueError(f"datasets.{name}: it and {varies.dataset} need a `cross_section_pb` to be compared")
            if varies in seen:
                raise ValueError(
                    f"datasets.{name}.varies: another sample is {varies.nuisance} {varies.direction} already"
                )
            seen.add(varies)
        return self

    def dataset_lists(self) -> dict[str, Sequence[str]]:
        """The `datasets` of each section that has such a list, by the section's key."""
        lists = {f"networks.{name}": network.datasets for name, network in self.networks.items()}
        for section in ("weights", "jet_energy", "corrections", "rates"):
            lists |= {f"{section}.{name}": entry.datasets for name, entry in getattr(self, section).items()}
        return lists | ({"export": self.export.datasets} if self.export else {})

    def datasets_named(self, patterns: Sequence[str]) -> list[str]:
        """The datasets that have one of these names, or match one such as `tt_*`. With none, all of them."""

        def matches(name: str) -> bool:
            return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)

        return [name for name in self.datasets if matches(name) or not patterns]

    def applies(self, patterns: Sequence[str], name: str, *, on_data: bool = False) -> bool:
        """Whether an entry with these `datasets` is for that one. Data are left out unless they are asked for."""
        dataset, named = self.datasets[name], self.datasets_named(patterns)
        if dataset.is_data:
            return name in patterns or (on_data and name in named)
        return name in named or (dataset.varies is not None and dataset.varies.dataset in named)

    def trains(self, model: str) -> bool:
        return self.models is None or (isinstance(self.models, Mapping) and model not in self.models)

    def calendar_year(self, dataset: str) -> str | None:
        """The year whose working points and corrections a dataset gets."""
        return self.datasets[dataset].year

    def declared_histograms(self) -> list[Histogram]:
        return [settings.declared(name) for name, settings in self.histograms.items()]

    def normalisation_uncertainties(self, year: str | None) -> dict[str, float]:
        """Relative uncertainties on the yield of simulation in that year, by nuisance parameter."""
        total = for_year(self.luminosity_uncertainty, year, "luminosity_uncertainty")
        shared = 1.0 if year is None else self.luminosity_correlation
        parts = {"luminosity": shared, safe_name(f"luminosity_{year}"): 1 - shared}
        return {name: total * math.sqrt(part) for name, part in parts.items() if total * part > 0}

    def rate_factors(self, dataset: str) -> dict[str, tuple[float, float]]:
        """The (up, down) factors on a simulated dataset's yield, by nuisance parameter."""
        year = self.calendar_year(dataset)
        factors = {name: (1 + size, 1 / (1 + size)) for name, size in self.normalisation_uncertainties(year).items()}
        for name, rate in self.rates.items():
            if self.applies(rate.datasets, dataset):
                given: Any = for_year(rate.factor, year, f"rates.{name}.factor")
                factors[rate.nuisance_name(name, year)] = (
                    given[::-1] if isinstance(given, tuple) else (given, 1 / given)
                )
        return factors
