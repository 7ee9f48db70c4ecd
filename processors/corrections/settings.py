"""The sections of a job file that correct events."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from ...core.names import safe_name
from ...core.ranges import Slices
from ...core.settings import ByYear, InputFile, Names, Settings
from .objects import Ranges


class NuisanceSettings(Settings):
    nuisance: str | None = None
    """The name of its nuisance parameter, or the start of their names, in place of the entry's. Entries that give the
    same name share the parameter."""
    correlated: bool = True
    """One nuisance parameter for all years. False gives each year its own."""
    uncorrelated: Names = ()
    """Those of its variations or sources that each year has its own parameter for."""
    datasets: Names = ()
    """Names, or patterns such as `tt_*`, of the datasets that it applies to. Left out, all simulation."""

    def nuisance_name(self, entry: str, year: str | None, source: str | None = None) -> str:
        own_year = year if not self.correlated or source in self.uncorrelated else None
        return safe_name("_".join(filter(None, (self.nuisance or entry, source, own_year))))


class FixedPoint(Settings):
    """A working point of a b tagger."""

    name: str
    """As the correction calls it: `L`, `M` or `T`."""
    branch: ByYear[str]
    """The jets' score, such as `Jet_btagDeepFlavB`."""
    threshold: ByYear[float]
    light_correction: ByYear[str] | None = None
    """For files that have the factors of light jets in a correction of their own."""
    pt_edges: Slices = (20, 30, 50, 70, 100, 140, 200, 300, 600, 1000)
    """The bins in which the efficiency is measured, with `abs_eta_edges`. The outer ones take all beyond them."""
    abs_eta_edges: Slices = (0, 1.2, 2.5)


_FORMS = {
    "file": {"correction", "inputs", "objects", "fixed_point", "normalise", "nominal", "up", "down", "variations"},
    "function": {"reads", "nominal", "up", "down", "variations"},
    "theory": {"members", "normalise"},
    "nominal": {"objects", "up", "down", "variations"},
}
"""The keys that go with each way to give a weight."""


class WeightSettings(NuisanceSettings):
    file: ByYear[InputFile] | None = None
    """A correctionlib file, `.json` or `.json.gz`. Without a `file`, `function` or `theory`, the weight is a branch."""
    correction: ByYear[str] | None = None
    """The correction's name in that file."""
    inputs: Mapping[str, ByYear[int | float | str]] = {}
    """For each input of the correction: a branch, a column, `abs(branch)` or a constant. Leave out the one that picks
    the variation. With the branches of a collection, the event's weight is the product over its objects."""
    objects: Ranges = {}
    """Which objects count, as `Jet_pt: [40, null]`. A range includes its lower edge."""
    nominal: ByYear[str] = "nominal"
    """The text that picks the nominal factor; or the branch or column that has it."""
    up: ByYear[str] = "up"
    down: ByYear[str] = "down"
    variations: Mapping[str, tuple[str, str]] = {}
    """In place of `up` and `down`, any number of [up, down] by name. Each is a nuisance parameter."""
    fixed_point: FixedPoint | None = None
    """For the b-tag factors of one working point, which also weigh the jets that are not tagged."""
    function: str | None = None
    """`module:function` of the selected events. One with a second argument gets the text of the variation too."""
    reads: Names = ()
    """The branches and columns that `function` reads."""
    theory: Literal["scales", "pdf_hessian", "pdf_replicas", "parton_shower"] | None = None
    """Variations from the generator's own weights."""
    members: Annotated[int, Field(ge=2, le=1000)] = 100
    """Of the PDF set, without its central member and those for alpha_s."""
    normalise: bool | None = None
    """Keep the yield before the selection as it is. By default, for `theory` and for b-tag shape factors."""
    on_data: bool = False
    """Apply the nominal weight to data too."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = self.model_fields_set - {*NuisanceSettings.model_fields, "on_data"}
        form = next((form for form in _FORMS if form in given), None)
        if form is None:
            raise ValueError("give a `file` and its `correction`, a `function`, a `theory`, or a branch as `nominal`")
        if stray := sorted(given - _FORMS[form] - {form}):
            raise ValueError(
                f"`{stray[0]}` does not go with {'a weight from branches' if form == 'nominal' else f'`{form}`'}"
            )
        if self.file and not self.correction:
            raise ValueError("`file` needs the name of its `correction`")
        if form == "nominal" and len(given & {"up", "down"}) == 1:
            raise ValueError("give both `up` and `down`, or neither")
        if self.theory and self.on_data:
            raise ValueError("data have no generator weights: remove `on_data`")
        if not self.theory and (unknown := [name for name in self.uncorrelated if name not in self.variations]):
            raise ValueError(f"`uncorrelated` has {unknown[0]}, which is not one of `variations`")
        return self


class JetEnergySettings(NuisanceSettings):
    file: ByYear[InputFile]
    """A correctionlib file, `.json` or `.json.gz`."""
    correction: ByYear[Names]
    """An uncertainty source, a list of them, or a pattern such as `*_MC_Regrouped_*`. Each is a nuisance parameter."""
    collection: str | None = None
    """Left out, `FatJet` for sources of AK8 jets, and otherwise `Jet`."""
    scaled: Names | None = None
    """The collection's fields that move. Left out, `pt` and `mass`, and for large jets `msoftdrop`."""


