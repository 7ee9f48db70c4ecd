"""Turns a job's triggers, masks and correction files into what a dataset's processor carries."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...core.errors import JobError
from ...core.names import did_you_mean, safe_name
from ...core.settings import for_year
from ...processors.corrections.correction import Correction
from ...processors.corrections.cuts import CertifiedBlocks, EventCuts
from ..analysis import Context
from ..job import Job
from ..job_file.user_code import import_object
from .dataset_files import DatasetFiles
from .jets import JetPlanner
from .weights import weights_for


def event_cuts(job: Job, name: str) -> EventCuts:
    dataset, year = job.datasets[name], job.calendar_year(name)
    mask = job.certified_luminosity if dataset.is_data else None
    return EventCuts(
        certified=CertifiedBlocks.read(for_year(mask, year, "certified_luminosity")) if mask else None,
        triggers=for_year(job.triggers, year, "triggers") if dataset.triggers is None else dataset.triggers,
        veto_triggers=dataset.veto_triggers,
        filters=for_year(job.filters, year, "filters"),
    )


def corrections_for(context: Context[Any], name: str, used: Collection[str]) -> list[Correction]:
    """Those of the job file. `used` are the branches that the job reads in any case."""
    job: Job = context.job
    own = list(_own_corrections(context, name))
    weights_read = (branch for each in weights_for(job, name, context.folder, ()) for branch in each.reads)
    used = {*used, *weights_read, *(branch for each in own for branch in each.reads)}
    jets = JetPlanner(job, name, context.branches[name], used).corrections()
    jet_nuisances = {nuisance for each in (*jets, *own) if each.gives != "weight" for nuisance in each.nuisances}
    return [*jets, *own, *weights_for(job, name, context.folder, jet_nuisances)]


def _own_corrections(context: Context[Any], name: str) -> Iterator[Correction]:
    job: Job = context.job
    for entry, settings in job.corrections.items():
        if not job.applies(settings.datasets, name, on_data=settings.on_data):
            continue
        found = import_object(settings.use, context.folder, f"corrections.{entry}")
        if callable(found) and (found := found(context, name)) is None:
            continue
        if not isinstance(found, Correction):
            raise JobError(f"corrections.{entry}: `{settings.use}` gives a {type(found).__name__}, not a Correction.")
        if unsafe := [nuisance for nuisance in found.nuisances if safe_name(nuisance) != nuisance]:
            raise JobError(f"corrections.{entry}: the nuisance {unsafe[0]!r} may have only letters, digits and `_`.")
        yield found


def absent_triggers(cuts: Mapping[str, EventCuts], files: Mapping[str, DatasetFiles]) -> dict[str, dict[str, int]]:
    """For each dataset, how many of its files lack each path. A path that no file has is a mistake."""
    paths = {name: (*each.triggers, *each.veto_triggers) for name, each in cuts.items()}
    for path in dict.fromkeys(path for each in paths.values() for path in each):
        users = [name for name in paths if path in paths[name]]
        if not any(path in files[name].any_branches for name in users):
            known = files[users[0]].any_branches
            raise JobError(f"triggers: no file of {', '.join(users)} has {path}.{did_you_mean(path, known)}")
    for name, each in cuts.items():
        if each.triggers and not files[name].any_branches.intersection(each.triggers):
            raise JobError(
                f"triggers: no file of {name} has any of {', '.join(each.triggers)}, so no event would pass. "
                "Give that dataset its own `triggers`."
            )
    counts = {name: {path: len(files[name].lacking(path)) for path in paths[name]} for name in paths}
    return {name: {path: count for path, count in each.items() if count} for name, each in counts.items()}
