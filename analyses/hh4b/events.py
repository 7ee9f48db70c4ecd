"""Where a job's learned pairing comes from."""

from typing import Any

import numpy as np

from ...core.errors import InputError
from ...jobs.analysis import Context, Need, TrainingRun, TrainingStep
from ...models.model import Model
from ...processors.hh4b.truth import PairingSample, pairing_examples, truth_source
from .settings import HH4bJob

NAME = "pairing"


def _has_own_step(job: HH4bJob) -> bool:
    return job.pairing.method == "learned" and job.pairing.model is None


def model(context: Context[HH4bJob]) -> Model | None:
    job = context.job
    return Model.load(job.pairing.model).on(job.device) if job.pairing.model else context.models.get(NAME)


def merit(context: Context[HH4bJob]) -> dict[str, Any]:
    """A model of the user's own need not have a card."""
    found = model(context)
    return dict(found.card.merit) if found and found.has_card else {}


def needs(context: Context[HH4bJob], dataset: str) -> list[Need]:
    job = context.job
    if not (_has_own_step(job) and job.models is None and job.datasets[dataset].kind == "signal"):
        return []
    return [Need(_sample(context, dataset).branches, "training the pairing.")]


def steps(job: HH4bJob) -> list[TrainingStep[HH4bJob]]:
    if not _has_own_step(job):
        return []
    return [TrainingStep(NAME, _signals(job), lambda context, dataset: pairing_examples, _train, selection=_sample)]


def _signals(job: HH4bJob) -> list[str]:
    return [name for name, dataset in job.datasets.items() if dataset.kind == "signal"]


def _sample(context: Context[HH4bJob], dataset: str) -> PairingSample:
    job = context.job
    try:
        return PairingSample(job, job.calendar_year(dataset), truth_source(job, context.branches[dataset]))
    except InputError as error:
        raise InputError(f"Dataset {dataset}: {error}") from error


def _train(context: Context[HH4bJob], run: TrainingRun) -> Model:
    from ...training.hh4b_pairing import fit_pairing

    job = context.job
    batches = [batch for dataset in _signals(job) for batch in run.batches(dataset)]
    examples = {name: np.concatenate([batch[name] for batch in batches]) for name in (batches[0] if batches else ())}
    return fit_pairing(examples, seed=job.seed, device=job.device, progress=run.progress)
