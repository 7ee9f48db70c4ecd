"""Turns a job's triggers, masks and correction files into what a dataset's processor carries."""

from collections.abc import Mapping

from ...core.errors import JobError
from ...core.names import did_you_mean
from ...core.settings import for_year
from ...processors.corrections.correction import Correction
from ...processors.corrections.cuts import CertifiedBlocks, EventCuts
from ...processors.corrections.jet_energy import JetEnergyVariation
from ...processors.corrections.weights import EventWeight
from ..job import Job
from .dataset_files import DatasetFiles


def event_cuts(job: Job, name: str) -> EventCuts:
    dataset, year = job.datasets[name], job.calendar_year(name)
    mask = job.certified_luminosity if dataset.is_data else None
    return EventCuts(
        certified=CertifiedBlocks.read(for_year(mask, year, "certified_luminosity")) if mask else None,
        triggers=for_year(job.triggers, year, "triggers") if dataset.triggers is None else dataset.triggers,
        veto_triggers=dataset.veto_triggers,
        filters=for_year(job.filters, year, "filters"),
    )


def corrections_for(job: Job, name: str) -> list[Correction]:
    if job.datasets[name].is_data:
        return []
    year = job.calendar_year(name)
    return [
        *(JetEnergyVariation.build(key, settings, year).correction() for key, settings in job.jet_energy.items()),
        *(EventWeight.build(key, settings, year).correction() for key, settings in job.weights.items()),
    ]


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
