"""Scales simulation to cross section x luminosity, for the events that were really read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core.errors import InputError, JobError
from ...core.settings import for_year
from ...processors.corrections.correction import Correction
from ..engine.files import EventFile, Lost
from ..engine.tally import Tally
from ..engine.weight_sums import SUMMED_IN_RUNS, SumRule, is_complete, records_of, runs_count, signal_models, was_cut
from ..job import Job
from .dataset_files import DatasetFiles

_PB_PER_FB = 1000


def sum_rule(job: Job, name: str, found: DatasetFiles, corrections: Sequence[Correction]) -> SumRule:
    measuring = {step.name: step.measurement for step in corrections if step.measurement}
    rule = replace(_sum_rule(job, name, found), measurements={each.key: each.in_runs for each in measuring.values()})
    for file in found.files if measuring else ():
        known = rule.foreseen(file.facts).measured
        for entry in (entry for entry, each in measuring.items() if each.key not in known):
            if file.facts.is_skim:
                raise JobError(
                    f"{entry}: needs sums over the events before the selection, and the skim {file.source.name} was "
                    f"not made with this entry. Run on the original files."
                )
            raise JobError(
                f"{entry}: needs its sums over all generated events, and {file.source.name} has no "
                f"{measuring[entry].in_runs} in `Runs`. If no event was cut, set `sum_of_weights: events`. With "
                "`normalise: false` the variations change the cross section too."
            )
    return rule


def _sum_rule(job: Job, name: str, found: DatasetFiles) -> SumRule:
    dataset = job.datasets[name]
    setting = dataset.sum_of_weights
    repeated = None if dataset.allow_repeats else _repeated_runs(found.files)
    rule = SumRule(subset=dataset.picked, weight=dataset.weight_in_files, trusts_runs=repeated is None)
    if setting == "events" and (converted := [file for file in found.files if file.facts.markers is not None]):
        raise JobError(f"datasets.{name}.{why_unsettled(rule, converted[0])}")
    if setting == "events" and "skimRescaleGenWeight" in found.any_branches:
        raise JobError(
            f"datasets.{name}.sum_of_weights: the files have skimRescaleGenWeight, so they are another tool's skims, "
            "and their events are not all that were generated. Give the sum as a number."
        )
    if isinstance(setting, float):
        refuse_loss_under_fixed_sum(job, name, found.lost)
        entries = sum(file.facts.entries for file in found.files)
        # A trial reads only some files, and takes their share of the sum.
        return replace(rule, per_entry=setting * len(found.files) / found.listed / max(entries, 1))
    rule = replace(rule, setting=setting)
    if setting == "runs" and repeated:
        raise JobError(
            f"datasets.{name}.sum_of_weights: {repeated}. A tool that splits a file copies its `Runs` tree into each "
            "part, and the sum would then count twice. Give the sum as a number, or `events` if no event was cut. If "
            "the files are independent, set `allow_repeats: true`."
        )
    for file in found.files if dataset.cross_section_pb or setting else ():
        models = signal_models(file.facts)
        if len(models) > 1 and dataset.subset is None:
            raise JobError(
                f"datasets.{name}.subset: {file.source.name} mixes the signal points {', '.join(models[:5])}. "
                f"Pick one, as in `subset: {{branch: GenModel_{models[0]}}}`."
            )
        if not rule.is_settled(file.facts):
            raise JobError(f"datasets.{name}.{why_unsettled(rule, file)}")
    return rule


def _repeated_runs(files: Sequence[EventFile]) -> str | None:
    """Where files that lack some of their events have the same row in `Runs`, and no other luminosity blocks."""
    holders: dict[str, list[EventFile]] = {}
    for file in files:
        if not (file.facts.skims or is_complete(file.facts)):
            for row in file.facts.run_rows:
                holders.setdefault(row, []).append(file)
    for sharing in (each for each in holders.values() if len(each) > 1):
        distinct = list({file.identity: file for file in sharing}.values())
        blocks = [block for file in distinct for block in file.facts.blocks]
        if not all(file.facts.blocks for file in distinct) or len(set(blocks)) < len(blocks):
            if len(distinct) == 1:
                return f"{distinct[0].source.name} has the same row twice in `Runs`"
            return f"{distinct[0].source.name} and {distinct[1].source.name} have the same row in `Runs`"
    return None


def why_unsettled(rule: SumRule, file: EventFile) -> str:
    """The key that would settle the file's sum of weights, and how."""
    facts, name = file.facts, file.source.name
    as_number = "Give the sum over all generated events as a number"
    for record in records_of(facts, rule.subset):
        if (summed := record.history.generator_weight) != rule.weight:
            return (
                f"generator_weight: the skim {name} has the sum of {summed or 'unweighted events'}, not of "
                f"{rule.weight or 'unweighted events'}. Run on the original files, or give `sum_of_weights` as a "
                f"number."
            )
        if record.history.checked and record.history.subset != rule.subset:
            return f"sum_of_weights: the skim {name} has the sum of all its subsets together. {as_number}."
    if was_cut(facts):
        return (
            f"sum_of_weights: another tool has removed events from the skim {name}. If it made a further selection, "
            f"set `sum_of_weights: runs`. If it split the skim, give the sum as a number."
        )
    if facts.skims:
        return (
            f"sum_of_weights: {name} was skimmed from files whose `Runs` count differs from their entries, or is "
            f"missing or repeated. Give `runs`, `events` or a number, as you would for those files."
        )
    if rule.setting == "runs" and rule.weight not in (SUMMED_IN_RUNS, None):
        return f"generator_weight: `Runs` has the sum of {SUMMED_IN_RUNS}, not of {rule.weight}. {as_number}."
    if rule.setting == "runs":
        lacks = f"a sum for the subset {rule.subset[0]}" if rule.subset and facts.runs else "a finite genEventSumw"
        return f"sum_of_weights: {name} has no `Runs` tree with {lacks}. Give `events` or a number."
    if facts.is_skim:
        return f"sum_of_weights: {name} was converted from a skim, and has lost that skim's sum. {as_number}."
    if runs_count(facts) is None:
        return (
            f"sum_of_weights: {name} has no `Runs` tree with a count, so it cannot show that it has every generated "
            "event. If it has, set `sum_of_weights: events`. If it is a skim, give the sum as a number."
        )
    return (
        f"sum_of_weights: {name} has {facts.entries} events, but its `Runs` tree counts {runs_count(facts)}. "
        "If it is a skim, set `sum_of_weights: runs`. If it is a cut-off copy, set `sum_of_weights: events`. "
        "Or give the sum as a number."
    )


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
    return for_year(job.luminosity_fb, job.calendar_year(name), "luminosity_fb")


def scale(job: Job, name: str, tally: Tally) -> float:
    cross_section, total = job.datasets[name].cross_section_pb, tally.totals.sum_of_weights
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
            read[year] = read.get(year, 0) + tally.totals.events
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
