"""What the merged-photon analysis reads, selects, trains and fills."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

from ...core.errors import JobError
from ...core.names import safe_name
from ...core.settings import for_year
from ...jobs.analysis import Context, Need, Network, TrainingRun, TrainingStep
from ...models.merged_photon import SHOWER_VARIABLES, PhotonNN
from ...models.model import Model
from ...processors.merged_photon import fills, selections
from ...processors.merged_photon.algorithms import Inputs, MassColumns, TrainingArrays, Truth
from ...processors.merged_photon.cuts import PhotonCuts
from ...processors.merged_photon.pileup import INTERACTIONS, VERTICES, PileupBranch, PileupTable
from ...processors.selection import Extract, Fill
from ...training.merged_photon.settings import PhotonNNTraining, RegressorTraining
from .settings import CLUSTERED, PHOTON_NN, REGRESSOR, RESNET, THREE_BY_THREE, WITHOUT_CONTINUATION, MergedPhotonJob

PhotonContext = Context[MergedPhotonJob]
Training = RegressorTraining | PhotonNNTraining
_STAND_INS = {"Photon_superclusterEta": "Photon_eta", "Photon_pfChargedIso": "Photon_pfChargedIsoPFPV"}
"""For inputs of the photon NN that NanoAOD v12 may lack."""


def _shared_branches(context: PhotonContext, name: str) -> frozenset[str]:
    """What all datasets of the same sample have, so that data and simulation get the same cuts."""
    peers = context.job.of_sample(context.job.datasets[name].sample)
    return frozenset.intersection(*(context.branches[peer] for peer in (name, *peers)))


def _cut_roles(job: MergedPhotonJob, name: str) -> tuple[str, ...]:
    """The fields of `Branches` that the dataset's cuts read."""
    cuts: tuple[PhotonCuts, tuple[str, ...]] = {
        "diphoton": (job.diphoton.photon, selections.DiphotonSelection.extra_roles),
        "dielectron": (job.dielectron.photon, selections.TagAndProbeSelection.extra_roles),
        "signal": (job.signal.photon, ()),
    }.get(job.datasets[name].sample, (job.candidates, ()))
    return tuple(dict.fromkeys((*cuts[0].roles, *cuts[1])))


def selection(context: PhotonContext, name: str) -> selections.PhotonSelection:
    job, dataset = context.job, context.job.datasets[name]
    branches = job.branches.chosen(_cut_roles(job, name), _shared_branches(context, name))
    if dataset.sample == "diphoton":
        return selections.DiphotonSelection(branches, job.diphoton)
    if dataset.sample == "dielectron":
        return selections.TagAndProbeSelection(branches, job.dielectron)
    if dataset.sample == "signal":
        return selections.PairSelection(branches, job.signal)
    truth = job.branches.chosen(("true_mass", "true_pt"), context.branches[name])
    if dataset.mass is not None:
        truth = {role: branch for role, branch in truth.items() if branch in context.branches[name]}
    elif dataset.sample == "training" and "true_mass" not in truth:
        raise JobError(
            f"datasets.{name}: a training sample needs each photon's true mass, and its files have no "
            f"{' or '.join(job.branches.true_mass) or 'branch for it'}. Name the branch in `branches.true_mass`, or "
            "give the dataset a `mass` (0 for single photons)."
        )
    return selections.SinglesSelection(branches | truth, job.candidates)


def cuts_left_out(context: PhotonContext) -> list[str]:
    """A sentence for each cut whose branch is missing, unless the job says that there is none."""
    job, missing = context.job, dict[str, list[str]]()
    for name in job.datasets:
        for role in job.branches.left_out(_cut_roles(job, name), selection(context, name).branches):
            missing.setdefault(role, []).append(name)
    return [
        f"No cut is made on `branches.{role}` in {', '.join(names)}: not all their files have "
        f"{' or '.join(getattr(job.branches, role))}."
        for role, names in missing.items()
    ]


def _inputs(context: PhotonContext, name: str) -> Inputs:
    job, shared = context.job, _shared_branches(context, name)
    branches = dict(SHOWER_VARIABLES)
    for variable, branch in SHOWER_VARIABLES.items():
        if branch not in shared and _STAND_INS.get(branch) in shared:
            branches[variable] = _STAND_INS[branch]
    branches |= job.shower_variables
    if not job.trains(PHOTON_NN) and PHOTON_NN in context.models:
        wanted = PhotonNN(context.models[PHOTON_NN]).inputs
        branches = {variable: branch for variable, branch in branches.items() if variable in wanted}
    return Inputs(job.hits, branches)


def needs(context: PhotonContext, name: str) -> list[Need]:
    job, sample = context.job, context.job.datasets[name].sample
    algorithms = job.algorithms_for(sample)
    if sample == "training":
        algorithms = tuple(model for model in trainings(job) if job.trains(model))
    roles = selection(context, name).branches
    unmatched = [roles[role] for role in ("true_mass", "true_pt") if role in roles]
    found = [Need(tuple(roles.values()), "the photon selection. Name others in `branches`", may_be_nan=unmatched)]
    if readers := [algorithm for algorithm in algorithms if algorithm != PHOTON_NN]:
        purpose = (
            f"the ECAL images of {', '.join(readers)}. Standard NanoAOD has no crystal hits: docs/regressor.md says "
            "how to add them, and `hits` names other branches. `algorithms: [photon_nn]` needs none"
        )
        found.append(Need(job.hits.branches, purpose))
    if PHOTON_NN in algorithms:
        purpose = "the photon NN's inputs, which NanoAOD has from v12 on. Name others in `shower_variables`"
        found.append(Need(tuple(_inputs(context, name).shower_branches.values()), purpose))
    if sample == "diphoton" and isinstance(pileup := _pileup(context, name), PileupBranch):
        found.append(Need((pileup.branch,), "the pileup. Name another in `branches`"))
    return found


