"""The job file of the merged-photon analysis."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from ...core.histograms import MAX_CELLS
from ...core.ranges import Ascending, Range, Slices
from ...core.settings import SAME_EVENTS, Affects, ByYear, InputFile, Names
from ...fits.merged_photon.settings import CalibrationSettings, PeakSettings, TemplateSettings
from ...fits.merged_photon.shifts import MassShifts
from ...jobs.datasets import Dataset
from ...jobs.job import Job
from ...models.merged_photon import SHOWER_VARIABLES, ForeignRegressor, ThreeByThree
from ...processors.merged_photon.cuts import Branches, CandidateCuts, DielectronCuts, DiphotonCuts, PairCuts
from ...processors.merged_photon.fills import MassAxis
from ...processors.merged_photon.images import HitSettings
from ...training.merged_photon.settings import PhotonNNTraining, RegressorTraining

Sample = Literal["training", "validation", "diphoton", "dielectron", "signal"]
REGRESSOR, RESNET, CLUSTERED, PHOTON_NN, THREE_BY_THREE = "regressor", "resnet", "clustered", "photon_nn", "3x3"
WITHOUT_CONTINUATION = "without_continuation"
LABELS = {
    REGRESSOR: "Regressor",
    RESNET: "ResNet",
    CLUSTERED: "Regressor on clustered hits",
    PHOTON_NN: "Photon NN",
    THREE_BY_THREE: "3x3 algorithm",
}
"""The algorithms that a job can ask for, beside its `foreign` ones."""


class PhotonDataset(Dataset):
    sample: Sample
    """`training` and `validation`: single decays and photons. `diphoton`: events with a pi0 or eta. `dielectron`:
    Z -> ee. `signal`: H -> AA -> four photons, or H -> two photons."""
    mass: Annotated[NonNegativeFloat | None, Affects.TRAIN] = None
    """GeV: the mass of A, or 0 for single photons. It labels plots, and is the truth where no branch has one."""

    @property
    def added_with(self) -> str:
        return self.sample

    @model_validator(mode="after")
    def _signal_is_simulated(self) -> Self:
        if self.is_data and self.sample == "signal":
            raise ValueError("`sample: signal` is calibrated as simulation, so it cannot be `kind: data`")
        return self


class ResNetTraining(RegressorTraining):
    """How the paper's network is trained."""

    network: Literal["resnet"] = "resnet"


