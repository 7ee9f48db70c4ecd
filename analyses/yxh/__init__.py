"""The search for Y -> XH, whose background is the data without a Higgs tag, reweighted."""

from ...jobs.report.content import Findings
from ...models.model import BUNDLED
from ..reweighted import FromFiles, ReweightedSearch, SearchResult
from . import events, fit
from .events import inputs
from .events.inputs import YXHContext
from .settings import YXHJob
from .start import STARTER, demo


def _findings(context: YXHContext, result: SearchResult) -> Findings:
    from .report import findings  # matplotlib takes a second to load.

    return findings(context, result)


SEARCH = ReweightedSearch(
    inputs.selection,
    FromFiles(events.features),
    FromFiles(events.regions),
    events.m_y,
    needs=inputs.needs,
    title="Search for Y → XH",
    settings=YXHJob,
    networks=events.networks,
    histograms=events.histograms,
    choose_channels=fit.channels,
    further_fit=fit.fit,
    further_results=fit.results,
    further_findings=_findings,
    drawn_closures=fit.key_closures,
    notices=inputs.notices,
    builtin_models=BUNDLED / "yxh",
    starter=STARTER,
    demo=demo,
)
ANALYSIS = SEARCH.analysis()
