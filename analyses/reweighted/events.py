"""The training steps of a reweighted search: one ensemble a year, and a second for the shape uncertainty."""

from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Columns
from ...core.errors import TrainingError
from ...jobs.analysis import Context, TrainingRun, TrainingStep
from ...models.model import Model
from ...processors.reweighting.fill import require_size
from ...processors.reweighting.layout import Layout
from ...processors.reweighting.samples import TrainingSample
from .settings import SearchJob, Year, of_year

NOMINAL, ALTERNATIVE = "reweighting", "alternative"


def training_steps(job: SearchJob, layout: Layout) -> list[TrainingStep[Any]]:
    require_size(layout, job.ensemble.members)
    samples = {NOMINAL: TrainingSample(layout, layout.regions.training, job.background.held_out)}
    if job.background.shape == "alternative":
        samples[ALTERNATIVE] = TrainingSample(layout, layout.regions.second_training)
    return [_step(job, year, name, sample) for year in job.years for name, sample in samples.items()]


def _step(job: SearchJob, year: Year, name: str, sample: TrainingSample) -> TrainingStep[Any]:
    data, simulated = job.names("data", year), job.names("simulation", year)
    if data and job.models is None:
        job.require_scaled_backgrounds()
    datasets = data + simulated if data else []
    return TrainingStep(
        model=of_year(name, year),
        datasets=datasets,
        extract=lambda context, dataset: sample,
        train=partial(_train, datasets=datasets, sample=sample, name=name, year=year),
        settings={
            "ensemble": job.ensemble.model_dump(mode="json"),
            "inputs": [*sample.layout.inputs],
            "region": sample.region,
            "held_out": sample.held_out,
        },
        builtin=name,
        uses_scales=bool(simulated),
    )


def _train(
    context: Context[SearchJob], run: TrainingRun, *, datasets: list[str], sample: TrainingSample, name: str, year: Year
) -> Model:
    from ...training.density_ratio import fit_density_ratio

    job, regions = context.job, sample.layout.regions
    batches: list[Columns] = []
    for dataset in datasets:
        # What is simulated is not for the networks to predict: it is subtracted from source and target alike.
        factor = 1.0 if job.datasets[dataset].is_data else -run.scales[dataset]
        batches += [batch | {"weight": factor * batch["weight"]} for batch in run.batches(dataset)]
    where = f"{regions.samples[0]} to {regions.samples[1]} in {sample.region}" + (f" of {year}" if year else "")
    if not batches:
        raise TrainingError(f"Cannot train the reweighting from {where}: no event passes the selection.")
    x, target, weight, key = (np.concatenate([b[part] for b in batches]) for part in ("x", "target", "weight", "key"))
    try:
        return fit_density_ratio(
            x[~target],
            x[target],
            settings=job.ensemble,
            source_weights=weight[~target],
            target_weights=weight[target],
            source_keys=key[~target],
            target_keys=key[target],
            names=sample.layout.inputs,
            # The regions may overlap, and the two ensembles must not share their resamplings.
            seed=(job.seed + (name == ALTERNATIVE)) % 2**32,
            device=job.device,
            progress=run.progress,
        ).model
    except TrainingError as error:
        spare = " With `background: {shape: residuals}` this ensemble is not needed." if name == ALTERNATIVE else ""
        raise TrainingError(f"Cannot train the reweighting from {where}. {error}{spare}") from error
