"""The search for HH -> 4b, whose 4b background is the data with fewer tags, reweighted."""

from ...jobs.analysis import Context
from ...jobs.report.content import Findings
from ...models.model import BUNDLED
from ..reweighted import ReweightedSearch, SearchResult
from . import events, fit
from .settings import HH4bJob
from .start import STARTER, demo


def _findings(context: Context[HH4bJob], result: SearchResult) -> Findings:
    from .report import findings  # matplotlib takes a second to load.

    return findings(context, result)


SEARCH = ReweightedSearch(
    events.selection,
    events.features,
    events.regions,
    events.m_hh,
    needs=events.needs,
    title="Search for resonant HH → 4b",
    settings=HH4bJob,
    networks=events.networks,
    histograms=events.histograms,
    further_results=fit.results,
    further_findings=_findings,
    builtin_models=BUNDLED / "hh4b",
    starter=STARTER,
    demo=demo,
)
ANALYSIS = SEARCH.analysis()
