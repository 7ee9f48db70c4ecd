"""Turns a job's triggers, masks and correction files into what a dataset's processor carries."""

from collections.abc import Mapping

from ...core.errors import JobError
from ...core.names import did_you_mean
from ...core.settings import for_year
from ...processors.chain import Corrections
from ...processors.columns import EVENT_ID
from ...processors.corrections.cuts import CertifiedBlocks, EventCuts
from ...processors.corrections.jet_energy import JetEnergyVariation
from ...processors.corrections.weights import EventWeight
from ..analysis import Need
from ..job import Job
from .dataset_files import DatasetFiles


def corrections_for(job: Job, name: str) -> Corrections:
    dataset = job.datasets[name]
    year, mask = dataset.year, job.certified_luminosity if dataset.is_data else None
    cuts = EventCuts(
        certified=CertifiedBlocks.read(for_year(mask, year, "certified_luminosity")) if mask else None,
        triggers=for_year(job.triggers, year, "triggers") if dataset.triggers is None else dataset.triggers,
        veto_triggers=dataset.veto_triggers,
        filters=for_year(job.filters, year, "filters"),
    )
    subset = (dataset.subset.branch, dataset.subset.value) if dataset.subset else None
    if dataset.is_data:
        return Corrections(subset, cuts)
    return Corrections(
        subset,
        cuts,
        dataset.generator_weight,
        tuple(EventWeight.build(key, settings, year) for key, settings in job.weights.items()),
        tuple(JetEnergyVariation.build(key, settings, year) for key, settings in job.jet_energy.items()),
    )


def correction_needs(corrections: Corrections) -> list[Need]:
    needs = [
        Need(EVENT_ID, "the events' identity. If the files call them otherwise, give the dataset `aliases`"),
        Need(corrections.cuts.filters, "`filters`"),
        *(Need(each.branches, f"`{each.lookup.key}`") for each in corrections.weights),
        *(Need(each.branches, f"`{each.lookup.key}`") for each in corrections.jet_energy),
    ]
    if corrections.subset:
        needs.append(Need([corrections.subset[0]], "its `subset`"))
    if corrections.generator_weight:
        purpose = "weighting simulation. Recorded data is `kind: data`; unweighted events take `generator_weight: null`"
        needs.append(Need([corrections.generator_weight], purpose))
    return needs


def absent_triggers(
    corrections: Mapping[str, Corrections], files: Mapping[str, DatasetFiles]
) -> dict[str, dict[str, int]]:
    """For each dataset, how many of its files lack each path. A path that no file has is a mistake."""
    paths = {name: (*each.cuts.triggers, *each.cuts.veto_triggers) for name, each in corrections.items()}
    for path in dict.fromkeys(path for each in paths.values() for path in each):
        users = [name for name in paths if path in paths[name]]
        if not any(path in files[name].any_branches for name in users):
            known = files[users[0]].any_branches
            raise JobError(f"triggers: no file of {', '.join(users)} has {path}.{did_you_mean(path, known)}")
    for name, each in corrections.items():
        if each.cuts.triggers and not files[name].any_branches.intersection(each.cuts.triggers):
            raise JobError(
                f"triggers: no file of {name} has any of {', '.join(each.cuts.triggers)}, so no event would pass. "
                "Give that dataset its own `triggers`."
            )
    counts = {name: {path: len(files[name].lacking(path)) for path in paths[name]} for name in paths}
    return {name: {path: count for path, count in each.items() if count} for name, each in counts.items()}
