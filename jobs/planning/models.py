"""Where each of a job's models comes from: a file, the bundled ones, or a training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...core.errors import JobError, ModelError
from ...core.names import did_you_mean
from ...models.any_onnx import load_whole
from ...models.model import Model
from ..analysis import Network, TrainingStep
from ..job_file.loading import LoadedJob

BUILTIN, TRAINED = "builtin", "trained"


@dataclass(frozen=True)
class ModelSources:
    given: Mapping[str, Model]
    to_train: Sequence[TrainingStep[Any]]
    origins: Mapping[str, str]
    """For each model, in order: `builtin`, `trained`, or the folder or file that it was taken from."""
    before_selection: frozenset[str]
    """The models whose steps have a selection of their own, since the analysis's uses them."""


def model_sources(loaded: LoadedJob, steps: Sequence[TrainingStep[Any]], networks: Sequence[Network]) -> ModelSources:
    job = loaded.job
    sources: dict[str, TrainingStep[Any] | Path] = {step.model: step for step in steps}
    for network in networks:
        if network.source is None:
            continue
        known = sources.setdefault(network.model, network.source)
        if (isinstance(known, Path) or isinstance(network.source, Path)) and known != network.source:
            raise JobError(f"networks.{network.name}: the job has another model of that name. Rename it.")
    trainable = [name for name, source in sources.items() if isinstance(source, TrainingStep)]
    for name in job.models if isinstance(job.models, Mapping) else ():
        if name not in trainable:
            hint = did_you_mean(name, trainable) or f" It has {', '.join(trainable) or 'none'}."
            raise JobError(f"models.{name}: the analysis has no such model.{hint}")
    given, to_train, origins = {}, [], {}
    for name, source in sources.items():
        if isinstance(source, Path):
            path, origins[name] = loaded.folder / source, str(source)
        elif job.trains(name):
            to_train.append(source)
            origins[name] = TRAINED
            continue
        else:
            origins[name] = job.models[name] if isinstance(job.models, Mapping) else str(job.models)
            path = _named_file(loaded, source, origins[name])
        given[name] = load_whole(path).on(job.device)
    selecting = (name for name, source in sources.items() if isinstance(source, TrainingStep) and source.selection)
    # A model that the selection uses is trained first, since the others' events depend on it.
    return ModelSources(given, sorted(to_train, key=lambda step: not step.selection), origins, frozenset(selecting))


def _named_file(loaded: LoadedJob, step: TrainingStep[Any], origin: str) -> Path:
    if origin == BUILTIN:
        bundled = loaded.analysis.builtin_models
        if bundled is None or not (path := bundled / f"{step.builtin or step.model}.onnx").is_file():
            raise JobError(f"models: there is no built-in `{step.model}` for this analysis. Leave it out to train it.")
        return path
    place = loaded.folder / Path(origin).expanduser()
    if isinstance(loaded.job.models, Mapping) and not place.is_dir():
        if not place.is_file():
            raise JobError(f"models.{step.model}: there is no file {place}.")
        return place
    if not (path := place / f"{step.model}.onnx").is_file():
        held = ", ".join(sorted(each.name for each in place.glob("*.onnx"))) or "no models"
        raise JobError(
            f"models: the job needs {path}, but that folder has {held}. Leave `models` out to train them all, or name "
            "those that you have, as in `models: {name: name.onnx}`."
        )
    return path


def require_trainable(steps: Sequence[TrainingStep[Any]]) -> None:
    for step in steps:
        if not step.datasets:
            raise JobError(
                f"models: the job has no dataset to train `{step.model}` on. "
                "Add one, name a folder of trained models, or use `models: builtin` for a trial."
            )
    if steps and not (find_spec("torch") and find_spec("onnx")):
        raise ModelError(
            "This job trains networks, which needs the `train` extra: in the checkout, "
            "pip install -c constraints.txt -e '.[train]'. "
            "Or name trained models with `models`."
        )
