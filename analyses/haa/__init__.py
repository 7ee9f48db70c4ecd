"""The search for H -> AA -> four photons (arXiv:2209.06197), whose background is the sidebands, reweighted."""

from collections.abc import Mapping
from dataclasses import replace

from ...core.histograms import Filled
from ...jobs.analysis import Context
from ...jobs.report.content import Findings
from ...models.model import BUNDLED
from ..reweighted import ReweightedSearch, SearchResult
from . import events, fit
from .settings import HaaJob
from .start import STARTER, demo


def _fit(context: Context[HaaJob], filled: Mapping[str, Filled]) -> SearchResult:
    job, with_masses_between = fit.interpolated(context.job, filled)
    return SEARCH.fit(replace(context, job=job), with_masses_between)


def _findings(context: Context[HaaJob], result: SearchResult) -> Findings:
    from .report import findings  # matplotlib takes a second to load.

    return findings(context, result)


SEARCH = ReweightedSearch(
    events.selection,
    events.FEATURES,
    events.regions,
    events.mean_mass,
    needs=events.needs,
    title="Search for H → AA → 4γ",
    settings=HaaJob,
    corrections=events.corrections,
    networks=events.networks,
    histograms=events.histograms,
    further_fill=events.hits,
    channels=fit.channels,
    further_results=fit.results,
    further_findings=_findings,
    builtin_models=BUNDLED / "haa",
    starter=STARTER,
    demo=demo,
)
ANALYSIS = replace(SEARCH.analysis(), fit=_fit)
