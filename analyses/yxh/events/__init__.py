"""Y -> XH as a reweighted search, with its anomaly network."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ....jobs.analysis import TrainingRun, TrainingStep
from ....models.anomaly import AnomalyScore
from ....models.model import Model
from ....processors.yxh.anomaly import AnomalyTag, UntaggedJets
from ....processors.yxh.fill import YXHFill
from ...reweighted import Category, Regions, ReweightedSearch, Variable
from ..settings import YXHJob, cell_edges
from . import inputs
from .inputs import YXHContext

TITLE = "Search for Y → XH"
ANOMALY = "anomaly"
"""The name of the signal region, of its column and of its model."""

_MOMENTUM = {"pt": ("$p_T$", "GeV"), "eta": (r"$\eta$", ""), "phi": (r"$\phi$", "")}
_TRACKS = Variable("n_tracks", "H candidate tracks", edges=np.arange(-0.5, 120, 2))
FEATURES = (
    *(Variable(f"{name}_h", f"H candidate {label}", unit) for name, (label, unit) in _MOMENTUM.items()),
    Variable("energy_h", "H candidate energy", "GeV"),
    _TRACKS,
    *(
        Variable(f"{name}_subjet{k}", f"Subjet {k} {label}", unit)
        for k in (1, 2)
        for name, (label, unit) in (_MOMENTUM | {"mass": ("mass", "GeV")}).items()
    ),
)


def m_y(job: YXHJob, column: str = "m_y") -> Variable:
    return Variable(column, "$m_Y$", "GeV", job.m_y_edges)


def m_x(windows: Sequence[tuple[float, float]], column: str = "m_x") -> Variable:
    return Variable(column, "$m_X$", "GeV", cell_edges(windows))


def m_h(job: YXHJob) -> Variable:
    """In bins of about 10 GeV, none of which straddles the edge of a band."""
    bands = job.higgs_mass.edges
    parts = (np.linspace(low, high, math.ceil((high - low) / 10) + 1) for low, high in pairwise(bands))
    return Variable("m_h", "$m_H$", "GeV", np.unique(np.concatenate([*parts])))


def search(context: YXHContext) -> ReweightedSearch[YXHJob]:
    """Its inputs and its regions depend on what the files have."""
    job = context.job
    categories = [
        Category("merged", "merged", slices=m_x(job.windows.large_jet), closure=True),
        Category("resolved", "resolved", m_y(job, "m_y_resolved"), m_x(job.windows.resolved, "m_x_resolved")),
    ]
    if not inputs.why_anomaly_is_off(context):
        categories.append(Category(ANOMALY, ANOMALY, slices=m_x(job.windows.large_jet)))
    regions = Regions(
        source="untagged",
        target="tagged",
        training="training",
        alternative="alternative",
        validation="LSB",
        signal="SR",
        has_features="two_subjets",
        categories=categories,
    )
    features = [feature for feature in FEATURES if feature is not _TRACKS or inputs.has_track_count(context)]
    return ReweightedSearch(inputs.selection, features, regions, m_y(job), needs=inputs.needs, settings=YXHJob)


def training(context: YXHContext) -> list[TrainingStep[Any]]:
    steps: list[TrainingStep[Any]] = [*search(context).training(context)]
    if not inputs.why_anomaly_is_off(context):
        settings = context.job.anomaly.model_dump(mode="json", include={"min_jet_mass", "training"})
        steps.append(TrainingStep(ANOMALY, _data(context.job), _untagged_jets, _train_anomaly, settings))
    return steps


def _data(job: YXHJob) -> list[str]:
    return [name for name, dataset in job.datasets.items() if dataset.is_data]


def _untagged_jets(context: YXHContext, dataset: str) -> UntaggedJets:
    job, layout = context.job, inputs.constituents(context, dataset)
    assert layout
    return UntaggedJets(layout, job.anomaly.training.constituents, job.anomaly.min_jet_mass, job.seed)


def _train_anomaly(context: YXHContext, run: TrainingRun) -> Model:
    from ....training.anomaly.fit import fit_anomaly_score

    job = context.job
    batches = (batch for dataset in _data(job) for batch in run.batches(dataset))
    return fit_anomaly_score(
        batches, settings=job.anomaly.training, seed=job.seed, device=job.device, progress=run.progress
    ).model


def fill(context: YXHContext, dataset: str) -> YXHFill:
    job, tag = context.job, None
    if layout := inputs.scored_constituents(context, dataset):
        tag = AnomalyTag(AnomalyScore(context.models[ANOMALY]), layout, job.anomaly.min_jet_mass, job.anomaly.threshold)
    signal = job.datasets[dataset].kind == "signal"
    return YXHFill(search(context).fill(context, dataset), m_h(job), m_x(job.windows.large_jet), m_y(job), tag, signal)
