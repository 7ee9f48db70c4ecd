"""The train stage: hands each step its batches, and keeps the models."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...core.arrays import Columns
from ...core.errors import InputError
from ...core.settings import Affects
from ...models.model import Model
from ...processors.chain import Extractor
from ..analysis import Context, TrainingRun, TrainingStep
from ..clusters import Cluster
from ..engine.driver import Pass
from ..engine.files import UnreadableError
from ..engine.tasks import Work
from ..folder import OutputFolder
from ..keys import code_digest, digest, shaping
from ..planning.plan import Plan
from ..progress import progress, say
from .skim import Skim


def train(
    plan: Plan,
    context: Context[Any],
    step: TrainingStep[Any],
    cluster: Cluster,
    folder: OutputFolder,
    skims: Mapping[str, Skim],
    scales: Mapping[str, float],
) -> Context[Any]:
    """`context` with the step's model. With no skims yet, the step reads the original files."""
    name, state = f"models/{step.model}.onnx", folder.state / "train" / step.model
    key = _key(plan, context, step, skims, scales)
    done = state / f"{key}.sha256"
    model = Model.load(folder.root / name) if done.is_file() and (folder.root / name).is_file() else None
    if model and model.sha256 == done.read_text():
        say(f"Training {step.model}: up to date")
        return _with_model(plan, context, step, model)

    folder.require_free([name])
    (state / key).mkdir(parents=True, exist_ok=True)
    driver = cluster.driver

    def batches(dataset: str) -> Iterator[Columns]:
        planned, skim = plan.datasets[dataset], skims.get(dataset)
        selection = (step.selection or plan.analysis.selection)(context, dataset)
        extractor = Extractor(planned.corrections, selection, step.extract(context, dataset))
        work = Work(dataset, extractor, planned.branches, plan.job.reading)
        try:
            yield from driver.batches(
                Pass(work, skim.files, skim.on_driver) if skim else Pass(work, planned.found.files)
            )
        except UnreadableError as error:
            raise InputError(f"Training {step.model} cannot go on: {error}.") from error

    with progress(f"Training {step.model}", "steps") as update:
        model = step.train(context, TrainingRun(batches, scales, state / key, update))
    folder.write(name, model.content)
    folder.write_state(done, model.sha256.encode())
    for stale in set(state.iterdir()) - {done}:
        shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
    return _with_model(plan, context, step, replace(model, origin=name))


def _with_model(plan: Plan, context: Context[Any], step: TrainingStep[Any], model: Model) -> Context[Any]:
    return replace(context, models={**context.models, step.model: model.on(plan.job.device)})


def _key(
    plan: Plan, context: Context[Any], step: TrainingStep[Any], skims: Mapping[str, Skim], scales: Mapping[str, float]
) -> str:
    """Unblinding is left out: it must reuse the frozen models."""
    datasets = [
        (
            shaping(plan.job.datasets[name], Affects.TRAIN),
            [
                file.identity
                for file in plan.datasets[name].found.files
                if name not in skims or file.identity in skims[name].tally.counts.files
            ],
            f"{scales[name]:.9g}" if step.uses_scales else None,
        )
        for name in step.datasets
    ]
    selecting = [] if step.selection else [context.models[each.model].sha256 for each in plan.steps if each.selection]
    return digest(
        shaping(plan.job, Affects.SKIM, without=("datasets", "unblind")),
        code_digest(Affects.TRAIN, plan.loaded.user_modules),
        shaping(step.settings, Affects.TRAIN),
        datasets,
        selecting,
    )