class VetoMapSettings(Settings):
    file: ByYear[InputFile]
    correction: ByYear[str] | None = None
    """Left out, the file's only one."""
    kind: str = "jetvetomap"
    """Which of the file's maps."""


class JetCorrectionSettings(Settings):
    """What is done to one collection of jets, in data and simulation, before any variation."""

    file: ByYear[InputFile] | None = None
    """The correctionlib file with the energy corrections and resolutions."""
    energy: ByYear[str] | None = None
    """The tag of the corrections for simulation, such as `Summer22_22Sep2023_V3`. They are redone from raw pT."""
    data_energy: Mapping[str, tuple[NonNegativeInt, NonNegativeInt]] = {}
    """The tag for each period of data, with its first and last run: `{Summer22_22Sep2023_RunCD_V3: [355100,
    359021]}`."""
    resolution: ByYear[str] | None = None
    """The tag of the resolution, such as `Summer22_22Sep2023_JRV1`. Simulation is smeared by the hybrid method."""
    resolution_nuisance: str = "jer"
    """Each year has its own parameter, which small and large jets share."""
    id: ByYear[Literal["run3"] | InputFile] | None = None
    """Makes `jetId`: 2 for tight, and 6 with the lepton veto. `run3` for the cuts on energy fractions, or a file."""
    veto_map: VetoMapSettings | None = None
    """Drops events that have a jet in a bad part of the detector."""
    regression: Names = ()
    """Stored factors for pT and mass: `bRegCorr`, or `[PNetRegPtRawCorr, PNetRegPtRawCorrNeutrino]`."""
    regressed: Ranges = {}
    """Which jets get them, as `Jet_btagPNetB: [0.245, null]`. Left out, all that have a positive factor."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.energy or self.data_energy or self.resolution) and not self.file:
            raise ValueError("`energy`, `data_energy` and `resolution` need the `file` that has them")
        if self.file and not (self.energy or self.data_energy or self.resolution):
            raise ValueError("`file` is for `energy`, `data_energy` or `resolution`: give one")
        if self.regressed and not self.regression:
            raise ValueError("`regressed` needs a `regression`")
        return self


class OwnCorrectionSettings(Settings):
    use: str
    """`module:object`: a `Correction`, or a function of the context and a dataset's name that returns one or None."""
    datasets: Names = ()
    """Names or patterns of the datasets that it applies to. Left out, all simulation."""
    on_data: bool = False
    """Apply it to data too, without its variations."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"use": given} if isinstance(given, str) else given


class RateSettings(NuisanceSettings):
    factor: ByYear[
        Annotated[float, Field(gt=0, le=10)] | tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]]
    ]
    """On the yield at +1 sigma, as in Combine's `lnN`: 1.05 is 5 %. Or [down, up]."""

    @model_validator(mode="after")
    def _is_a_factor(self) -> Self:
        factors = self.factor.values() if isinstance(self.factor, Mapping) else [self.factor]
        if any(isinstance(factor, float) and factor < 0.5 for factor in factors):
            raise ValueError("`factor` multiplies the yield, so an uncertainty of 5 % is 1.05")
        return self