class MergedPhotonJob(Job):
    datasets: Annotated[Mapping[str, PhotonDataset], Field(min_length=1)]
    algorithms: Annotated[Names, SAME_EVENTS] = ()
    """Any of `regressor` (our network), `resnet`, `clustered`, `photon_nn`, `3x3` and the names in `foreign`. The first
    is the one that is calibrated. Left out: those in `foreign`, or else `regressor`."""
    foreign: Annotated[Mapping[str, ForeignRegressor], SAME_EVENTS] = {}
    """ONNX regressors that were trained elsewhere, by a name of your choice."""

    hits: Annotated[HitSettings, SAME_EVENTS] = HitSettings()
    branches: Branches = Branches()
    shower_variables: Annotated[Mapping[str, str], SAME_EVENTS] = {}
    """Other branches for the photon NN's inputs, by the input's name."""

    candidates: CandidateCuts = CandidateCuts()
    diphoton: DiphotonCuts = DiphotonCuts()
    dielectron: DielectronCuts = DielectronCuts()
    signal: PairCuts = PairCuts()

    regressor: Annotated[RegressorTraining, Affects.TRAIN] = RegressorTraining()
    resnet: Annotated[ResNetTraining, Affects.TRAIN] = ResNetTraining()
    photon_nn: Annotated[PhotonNNTraining, Affects.TRAIN] = PhotonNNTraining()
    negative_range_search: Annotated[
        tuple[Annotated[float, Field(ge=0, le=10)], ...], Ascending, Field(max_length=12), Affects.TRAIN
    ] = ()
    """GeV. Trains `regressor` with each of these negative ranges, and keeps the smallest that closes the gap."""
    compare_without_continuation: Annotated[bool, Affects.TRAIN] = False
    """Also trains `regressor` without domain continuation, and shows both on the validation samples."""
    three_by_three: Annotated[ThreeByThree, Affects.FILL] = ThreeByThree()

    mass_range: Annotated[Range, Affects.FILL] = (0.0, 1.2)
    """GeV: the regressed masses that are used."""
    mass_axis: Annotated[MassAxis, Affects.FILL] = MassAxis()
    pt_ranges: Annotated[Slices, Field(max_length=7), Affects.FILL] = (30, 55, 70, 100)
    """GeV: the lower edges of the ranges in which spectra are compared."""
    pileup_table: Annotated[ByYear[InputFile] | None, Affects.FILL] = None
    """brilcalc's CSV by luminosity block. With it, pileup is the mean number of interactions, not the vertex count."""
    periods: Annotated[Mapping[str, tuple[NonNegativeInt, NonNegativeInt]], Field(max_length=40), Affects.FILL] = {}
    """The first and last run of each run period, by name."""

    peaks: Annotated[PeakSettings, Affects.FIT] = PeakSettings()
    calibration: Annotated[CalibrationSettings, Affects.FILL] = CalibrationSettings()
    templates: Annotated[TemplateSettings, Affects.FIT] = TemplateSettings()

    @property
    def compared(self) -> tuple[str, ...]:
        """The job's algorithms, in order."""
        return tuple(dict.fromkeys((*self.algorithms, *self.foreign))) or (REGRESSOR,)

    @cached_property
    def stored_calibration(self) -> MassShifts | None:
        return MassShifts.read(self.calibration.file) if self.calibration.file else None

    @property
    def eta_boundaries(self) -> tuple[float, ...]:
        """Of the calibration that applies."""
        return self.stored_calibration.eta_edges[1:-1] if self.stored_calibration else self.calibration.eta_boundaries

    def algorithms_for(self, sample: Sample) -> tuple[str, ...]:
        """Those that regress the sample's candidates."""
        without = (WITHOUT_CONTINUATION,) if self.compare_without_continuation else ()
        special = {"training": (), "validation": (*self.compared, *without), "dielectron": self.compared[:1]}
        return special.get(sample, self.compared)

    def of_sample(self, sample: Sample) -> dict[str, PhotonDataset]:
        return {
            name: dataset for name, dataset in self.datasets.items() if dataset.sample == sample and not dataset.varies
        }

    @model_validator(mode="after")
    def _algorithms_exist(self) -> Self:
        if taken := [name for name in self.foreign if name in (*LABELS, WITHOUT_CONTINUATION)]:
            raise ValueError(f"`foreign` uses the name of a built-in algorithm, {taken[0]}: choose another")
        if unknown := [name for name in self.algorithms if name not in (*LABELS, *self.foreign)]:
            raise ValueError(f"`algorithms` has {unknown[0]}: choose from {', '.join((*LABELS, *self.foreign))}")
        if unknown := [name for name in self.shower_variables if name not in SHOWER_VARIABLES]:
            raise ValueError(f"`shower_variables` has {unknown[0]}: the inputs are {', '.join(SHOWER_VARIABLES)}")
        for key in ("negative_range_search", "compare_without_continuation"):
            if getattr(self, key) and REGRESSOR not in self.compared:
                raise ValueError(f"`{key}` is about `regressor`: add that to `algorithms`")
        if self.negative_range_search and not self.trains(REGRESSOR):
            raise ValueError("`negative_range_search` trains: remove it, or remove `models`")
        if self.compare_without_continuation and not self.of_sample("validation"):
            raise ValueError("`compare_without_continuation` needs a dataset with `sample: validation`")
        return self

    @model_validator(mode="after")
    def _bins_fit(self) -> Self:
        stored, ranges = self.mass_axis, len(self.eta_boundaries) + 1
        margin = (self.mass_range[1] - self.mass_range[0]) / 4
        if self.mass_range[0] - margin < stored.low or self.mass_range[1] + margin > stored.high:
            raise ValueError(
                f"`mass_axis` must reach {margin:g} GeV, a quarter of `mass_range`, beyond each end of that range, "
                "because masses migrate in from there: widen it"
            )
        if (cells := ((stored.bins + 2) * ranges) ** 2) > MAX_CELLS:
            raise ValueError(
                f"`mass_axis` and `calibration.eta_boundaries` give a histogram of {cells:,} cells, and the limit is "
                f"{MAX_CELLS:,}: use a larger step or fewer ranges"
            )
        return self

    @model_validator(mode="after")
    def _times_are_clear(self) -> Self:
        runs = sorted(self.periods.values())
        if any(first > last for first, last in runs) or any(one[1] >= next_[0] for one, next_ in pairwise(runs)):
            raise ValueError("`periods` must be [first run, last run], and must not overlap")
        if self.calibration.file and self.of_sample("dielectron"):
            raise ValueError("`calibration.file` replaces the `dielectron` samples: remove one or the other")
        calibrated = self.of_sample("dielectron") | self.of_sample("signal")
        if self.calibration.per_year and (undated := [name for name, one in calibrated.items() if one.year is None]):
            raise ValueError(f"`calibration.per_year` needs a `year` for the dataset {undated[0]}")
        return self
