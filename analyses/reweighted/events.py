"""The networks of a reweighted search: one ensemble per year, and a second for the shape uncertainty."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Columns
from ...core.errors import TrainingError
from ...jobs.analysis import Context, Network, TrainingRun, TrainingStep
from ...jobs.job_file.user_code import import_object
from ...models.model import Model
from ...processors.reweighting.fill import require_size
from ...processors.reweighting.layout import Layout
from ...processors.reweighting.samples import TrainingSample
from ...processors.reweighting.weights import ALTERNATIVE_WEIGHT, BACKGROUND_WEIGHT, TARGET_WEIGHT, EnsembleWeights
from ..binned_fit.settings import Year, of_year
from .settings import SearchJob

NOMINAL, ALTERNATIVE = "reweighting", "alternative"


def training_steps(context: Context[Any], layout: Layout) -> list[TrainingStep[Any]]:
    job: SearchJob = context.job
    require_size(layout, job.ensemble.members)
    names = [NOMINAL, ALTERNATIVE] if job.background.shape == "alternative" else [NOMINAL]
    return [_step(context, layout, year, name) for year in job.years for name in names]


def ensembles(context: Context[Any], layout: Layout, dataset: str, *, varied: bool) -> list[Network]:
    """A dataset's weights. `varied` says whether variations are filled outside the signal region too."""
    job: SearchJob = context.job
    regions, year = layout.regions, job.year_of(dataset)

    def network(model: str, weights: EnsembleWeights) -> Network:
        step = _step(context, layout, year, model)
        return Network(
            weights.column, step, weights.inputs, weights.outputs, weights, varied=bool(weights.varied_regions)
        )

    varied_places = regions.places if varied else (regions.signal,)
    nominal = EnsembleWeights(
        BACKGROUND_WEIGHT, tuple(layout.inputs), regions.source, regions.has_features, regions.places, varied_places
    )
    found = [network(NOMINAL, nominal)]
    if job.datasets[dataset].kind == "signal":
        of_targets = replace(
            nominal, column=TARGET_WEIGHT, source=regions.target, regions=(regions.training,), varied_regions=()
        )
        found.append(network(NOMINAL, of_targets))
    elif job.background.shape == "alternative":
        places = (regions.signal, regions.second_training)
        found.append(
            network(ALTERNATIVE, replace(nominal, column=ALTERNATIVE_WEIGHT, regions=places, varied_regions=()))
        )
    return found


def _step(context: Context[Any], layout: Layout, year: Year, name: str) -> TrainingStep[Any]:
    job: SearchJob = context.job
    regions, model = layout.regions, of_year(name, year)
    if name == NOMINAL:
        sample = TrainingSample.of(layout, regions.training, job.background.held_out)
    else:
        sample = TrainingSample.of(layout, regions.second_training)
    data, simulated = job.names("data", year), job.names("simulation", year)
    loss = None
    if data and job.trains(model):
        job.require_scaled_backgrounds()
        if ":" in job.ensemble.loss:
            loss = import_object(job.ensemble.loss, context.folder, "ensemble.loss")
    return TrainingStep(
        model=model,
        datasets=data + simulated if data else [],
        extract=lambda context, dataset: sample,
        train=partial(_train, sample=sample, name=name, year=year),
        settings=(job.ensemble, loss),
        builtin=name,
        uses_scales=bool(simulated),
        columns=sample.columns,
    )


def _train(context: Context[SearchJob], run: TrainingRun, *, sample: TrainingSample, name: str, year: Year) -> Model:
    from ...training.density_ratio import fit_density_ratio

    job = context.job
    batches: list[Columns] = []
    for dataset in job.names("data", year) + job.names("simulation", year):
        # What is simulated is not for the networks to predict: it is subtracted from source and target alike.
        factor = 1.0 if job.datasets[dataset].is_data else -run.scales[dataset]
        batches += [batch | {"weight": factor * batch["weight"]} for batch in run.batches(dataset)]
    where = f"{sample.source} to {sample.target} in {sample.region}" + (f" of {year}" if year else "")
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
            names=sample.inputs,
            # The regions may overlap, and the two ensembles must not share their resamplings.
            seed=(job.seed + (name == ALTERNATIVE)) % 2**32,
            device=job.device,
            progress=run.progress,
        ).model
    except TrainingError as error:
        spare = " With `background: {shape: residuals}` this ensemble is not needed." if name == ALTERNATIVE else ""
        raise TrainingError(f"Cannot train the reweighting from {where}. {error}{spare}") from error
