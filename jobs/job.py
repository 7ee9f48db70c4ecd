"""The settings that every job has. An analysis adds its own in a subclass."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from ..core.names import did_you_mean, safe_name
from ..core.settings import SAME_EVENTS, Affects, ByYear, InputFile, Names, Settings, for_year
from ..models.model import Device
from ..processors.corrections.jet_energy import JetEnergySettings
from ..processors.corrections.weights import WeightSettings
from ..processors.guards import ValueSettings
from ..processors.histograms import Histogram
from ..processors.onnx_network import NetworkSettings
from .cluster_settings import ClusterSettings
from .datasets import Dataset
from .engine.files import Reading
from .histogram_settings import ExportSettings, HistogramSettings

Word = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,59}$")]


class SkimSettings(Settings):
    branches: Names = ()
    """Further branches to keep. `Muon_*` keeps all that match."""
    url: str | None = None
    """An fsspec URL that workers write skims under. Left out, skims come back through the client."""
    event_list: bool = False
    """Also write `event_lists/<dataset>.csv`, for synchronising with another group."""


class Job(Settings):
    analysis: str
    """`hh4b`, `yxh`, `merged_photon`, or `module:object` for your own."""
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
    cluster: Annotated[ClusterSettings, Affects.NOTHING] = ClusterSettings()
    simulated: Annotated[bool, Affects.FIT] = False
    """Has the report say that all events are simulated, also those of `kind: data`."""
    plot_label: Annotated[str | None, Affects.FIT] = None
    """Text for the top of every plot, such as `CMS Work in progress`."""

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

    def dataset_lists(self) -> dict[str, Sequence[str]]:
        """The `datasets` of each section that has such a list, by the section's key."""
        lists = {f"networks.{name}": network.datasets for name, network in self.networks.items()}
        return lists | ({"export": self.export.datasets} if self.export else {})

    def datasets_named(self, patterns: Sequence[str]) -> list[str]:
        """The datasets that have one of these names, or match one such as `tt_*`. With none, all of them."""

        def matches(name: str) -> bool:
            return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)

        return [name for name in self.datasets if matches(name) or not patterns]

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
