"""Puts a dataset's declarations together as the processors that skim, extract and fill."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...processors.chain import Chain
from ...processors.corrections.correction import Correction
from ...processors.histograms import Part
from ...processors.intake import Intake
from ...processors.outputs import Extractor, Filler, Skimmer
from ...processors.selection import Selection
from ..analysis import Context, Network, TrainingStep
from .networks import bound
from .plan import Plan


def skimmer(plan: Plan, context: Context[Any], name: str) -> Skimmer:
    planned = plan.datasets[name]
    measurements = tuple(step.measurement for step in planned.corrections if step.measurement)
    selecting = replace(chain(plan, context, name, planned.selecting), weights=(), measurements=measurements)
    return Skimmer(selecting, planned.skim_branches)


def extractor(plan: Plan, context: Context[Any], name: str, step: TrainingStep[Any]) -> Extractor:
    """Blind even in an unblinded job, which must get the same models."""
    context = replace(context, job=context.job.model_copy(update={"unblind": False}))
    planned = plan.datasets[name]
    columns = [
        *step.columns,
        *(column for each in planned.corrections if each.gives == "weight" for column in each.reads),
    ]
    needed = {network.name for network in (*planned.selecting, *planned.networks.behind(columns))}
    if step.selection:
        needed &= {each.name for each in planned.networks.ordered if each.model not in plan.models.before_selection}
    networks = [network for network in planned.networks.ordered if network.name in needed]
    whole = chain(plan, context, name, networks, step.selection(context, name) if step.selection else None)
    nominal = replace(
        whole,
        guards=replace(whole.guards, refuses_collisions=False),
        corrections=tuple(each.without_variations() for each in whole.corrections if not each.only_varies),
        weights=() if step.selection else tuple(each.without_variations() for each in whole.weights),
    )
    return Extractor(nominal, step.extract(context, name))


def filler(plan: Plan, context: Context[Any], name: str) -> Filler:
    planned, analysis = plan.datasets[name], plan.analysis
    varied_region = analysis.varied_region(context, name) if analysis.varied_region else None
    return Filler(
        replace(chain(plan, context, name, planned.networks.ordered), varied_region=varied_region),
        analysis.fill(context, name),
        tuple(planned.histograms),
        tuple(analysis.parts(context, name)) if analysis.parts else (Part(),),
        planned.export,
    )


def chain(
    plan: Plan, context: Context[Any], name: str, networks: Sequence[Network], selection: Selection | None = None
) -> Chain:
    """With a `selection` in place of the analysis's, there are no regions, and only the networks on branches run."""
    planned, dataset, analysis = plan.datasets[name], plan.job.datasets[name], plan.analysis
    before = planned.networks.on_branches
    deciding = {network.name for network in planned.selecting}

    def after_selection(names: Collection[str]) -> tuple[Any, ...]:
        chosen = [each for each in networks if each.name in names and each.name not in before]
        return () if selection else tuple(bound(each, context.models) for each in chosen)

    on_branches = [
        bound(each, context.models).on_branches(tuple(each.outputs)) for each in networks if each.name in before
    ]
    return Chain(
        selection=selection or analysis.selection(context, name),
        intake=Intake(dataset.picked, None if dataset.is_data else dataset.generator_weight, dataset.max_weight),
        event_cuts=(Correction("event cuts", planned.cuts, gives="cuts"),),
        guards=planned.guards,
        corrections=(*(step for step in planned.corrections if step.gives != "weight"), *on_branches),
        region_networks=after_selection(deciding),
        regions=analysis.regions(context, name) if analysis.regions and not selection else None,
        networks=after_selection({network.name for network in networks} - deciding),
        weights=tuple(_with_sums(step, context, name) for step in planned.corrections if step.gives == "weight"),
    )


def _with_sums(weight: Correction, context: Context[Any], dataset: str) -> Correction:
    if weight.measurement is None or not (sums := context.measured.get(dataset, {}).get(weight.measurement.key)):
        return replace(weight, measurement=None)
    # The last digits depend on the order in which the files came back, and must not change a key.
    rounded = np.array([float(f"{value:.11g}") for value in sums])
    return replace(weight, function=partial(weight.function, sums=rounded), measurement=None)
