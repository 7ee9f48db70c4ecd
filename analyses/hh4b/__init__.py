"""The search for resonant HH -> 4b, whose 4b background is the 2b data, reweighted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...jobs.analysis import Context, Need, Outputs, TrainingStep
from ...jobs.report.content import Findings
from ...models.model import BUNDLED
from ...processors.hh4b.fill import HIGH_H_T, HH4bFill
from ...processors.hh4b.quantities import variable
from ...processors.hh4b.selection import HH4bSelection
from ...processors.reweighting.layout import Regions, Variable
from ..reweighted import ReweightedSearch, SearchResult
from . import events as pairing
from .settings import HH4bJob
from .start import STARTER, demo


def _selection(context: Context[HH4bJob], dataset: str) -> HH4bSelection:
    return HH4bSelection(context.job, context.job.calendar_year(dataset), pairing.model(context))


def _needs(context: Context[HH4bJob], dataset: str) -> list[Need]:
    branches = HH4bSelection(context.job, context.job.calendar_year(dataset)).branches
    purpose = "the jets, their b tags and the inputs. `demitasse init hh4b FILE` lists the taggers that a file has."
    return [Need(branches, purpose), *pairing.needs(context, dataset)]


def _regions(job: HH4bJob) -> Regions:
    return Regions(
        source="two_tag",
        target="four_tag",
        training="CR",
        validation="VR",
        signal="SR",
        upper_half=None if job.h_t_split is None else HIGH_H_T,
        labels={"two_tag": "2b", "four_tag": "4b"},
    )


def _m_hh(job: HH4bJob) -> Variable:
    return Variable("m_hh", "Corrected $m_{HH}$" if job.corrected_mass else "$m_{HH}$", "GeV", job.fine_bins.edges)


SEARCH = ReweightedSearch(
    _selection,
    lambda job: [variable(name) for name in job.inputs],
    _regions,
    _m_hh,
    needs=_needs,
    title="Search for resonant HH → 4b",
    settings=HH4bJob,
)


def _training(context: Context[HH4bJob]) -> Sequence[TrainingStep[Any]]:
    return [*pairing.steps(context.job), *SEARCH.training(context)]


def _fill(context: Context[HH4bJob], dataset: str) -> HH4bFill:
    return HH4bFill(SEARCH.fill(context, dataset), context.job.h_t_split)


def _outputs(context: Context[HH4bJob], result: SearchResult) -> Outputs:
    outputs = SEARCH.outputs(context, result)
    if context.job.pairing.method != "learned":
        return outputs
    return replace(outputs, results=outputs.results | {"pairing": pairing.merit(context)})


def _report(context: Context[HH4bJob], result: SearchResult) -> Findings:
    findings = SEARCH.report(context, result)
    if context.job.pairing.method != "learned":
        return findings
    from .report import with_pairing

    return with_pairing(findings, context, result.background.filled)


ANALYSIS = replace(
    SEARCH.analysis(),
    training=_training,
    fill=_fill,
    outputs=_outputs,
    report=_report,
    builtin_models=BUNDLED / "hh4b",
    starter=STARTER,
    demo=demo,
)
