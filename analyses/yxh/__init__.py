"""The search for Y -> XH, whose background is the data without a Higgs tag, reweighted."""

from ...jobs.analysis import Analysis
from ...jobs.report.content import Findings
from ...models.model import BUNDLED
from ...processors.selection import Selection
from . import events, fit
from .events import inputs
from .events.inputs import YXHContext
from .settings import YXHJob
from .start import STARTER, demo


def _selection(context: YXHContext, dataset: str) -> Selection:
    return events.search(context).blinded_selection(context, dataset)


def _report(context: YXHContext, result: fit.YXHResult) -> Findings:
    from .report import findings

    return findings(context, result)


ANALYSIS = Analysis(
    title=events.TITLE,
    settings=YXHJob,
    needs=inputs.needs,
    selection=_selection,
    training=events.training,
    fill=events.fill,
    fit=fit.fit,
    outputs=fit.outputs,
    report=_report,
    notices=inputs.notices,
    blinds=True,
    builtin_models=BUNDLED / "yxh",
    starter=STARTER,
    demo=demo,
)
