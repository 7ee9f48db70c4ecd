"""The search for Y -> XH, whose background is the data without a Higgs tag, reweighted."""

from ....models.model import BUNDLED
from ....processors.selection import Selection
from ...analysis import Analysis
from ...report.content import Findings
from . import inputs, results, search
from .inputs import YXHContext
from .job import YXHJob
from .start import STARTER, demo


def _selection(context: YXHContext, dataset: str) -> Selection:
    return search.search(context).blinded_selection(context, dataset)


def _report(context: YXHContext, result: results.YXHResult) -> Findings:
    from .report import findings

    return findings(context, result)


ANALYSIS = Analysis(
    title=search.TITLE,
    settings=YXHJob,
    needs=inputs.needs,
    selection=_selection,
    training=search.training,
    fill=search.fill,
    fit=results.fit,
    outputs=results.outputs,
    report=_report,
    notices=inputs.notices,
    blinds=True,
    builtin_models=BUNDLED / "yxh",
    starter=STARTER,
    demo=demo,
)
