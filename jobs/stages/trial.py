"""Sends a few events of each dataset through all that can run yet, to find mistakes before the real work."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Columns
from ...core.errors import JobError
from ...core.histograms import Histograms
from ...core.names import did_you_mean
from ...processors.guards import require_few_dropped
from ...processors.outputs import Filler
from ...processors.selection import Survivors
from ..analysis import Network
from ..engine.driver import Driver
from ..engine.files import UnreadableError
from ..engine.tasks import Segment, to_bytes, try_segment
from ..job import Job
from ..planning.chains import chain, extractor, filler
from ..planning.plan import DatasetPlan, Plan

TRIAL_EVENTS = 1000


def try_out(plan: Plan, driver: Driver | None, *, is_check: bool = False) -> None:
    """On the workers where there is a `driver`, and otherwise here."""
    trials, uncached = [], plan.job.reading.model_copy(update={"cache": None})
    for name, planned in plan.datasets.items():
        file = max(planned.found.files, key=lambda file: min(file.facts.entries, TRIAL_EVENTS))
        segment = Segment(file, 0, min(file.facts.entries, TRIAL_EVENTS))
        for processor in _processors(plan, name):
            trials.append((replace(plan.work(name, processor), reading=uncached), segment))
    try:
        if driver:
            found = [
                each for _, each in driver.map(try_segment, [(to_bytes(work), segment) for work, segment in trials])
            ]
        else:
            found = [try_segment(work, segment) for work, segment in trials]
    except UnreadableError:
        if is_check and not plan.job.reading.skip_bad_files:
            raise
        return  # The stage that reads the file knows what to do about it.
    for name, totals in found:
        # The first events may be unlucky, so only what the whole dataset could hardly make up for stops the job here.
        if totals.dropped[0] > totals.dropped[1] / 10:
            require_few_dropped(name, *totals.dropped, totals.non_finite, plan.job.values)
    if {work.dataset for work, _ in trials if isinstance(work.processor, Filler)} == plan.datasets.keys():
        untrained = {name for each in plan.datasets.values() for net in _untrained(plan, each) for name in net.outputs}
        require_known_names(plan.job, untrained.union(*(totals.names for _, totals in found)))


def require_known_names(job: Job, known: Collection[str]) -> None:
    """A dataset may lack a column or a branch, such as a generator's. One that all datasets lack is a mistake."""
    asked: dict[str, Collection[str]] = {"export.columns": job.export.columns if job.export else ()}
    asked |= {f"histograms.{name}": settings.axes or [name] for name, settings in job.histograms.items()}
    for key, names in asked.items():
        for name in (name for name in names if name not in known):
            hint = did_you_mean(name, known) or f" The columns are {', '.join(sorted(known))}."
            raise JobError(f"{key}: no dataset has a column or a branch `{name}`.{hint}")


def _untrained(plan: Plan, planned: DatasetPlan) -> list[Network]:
    """The networks whose models are yet to be trained, and those that take their outputs."""
    waiting: list[Network] = []
    for network in planned.networks.ordered:
        coming = {
            output for each in waiting if each.name not in planned.networks.on_branches for output in each.outputs
        }
        if (network.source and network.model not in plan.context.models) or coming.intersection(network.inputs):
            waiting.append(network)
    return waiting


def _processors(plan: Plan, name: str) -> list[Any]:
    context, planned = plan.context, plan.datasets[name]
    if not plan.trains:
        return [filler(plan, context, name)]
    steps = [step for step in plan.models.to_train if name in step.datasets]
    untrained = {network.name: network for network in _untrained(plan, planned)}
    waiting = set(plan.selecting_models(name)) - context.models.keys()
    before = {each.model for each in untrained.values() if each.name in planned.networks.on_branches}
    if not waiting:
        steps = [
            step for step in steps if not untrained.keys() & {n.name for n in planned.networks.behind(step.columns)}
        ]
    processors: list[Any] = [extractor(plan, context, name, step) for step in steps if step.selection or not waiting]
    if waiting <= before:
        networks = [
            _giving_zeros(network) if network.name in untrained else network
            for network in planned.networks.ordered
            if network.name not in untrained or network.name in planned.networks.on_branches
        ]
        partial_chain = chain(plan, context, name, networks)
        coming = {output for network in untrained.values() for output in network.outputs}
        weights = tuple(weight for weight in partial_chain.weights if not coming.intersection(weight.reads))
        declared = tuple(plan.job.declared_histograms())
        processors.append(Filler(replace(partial_chain, weights=weights), _no_fill, declared, export=planned.export))
    return processors


def _giving_zeros(network: Network) -> Network:
    return replace(network, source=None, predict=partial(_zeros, tuple(network.outputs)))


def _zeros(outputs: tuple[str, ...], survivors: Survivors) -> Columns:
    return {name: np.zeros(len(survivors.entries), np.int64) for name in outputs}


def _no_fill(survivors: Survivors) -> Histograms:
    return {}
