"""The fill stage, from the skims where there are any and otherwise from the original files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.errors import InputError
from ...core.names import safe_name
from ...core.settings import Affects
from ...processors.chain import Filler
from ..analysis import Context
from ..clusters import Cluster
from ..engine.driver import Pass
from ..engine.tally import Tally
from ..engine.tasks import Work
from ..folder import OutputFolder
from ..keys import shaping
from ..planning.plan import Plan
from .passes import Resumable, complete
from .skim import Skim


def filler(plan: Plan, context: Context[Any], name: str) -> Filler:
    analysis = plan.analysis
    return Filler(plan.datasets[name].corrections, analysis.selection(context, name), analysis.fill(context, name))


def fill_key(plan: Plan, context: Context[Any], name: str) -> str:
    dataset, planned = plan.job.datasets[name], plan.datasets[name]
    return plan.key(
        Affects.FILL,
        shaping(dataset, Affects.FILL),
        planned.branches,
        planned.sum_rule,
        sorted((model_name, model.sha256) for model_name, model in context.models.items()),
        blind_to=() if dataset.is_data else ("unblind",),
    )


def fill_all(
    plan: Plan, context: Context[Any], cluster: Cluster, folder: OutputFolder, skims: Mapping[str, Skim]
) -> dict[str, Tally]:
    """Unscaled histograms, with the counts of the original files."""
    passes = {}
    for name, planned in plan.datasets.items():
        work = Work(name, filler(plan, context, name), planned.branches, plan.job.reading)
        if skim := skims.get(name):
            whole = Pass(work, skim.files, skim.on_driver)
        else:
            whole = Pass(replace(work, sum_rule=planned.sum_rule), planned.found.files)
        passes[name] = Resumable(whole, folder.state / "fill" / f"{safe_name(name)}.zip", fill_key(plan, context, name))
    tallies = {name: each.load() for name, each in passes.items()}
    complete("Filling", passes, tallies, plan.job, cluster, folder)
    for name, skim in skims.items():
        if tallies[name].counts.selected != skim.tally.counts.selected:
            raise InputError(
                f"Dataset {name}: the selection kept {skim.tally.counts.selected} events of the files, but "
                f"{tallies[name].counts.selected} of their skims. It must judge each event by that event alone."
            )
        tallies[name] = replace(skim.tally, histograms=tallies[name].histograms)
    return tallies
