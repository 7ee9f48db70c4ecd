"""The train stage: hands each step its batches, and keeps the models."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...core.arrays import Columns
from ...core.errors import InputError
from ...core.settings import Affects
from ...models.model import Model
from ...processors.outputs import Extractor
from ..analysis import Context, TrainingRun, TrainingStep
from ..engine.driver import Pass
from ..engine.files import UnreadableError
from ..fingerprint import fingerprint, users_code
from ..job import Job
from ..keys import digest, room_digest, shaping
from ..planning.chains import extractor
from ..planning.plan import Plan
from ..progress import progress, say
from .skim import Skim
from .workplace import Workplace


def train(
    place: Workplace,
    context: Context[Any],
    step: TrainingStep[Any],
    skims: Mapping[str, Skim],
    scales: Mapping[str, float],
) -> Context[Any]:
    """`context` with the step's model. With no skims yet, the step reads the original files."""
    plan, folder = place.plan, place.folder
    name, state = f"models/{step.model}.onnx", folder.state / "train" / step.model
    extractors = {dataset: extractor(plan, context, dataset, step) for dataset in step.datasets}
    key = _key(plan, step, extractors, skims, scales)
    # Every model stays under its key, so that going back to earlier settings trains nothing.
    trained = state / f"{key}.onnx"

    def batches(dataset: str) -> Iterator[Columns]:
        planned, skim = plan.datasets[dataset], skims.get(dataset)
        work = plan.work(dataset, extractors[dataset])
        try:
            yield from place.driver.batches(
                Pass(work, skim.files, skim.on_driver) if skim else Pass(work, planned.found.files)
            )
        except UnreadableError as error:
            raise InputError(f"Training {step.model} cannot go on: {error}.") from error

    if trained.is_file():
        say(f"Training {step.model}: up to date")
    else:
        assert place.driver
        (state / key).mkdir(parents=True, exist_ok=True)
        with progress(f"Training {step.model}", "steps") as update:
            content = step.train(context, TrainingRun(batches, scales, state / key, update)).content
        folder.write_state(trained, content)
        folder.write(name, content)
        for checkpoint in (path for path in state.iterdir() if path.is_dir()):
            shutil.rmtree(checkpoint)
    model = Model.from_bytes(trained.read_bytes(), name).on(plan.job.device)
    return replace(context, models={**context.models, step.model: model})


def _key(
    plan: Plan,
    step: TrainingStep[Any],
    extractors: Mapping[str, Extractor],
    skims: Mapping[str, Skim],
    scales: Mapping[str, float],
) -> str:
    job, folder = plan.job, plan.loaded.folder
    inputs = []
    for name in step.datasets:
        files = [file.identity for file in plan.datasets[name].found.files]
        read = [file for file in files if name not in skims or file in skims[name].tally.totals.files]
        scale = f"{scales[name]:.9g}" if step.uses_scales else None
        inputs.append((read, dict(job.datasets[name].aliases), job.datasets[name].kind, scale))
    # A step of the user's own may read any of the analysis's settings without declaring it.
    undeclared = None
    if users_code(step.train, folder):
        undeclared = [shaping(job, Affects.TRAIN, without=Job.model_fields)]
        undeclared += [shaping(job.datasets[name], Affects.TRAIN) for name in step.datasets]
    code = fingerprint((list(extractors.values()), step.train, step.settings), Affects.TRAIN, folder)
    return digest(code, room_digest("training"), job.seed, inputs, undeclared)
