"""Scales simulation to cross section x luminosity, for the events that were really read."""

from collections.abc import Mapping, Sequence

from ...core.errors import InputError, JobError
from ...core.settings import for_year
from ..engine.files import Lost
from ..engine.tally import Tally
from ..engine.weight_sums import SumRule
from ..job import Job
from .dataset_files import DatasetFiles

_PB_PER_FB = 1000


def sum_rule(job: Job, name: str, found: DatasetFiles) -> SumRule:
    dataset = job.datasets[name]
    setting, subset = dataset.sum_of_weights, dataset.subset.branch if dataset.subset else None
    if isinstance(setting, float):
        refuse_loss_under_fixed_sum(job, name, found.lost)
        entries = sum(file.facts.entries for file in found.files)
        # A trial reads only some files, and takes their share of the sum.
        return SumRule(None, setting * len(found.files) / found.listed / max(entries, 1), subset)
    rule = SumRule(setting, None, subset)
    if dataset.cross_section_pb or setting:
        for file in found.files:
            rule.require_settled(name, file)
    return rule


def refuse_loss_under_fixed_sum(job: Job, name: str, lost: Sequence[Lost]) -> None:
    if lost and isinstance(job.datasets[name].sum_of_weights, float):
        raise InputError(
            f"{lost[0]}. It cannot be skipped: datasets.{name}.sum_of_weights is a number for all the files together."
        )


def luminosity_for(job: Job, name: str) -> float:
    if job.luminosity_fb is None:
        raise JobError(f"luminosity_fb: is required, because dataset {name} has a cross section.")
    years = sorted({dataset.year for dataset in job.datasets.values() if dataset.year})
    if len(years) > 1 and not isinstance(job.luminosity_fb, Mapping):
        raise JobError(f"luminosity_fb: the datasets span {', '.join(years)}, so give a value for each year.")
    return for_year(job.luminosity_fb, job.datasets[name].year, "luminosity_fb")


def scale(job: Job, name: str, tally: Tally) -> float:
    cross_section, total = job.datasets[name].cross_section_pb, tally.counts.sum_of_weights
    if cross_section is None:
        return 1.0
    if total is None or total <= 0:
        raise InputError(f"Dataset {name} has a sum of weights of {total}, so it cannot be scaled to a cross section.")
    return cross_section * _PB_PER_FB * luminosity_for(job, name) / total


def data_fractions(
    job: Job, files: Mapping[str, DatasetFiles], tallies: Mapping[str, Tally]
) -> dict[str | None, float]:
    """For each year that is incomplete, the share of its data that was read. An unopened file counts as average."""
    read: dict[str | None, float] = {}
    listed: dict[str | None, float] = {}
    for name, tally in tallies.items():
        if job.datasets[name].is_data:
            year, found = job.datasets[name].year, files[name]
            opened = sum(file.facts.entries for file in found.files)
            read[year] = read.get(year, 0) + tally.counts.events
            listed[year] = listed.get(year, 0) + opened * found.listed / len(found.files)
    return {year: read[year] / listed[year] for year in read if read[year] < listed[year]}


def with_luminosity_read(job: Job, fractions: Mapping[str | None, float]) -> Job:
    """The job with its luminosity cut down to the data that was read."""
    given = job.luminosity_fb
    if given is None or not fractions:
        return job
    if isinstance(given, Mapping):
        reduced = {year: value * fractions.get(year, fractions.get(None, 1.0)) for year, value in given.items()}
        return job.model_copy(update={"luminosity_fb": reduced})
    return job.model_copy(update={"luminosity_fb": given * min(fractions.values())})
