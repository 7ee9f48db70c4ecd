"""What a finished pass over the events shows to be wrong with them: repeats, absurd weights and unfit sums."""

import math
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from operator import add

from ...core.errors import InputError, JobError
from ...processors.guards import require_few_dropped
from ..engine.tally import Tally, Totals
from ..planning.plan import Plan

_GAP_OCTAVES = 7
"""Weights that lie this many powers of two above all others are no part of the sample's spectrum."""
_FEWEST_WEIGHTS = 20


def require_sound(plan: Plan, tallies: Mapping[str, Tally]) -> None:
    refuse_repeats(plan, tallies)
    for name, tally in tallies.items():
        dataset, totals = plan.job.datasets[name], tally.totals
        require_few_dropped(name, *totals.dropped, totals.non_finite, plan.job.values)
        from_skims = any(file.facts.is_skim for file in plan.datasets[name].found.files)
        if dataset.subset and totals.events and not totals.cutflow["subset"] and not from_skims:
            raise JobError(
                f"datasets.{name}.subset: none of {totals.events:,} events has {dataset.subset.branch} = "
                f"{dataset.subset.value:g}."
            )
        if dataset.max_weight is None:
            _refuse_absurd_weight(name, dataset.generator_weight, totals)
        if (
            dataset.cross_section_pb
            and not isinstance(dataset.sum_of_weights, float)
            and dataset.sum_of_weights != "events"
        ):
            _require_fitting_runs(name, totals)


def refuse_repeats(plan: Plan, tallies: Mapping[str, Tally]) -> None:
    """Data are pooled over the datasets that are added up. Simulation may repeat its numbers, but not its events."""
    job = plan.job
    pools: dict[tuple[bool, str], list[str]] = {}
    for name in tallies:
        dataset = job.datasets[name]
        if not dataset.allow_repeats:
            pools.setdefault((dataset.is_data, dataset.added_with if dataset.is_data else name), []).append(name)
    for (is_data, _), names in pools.items():
        sample = reduce(add, (tallies[name].sample for name in names))
        first, second = sample.repeats(by_content=job.simulated or not is_data)
        if not len(first):
            continue
        files = {int(file.identity, 16): file.source.name for name in names for file in plan.datasets[name].found.files}
        one, other = files[first[0]["file"]], files[second[0]["file"]]
        holders = [name for name in names if first[0]["key"] in tallies[name].sample.rows["key"]]
        event = ":".join(str(first[0][number]) for number in ("run", "luminosityBlock", "event"))
        fix = "Remove the copies, such as a merged file beside its parts or skims beside their originals."
        if len(holders) > 1:
            fix = "Where primary datasets overlap, give one the other's triggers as `veto_triggers`. " + fix
        raise InputError(
            f"Duplicate events in {' and '.join(holders)}: {len(first):,} of {len(sample.rows):,} sampled events would "
            f"count twice, such as {event}, which is in {one}{'' if one == other else f' and in {other}'}. {fix} "
            "If they are different events, set the dataset's `allow_repeats: true`."
        )


def _refuse_absurd_weight(name: str, branch: str | None, totals: Totals) -> None:
    octaves = totals.weight_octaves
    events, above = sum(octaves.values()), 0
    for upper, lower in pairwise(sorted(octaves, reverse=True)):
        above += octaves[upper]
        if events < _FEWEST_WEIGHTS or above > max(2, events / 1000):
            return
        if upper - lower > _GAP_OCTAVES:
            weight, where = totals.heaviest
            raise InputError(
                f"Dataset {name}: {where} has a {branch} of {weight:.6g} in size, while all but {above} of its "
                f"{events:,} events are below {2.0**lower:.3g}. To leave such events out of the yields and of the sum "
                f"of weights, set the dataset's `max_weight: {2.0 ** (lower + 3):.3g}`. A larger `max_weight` keeps "
                f"them."
            )


def _require_fitting_runs(name: str, totals: Totals) -> None:
    """The sum in `Runs` must be one of the weights that the events have."""
    sums = totals.sums
    if sums is None or sums.runs is None or sums.events is None or not sums.runs.count:
        return
    runs, events, key = sums.runs, sums.events, f"datasets.{name}.sum_of_weights"
    if sums.chosen is None:
        if not math.isclose(runs.weights, events.weights, rel_tol=2e-3, abs_tol=1e-3 * totals.heaviest[0]):
            raise JobError(
                f"{key}: `Runs` counts as many events as the files have, but its sum of {runs.weights:.6g} is not "
                f"theirs, {events.weights:.6g}. Say which is right: `runs`, `events` or a number."
            )
        return
    if not math.isclose(sums.chosen, runs.weights):
        return
    if runs.count < events.count:
        raise JobError(
            f"{key}: `Runs` counts {runs.count:,} events, but the files have {events.count:,}, so its sum lacks some. "
            "Give `events` or a number."
        )
    # Where weights vary widely, a skim's may well differ from those of all generated events.
    octaves = totals.weight_octaves
    if octaves and max(octaves) - min(octaves) <= 1:
        mean, largest = runs.weights / runs.count, totals.heaviest[0]
        if not largest / 30 < mean < 2 * largest:
            raise JobError(
                f"{key}: `Runs` has a mean weight of {mean:.4g}, but the events' weights are about {largest:.4g}. They "
                "were rescaled, or an event that is not in these files has an absurd weight. Give the sum as a number."
            )
