"""What H -> AA reads, selects, infers and fills."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import JobError
from ...core.histograms import Histograms
from ...jobs.analysis import Context, Need, Network, TrainingStep
from ...models.merged_photon import SHOWER_VARIABLES, PhotonNN, photon_nn
from ...processors.binned import Variable
from ...processors.columns import EVENT_ID
from ...processors.corrections.correction import Correction
from ...processors.histograms import Histogram
from ...processors.merged_photon.algorithms import Inputs, MassColumns
from ...processors.merged_photon.fills import hit_spectrum
from ...processors.merged_photon.mass_plane import OUTPUTS, MassCalibration, MassPlane
from ...processors.merged_photon.selections import HiggsSelection
from ...processors.reweighting.layout import EVERYTHING, Category, Regions
from ...processors.selection import Fill, Survivors
from .settings import REGRESSOR, HaaJob

HaaContext = Context[HaaJob]
BIN_WIDTH = 0.05
BY_UNCERTAINTY = ("sharp", "broad")
OFF_DIAGONAL = Variable("off_diagonal", "Distance from the diagonal", edges=(0, 0.35, 1))
FEATURES = (
    Variable("pt_1", r"Leading $p_T$", "GeV", np.linspace(30, 120, 31)),
    Variable("pt_2", r"Subleading $p_T$", "GeV", np.linspace(24, 84, 31)),
)
"""The masses are no features: a heavy signal's tails lie beside the diagonal, and the ensemble would learn them."""


def _mass_edges(job: HaaJob) -> Any:
    low, high = job.band.mass_range
    return np.linspace(low, high, max(round((high - low) / BIN_WIDTH), 1) + 1)


def mean_mass(job: HaaJob) -> Variable:
    return Variable("mean_mass", "Mean regressed mass", "GeV", _mass_edges(job))


def regions(job: HaaJob) -> Regions:
    return Regions(
        source="sidebands",
        target="higgs_window",
        training="CR",
        validation="VR",
        signal="SR",
        categories=[
            replace(EVERYTHING, slices=OFF_DIAGONAL),
            *(Category(name, name, slices=OFF_DIAGONAL) for name in BY_UNCERTAINTY),
        ],
        labels={"sidebands": "sideband", "higgs_window": "Higgs window"},
    )


def cut_roles(job: HaaJob) -> tuple[str, ...]:
    return (*job.cuts.photon.roles, *HiggsSelection.extra_roles)


def selection(context: HaaContext, dataset: str) -> HiggsSelection:
    """Data and simulation get the same cuts, so only branches that all of them have are used."""
    shared = frozenset.intersection(*context.branches.values())
    return HiggsSelection(context.job.branches.chosen(cut_roles(context.job), shared), context.job.cuts)


def _masses(context: HaaContext, dataset: str) -> tuple[MassColumns, tuple[str, ...]]:
    """The regressor's columns, and the branches that it reads beside the selection's."""
    job, model = context.job, context.models.get(REGRESSOR)
    reads_images = job.foreign is not None or model is None or model.card.kind != photon_nn.KIND
    shower = {} if reads_images or model is None else {name: SHOWER_VARIABLES[name] for name in PhotonNN(model).inputs}
    masses = MassColumns(REGRESSOR, selection(context, dataset), Inputs(job.hits, shower), job.foreign, reads_images)
    return masses, tuple(job.hits.branches if reads_images else shower.values())


def needs(context: HaaContext, dataset: str) -> list[Need]:
    return [
        Need(tuple(selection(context, dataset).branches.values()), "the photon selection. Name others in `branches`"),
        Need(_masses(context, dataset)[1], "the regressor. docs/regressor.md says how to add crystal hits"),
    ]


def corrections(context: HaaContext, dataset: str) -> list[Correction]:
    job, year = context.job, context.job.calendar_year(dataset)
    if job.shifts is None or job.datasets[dataset].is_data:
        return []
    if model := context.models.get(REGRESSOR):
        job.shifts.require_model(model.sha256)
    if (shifts := job.shifts.of_year(year)) is None:
        raise JobError(f"calibration: has the years {', '.join(job.shifts.years)}, and {dataset} is of {year}.")
    roles = selection(context, dataset).branches
    eta = roles.get("supercluster_eta", roles["eta"])
    apply = MassCalibration(eta, job.shifts.eta_edges[1:-1], {key: tuple(each) for key, each in shifts.items()})
    nuisances = [key.removesuffix("_up") for key in shifts if key.endswith("_up")]
    return [Correction("calibration", apply, gives="branches", reads=[eta], adds=apply.branches, nuisances=nuisances)]


def _never_trained(*arguments: Any) -> Any:
    raise JobError("models: the regressor comes from a merged_photon job.")


def networks(context: HaaContext, dataset: str) -> list[Network]:
    job, (masses, branches) = context.job, _masses(context, dataset)
    step: TrainingStep[Any] = TrainingStep(
        REGRESSOR, (), _never_trained, _never_trained, builtin="../merged_photon/regressor"
    )
    chosen = selection(context, dataset)
    reads = [*chosen.names_candidates, *chosen.branches.values(), *branches]
    calibration = tuple(name for correction in corrections(context, dataset) for name in correction.adds)
    band = job.band
    plane = MassPlane(
        REGRESSOR, chosen, calibration, band.mass_range, band.signal, band.validation, job.sharp_below, job.seed
    )
    return [
        Network(REGRESSOR, job.foreign.file if job.foreign else step, reads, masses.outputs, masses.of_network),
        Network("mass plane", None, [masses.outputs[0], *calibration, *EVENT_ID], OUTPUTS, plane),
    ]


def histograms(context: HaaContext, dataset: str) -> list[Histogram]:
    labels = {"mass_1": "Leading regressed mass", "mass_2": "Subleading regressed mass"}
    plane = [Variable(column, label, "GeV", _mass_edges(context.job)) for column, label in labels.items()]
    outside = Variable("outside_training", edges=(0, 0.5, 1.5))
    return [Histogram("mass_plane", plane), Histogram("outside_training", [outside], varied=False, where="CR")]


def hits(context: HaaContext, dataset: str) -> Fill | None:
    masses = _masses(context, dataset)[0]
    return partial(_hit_spectrum, masses) if masses.reads_images else None


def _hit_spectrum(masses: MassColumns, survivors: Survivors) -> Histograms:
    return hit_spectrum(masses.inputs, survivors, masses.selection.candidates(survivors)) if survivors.nominal else {}
