"""The features, regions, networks and histograms of Y -> XH."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ....core.arrays import Columns
from ....jobs.analysis import Network, TrainingRun, TrainingStep
from ....models.model import Model
from ....processors.histograms import Histogram
from ....processors.selection import Survivors
from ....processors.yxh.anomaly import SCORED, AnomalyTag, UntaggedJets
from ...reweighted import Category, Regions, Variable
from ..settings import YXHJob, cell_edges
from . import inputs
from .inputs import YXHContext

ANOMALY = "anomaly"
"""The name of the signal region, of its column and of its model."""
RANK = Variable("anomaly_rank", "Rank of the anomaly score", edges=np.linspace(0, 1, 21))

_M_H_BAND = "m_h_band"
_SHOWN = ("score_is_shown", "shown_and_kept")
_IN_HUNT = {"passed": "passed_in_hunt", "failed": "failed_in_hunt"}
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
    return Variable(_M_H_BAND, "$m_H$", "GeV", np.unique(np.concatenate([*parts])))


def features(context: YXHContext) -> list[Variable]:
    return [feature for feature in FEATURES if feature is not _TRACKS or inputs.has_track_count(context)]


def regions(context: YXHContext) -> Regions:
    job = context.job
    categories = [
        Category("merged", "merged", slices=m_x(job.windows.large_jet), closure=True),
        Category("resolved", "resolved", m_y(job, "m_y_resolved"), m_x(job.windows.resolved, "m_x_resolved")),
    ]
    if not inputs.why_anomaly_is_off(context):
        categories.append(Category(ANOMALY, ANOMALY, slices=m_x(job.windows.large_jet)))
    return Regions(
        source="untagged",
        target="tagged",
        training="training",
        alternative="alternative",
        validation="LSB",
        signal="SR",
        has_features="two_subjets",
        categories=categories,
    )


def networks(context: YXHContext, dataset: str) -> list[Network]:
    job, scored = context.job, inputs.score_inputs(context, dataset)
    found = [Network(_M_H_BAND, None, ["m_h"], predict=_just_below_m_h, varied=False)]
    if scored is None:
        return [*found, Network(ANOMALY, None, ["m_x"], predict=_never_anomalous)]
    step = TrainingStep(ANOMALY, _data(job), _untagged_jets, _train_anomaly, job.anomaly.training, columns=scored.names)
    tag = AnomalyTag(scored, job.anomaly.share, job.anomaly.threshold)
    window = tuple(np.array(cell_edges(job.windows.large_jet))[[0, -1]].tolist())
    shown = partial(_shown_scores, window, job.datasets[dataset].kind == "signal")
    return [
        *found,
        Network(SCORED, None, ["m_x"], predict=partial(_heavier_than, job.anomaly.min_jet_mass)),
        Network(ANOMALY, step, [SCORED, *scored.names], ["anomaly_score", RANK.column, ANOMALY], tag),
        Network("shown_scores", None, [RANK.column, ANOMALY], (*_SHOWN, *_IN_HUNT.values()), shown, varied=False),
    ]


def _just_below_m_h(survivors: Survivors) -> Columns:
    """The bands include their upper edges, on which rounded masses do land."""
    return {_M_H_BAND: np.nextafter(survivors["m_h"].astype(np.float64), 0)}


def _never_anomalous(survivors: Survivors) -> Columns:
    return {ANOMALY: np.zeros(len(survivors.entries), bool)}


def _heavier_than(least_mass: float, survivors: Survivors) -> Columns:
    return {SCORED: survivors["m_x"] > least_mass}


def _shown_scores(window: tuple[float, float], is_signal: bool, survivors: Survivors) -> Columns:
    """The X candidates whose scores the report shows and those of them that the cut keeps; and all that the bump
    hunt sees pass and fail."""
    columns = survivors.columns
    scored = (
        columns["SR"] & np.isfinite(columns[RANK.column]) & (columns["m_x"] >= window[0]) & (columns["m_x"] < window[1])
    )
    shown, passed = scored & (columns["untagged"] | is_signal), columns[ANOMALY]
    masks = shown, shown & passed, scored & passed, scored & ~passed
    return dict(zip((*_SHOWN, *_IN_HUNT.values()), masks, strict=True))


def histograms(context: YXHContext, dataset: str) -> list[Histogram]:
    """A dataset whose jets are not scored lacks the columns of the score's histograms, and so does not get them."""
    job = context.job
    control = partial(Histogram, varied=False, flow=False)
    found = [control(f"m_h/{sample}", [m_h(job)], where=sample) for sample in ("untagged", "tagged")]
    found.append(control("anomaly_score/rank", [m_x(job.windows.large_jet), RANK], where=_SHOWN[0]))
    cells = [m_x(job.windows.large_jet), job.chosen_observable or m_y(job)]
    if job.datasets[dataset].is_data and cells[0].column != cells[1].column:
        found += [control(f"anomaly_score/{name}", cells, where=where) for name, where in _IN_HUNT.items()]
    for variable in (m_x(job.windows.large_jet), m_y(job)):
        for name, where in zip(("scored", "kept"), _SHOWN, strict=True):
            found.append(control(f"anomaly_score/{variable.column}/{name}", [variable], where=where))
    return found


def _data(job: YXHJob) -> list[str]:
    return [name for name, dataset in job.datasets.items() if dataset.is_data]


def _untagged_jets(context: YXHContext, dataset: str) -> UntaggedJets:
    job, scored = context.job, inputs.score_inputs(context, dataset)
    assert scored
    return UntaggedJets(scored, job.anomaly.training.constituents, job.anomaly.min_jet_mass, job.seed)


def _train_anomaly(context: YXHContext, run: TrainingRun) -> Model:
    from ....training.anomaly.fit import fit_anomaly_score

    job = context.job
    batches = (batch for dataset in _data(job) for batch in run.batches(dataset))
    return fit_anomaly_score(
        batches,
        settings=job.anomaly.training,
        column=job.anomaly.score,
        seed=job.seed,
        device=job.device,
        progress=run.progress,
    ).model