def trainings(job: MergedPhotonJob) -> dict[str, Training]:
    """The settings of each network that the job uses, by the name of its model."""
    flat = job.regressor.continuation.model_copy(update={"negative_range": 0.0})
    known: dict[str, Training] = {
        REGRESSOR: job.regressor,
        RESNET: job.resnet,
        CLUSTERED: job.regressor.model_copy(update={"hits": "clustered"}),
        PHOTON_NN: job.photon_nn,
        WITHOUT_CONTINUATION: job.regressor.model_copy(update={"continuation": flat, "start": "random"}),
    }
    return {name: known[name] for name in job.algorithms_for("validation") if name in known}


def training(context: PhotonContext) -> list[TrainingStep[MergedPhotonJob]]:
    job, steps = context.job, []
    for model, settings in trainings(job).items():
        ranges = job.negative_range_search if model == REGRESSOR else ()
        given = {name: dataset.mass for name, dataset in job.of_sample("training").items()}
        steps.append(
            TrainingStep(
                model=model,
                datasets=list(given),
                extract=partial(_extract, images=model != PHOTON_NN),
                train=partial(_train, settings=settings, ranges=ranges),
                settings=[settings.model_dump(mode="json"), list(ranges), list(given.values())],
            )
        )
    return steps


def _extract(context: PhotonContext, name: str, *, images: bool) -> Extract:
    truth = Truth(context.job.datasets[name].mass)
    return TrainingArrays(selection(context, name), _inputs(context, name), truth, images)


def _train(context: PhotonContext, run: TrainingRun, *, settings: Training, ranges: Sequence[float]) -> Model:
    from ...training.merged_photon import train

    job = context.job
    batches = chain.from_iterable(map(run.batches, job.of_sample("training")))
    options: dict[str, Any] = {
        "seed": job.seed,
        "device": job.device,
        "checkpoint": run.checkpoint,
        "progress": run.progress,
    }
    if isinstance(settings, PhotonNNTraining):
        return train.train_photon_nn(batches, settings, **options)
    if ranges:
        return train.search_negative_range(batches, settings, ranges=ranges, **options)
    return train.train_regressor(batches, settings, **options)


def trained_up_to(context: PhotonContext) -> float:
    """The heaviest mass, in GeV, that the job's first network saw."""
    ours = [name for name in context.job.compared if name in context.models and name not in context.job.foreign]
    stated = (context.models[name].card.training.get("max_mass") for name in ours)
    return next((mass for mass in stated if isinstance(mass, float)), context.job.regressor.max_mass)


def networks(context: PhotonContext, name: str) -> list[Network]:
    """One for each algorithm. Only a signal's calibrated mass is filled under variations."""
    job, sample, chosen = context.job, context.job.datasets[name].sample, selection(context, name)
    steps, inputs = {step.model: step for step in training(context)}, _inputs(context, name)
    found = []
    for algorithm in job.algorithms_for(sample):
        foreign, reads_images = job.foreign.get(algorithm), algorithm != PHOTON_NN
        masses = MassColumns(safe_name(algorithm), chosen, inputs, foreign, reads_images)
        branches = job.hits.branches if reads_images else inputs.shower_branches.values()
        reads = [*chosen.names_candidates, *chosen.branches.values(), *branches]
        varied = bool(job.histograms) or (sample == "signal" and algorithm == job.compared[0])
        if algorithm == THREE_BY_THREE:
            found.append(
                Network(masses.name, None, reads, masses.outputs, partial(masses.of, job.three_by_three), varied)
            )
        else:
            source = foreign.file if foreign else steps[algorithm]
            found.append(Network(masses.name, source, reads, masses.outputs, masses.of_network, varied))
    return found


def fill(context: PhotonContext, name: str) -> Fill:
    job, dataset, chosen = context.job, context.job.datasets[name], selection(context, name)
    if dataset.sample == "training":
        return fills.TrainingFill(chosen, Truth(dataset.mass), job.mass_axis)
    algorithms = job.algorithms_for(dataset.sample)
    hits = _inputs(context, name) if set(algorithms) - {PHOTON_NN} else None
    regression = fills.Regression(chosen, tuple(map(safe_name, algorithms)), job.mass_axis, hits)
    if job.stored_calibration and (model := context.models.get(safe_name(job.compared[0]))):
        job.stored_calibration.require_model(model.sha256)
    if dataset.sample == "validation":
        masses = job.regressor.continuation.massless_below, trained_up_to(context)
        return fills.ValidationFill(regression, Truth(dataset.mass), *masses, job.mass_range, job.pt_ranges)
    if dataset.sample == "dielectron":
        return fills.ProbeFill(regression, job.eta_boundaries)
    if dataset.sample == "signal":
        return fills.SignalFill(regression, job.eta_boundaries, job.pt_ranges)
    run_edges = tuple(sorted({edge for first, last in job.periods.values() for edge in (first, last + 1)}))
    return fills.DiphotonFill(regression, job.diphoton.probe_pt, _pileup(context, name), run_edges)


def _pileup(context: PhotonContext, name: str) -> PileupBranch | PileupTable:
    job = context.job
    if job.pileup_table is not None and job.datasets[name].is_data:
        return PileupTable.read(for_year(job.pileup_table, job.datasets[name].year, "pileup_table"))
    if job.pileup_table is not None:
        return PileupBranch(job.branches.true_interactions, INTERACTIONS)
    return PileupBranch(job.branches.vertices, VERTICES)
