"""Everything that can be known, and refused, before an event is read."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...core.errors import InputError, JobError, ModelError
from ...core.names import did_you_mean
from ...core.settings import Affects
from ...models.model import Model
from ...processors.chain import DERIVED, Corrections
from ..analysis import Analysis, Context, Need, TrainingStep
from ..engine.events import with_coordinates
from ..engine.weight_sums import SumRule
from ..job import Job
from ..job_file.loading import LoadedJob
from ..keys import code_digest, digest, shaping
from .corrections import absent_triggers, correction_needs, corrections_for
from .dataset_files import DatasetFiles
from .normalisation import luminosity_for, sum_rule


@dataclass(frozen=True)
class DatasetPlan:
    found: DatasetFiles
    corrections: Corrections
    branches: tuple[str, ...]
    """Those that are read."""
    skim_branches: tuple[str, ...]
    sum_rule: SumRule | None
    absent_triggers: Mapping[str, int]


@dataclass(frozen=True)
class Plan:
    loaded: LoadedJob
    context: Context[Any]
    """With the models that the job names."""
    datasets: Mapping[str, DatasetPlan]
    steps: Sequence[TrainingStep[Any]]

    @property
    def job(self) -> Job:
        return self.loaded.job

    @property
    def analysis(self) -> Analysis[Any, Any]:
        return self.loaded.analysis

    @property
    def trains(self) -> bool:
        return self.job.models is None and bool(self.steps)

    @property
    def notices(self) -> list[str]:
        return list(self.analysis.notices(self.context)) if self.analysis.notices else []

    def key(self, stage: Affects, *parts: Any, blind_to: Sequence[str] = ()) -> str:
        """Of the job's settings and the code that shape `stage`, and of `parts`."""
        settings = shaping(self.job, stage, without=("datasets", *blind_to))
        return digest(settings, code_digest(stage, self.loaded.user_modules), parts)


def make_plan(loaded: LoadedJob, files: Mapping[str, DatasetFiles], *, until: Affects) -> Plan:
    job, analysis = loaded.job, loaded.analysis
    context = Context(job, {name: found.common_branches for name, found in files.items()})
    corrections = {name: corrections_for(job, name) for name in files}
    # A missing branch is the likeliest reason for whatever else is wrong, so it is named first.
    if job.models is None:
        for name in files:
            _require_branches(name, analysis.needs(context, name), files[name])
    steps = analysis.training(context)
    if job.models is not None:
        context = replace(context, models={step.model: _named_model(loaded, step) for step in steps})
    absent = absent_triggers(corrections, files)
    datasets = {
        name: _dataset_plan(loaded, context, name, files[name], corrections[name], absent[name]) for name in files
    }
    plan = Plan(loaded, context, datasets, steps)
    if plan.trains:
        _require_trainable([step for step in steps if step.selection or until > Affects.SKIM])
    for name in files:
        if not (plan.trains and any(step.selection for step in steps)):
            analysis.selection(context, name)
        if not plan.trains:
            analysis.fill(context, name)
    return plan


def _dataset_plan(
    loaded: LoadedJob,
    context: Context[Any],
    name: str,
    found: DatasetFiles,
    corrections: Corrections,
    absent: Mapping[str, int],
) -> DatasetPlan:
    job, dataset = loaded.job, loaded.job.datasets[name]
    needs = [*loaded.analysis.needs(context, name), *correction_needs(corrections)]
    _require_branches(name, needs, found)
    needed = {branch for need in needs for branch in need.branches}
    triggers = {*corrections.cuts.triggers, *corrections.cuts.veto_triggers} & found.any_branches
    read = with_coordinates(needed, found.common_branches) | triggers
    for file in found.files:
        if job.unblind and file.facts.skim and file.facts.skim.blinded:
            raise InputError(
                f"{file.source.name} is a blind skim: its signal-region data are gone. "
                "To unblind, run on the original files."
            )
    rule = None if dataset.is_data else sum_rule(job, name, found)
    if dataset.cross_section_pb:
        luminosity_for(job, name)
    if not dataset.is_data:
        job.normalisation_uncertainties(dataset.year)
    kept = read | with_coordinates(_further_branches(job, context, found), found.any_branches)
    return DatasetPlan(found, corrections, tuple(sorted(read)), tuple(sorted(kept)), rule, absent)


def _require_branches(dataset: str, needs: Sequence[Need], found: DatasetFiles) -> None:
    common, problems = found.common_branches, []
    for need in needs:
        missing = [branch for branch in need.branches if branch not in common and not _is_counter(branch, common)]
        if missing:
            lacking = found.lacking(missing[0])
            others = f" (and {len(lacking) - 1} more of its files)" if len(lacking) > 1 else ""
            hint = did_you_mean(missing[0], found.branch_sets[lacking[0].facts.branches]) if len(missing) == 1 else ""
            problems.append(
                f"Dataset {dataset}: {lacking[0].source.name}{others} lacks the branches {', '.join(missing)}. "
                f"They are needed for {need.purpose.rstrip('.')}.{hint}"
            )
    if problems:
        raise InputError("\n".join(problems))


def _is_counter(branch: str, available: frozenset[str]) -> bool:
    """Parquet and RNTuple files may leave `nJet` implied."""
    return branch.startswith("n") and any(name.startswith(f"{branch[1:]}_") for name in available)


def _further_branches(job: Job, context: Context[Any], found: DatasetFiles) -> set[str]:
    """Generator branches are in simulation only, so a pattern has to match in just one dataset."""
    further: set[str] = set()
    for pattern in job.skim.branches if job.skim else ():
        matches = fnmatch.filter(found.any_branches, pattern)
        if not matches and not any(fnmatch.filter(names, pattern) for names in context.branches.values()):
            raise JobError(f"skim.branches: no file has {pattern}.{did_you_mean(pattern, found.any_branches)}")
        further.update(name for name in matches if not name.startswith(DERIVED))
    return further


def _named_model(loaded: LoadedJob, step: TrainingStep[Any]) -> Model:
    job, bundled = loaded.job, loaded.analysis.builtin_models
    if job.models != "builtin":
        folder = loaded.folder / Path(str(job.models)).expanduser()
        path = folder / f"{step.model}.onnx"
        if not path.is_file():
            held = ", ".join(sorted(each.name for each in folder.glob("*.onnx"))) or "no models"
            raise JobError(f"models: the job needs {path}, but that folder has {held}. Leave `models` out to train.")
    elif bundled is None or not (path := bundled / f"{step.builtin or step.model}.onnx").is_file():
        raise JobError(f"models: there is no built-in `{step.model}` for this analysis. Leave `models` out to train.")
    return Model.load(path).on(job.device)


def _require_trainable(steps: Sequence[TrainingStep[Any]]) -> None:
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
