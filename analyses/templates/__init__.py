"""Data against simulation, from a selection function and a job file."""

from ...jobs.analysis import Analysis, Context, nothing
from ...jobs.report.content import Findings
from . import events, fit
from .settings import TemplatesJob
from .start import STARTER


def _findings(context: Context[TemplatesJob], result: fit.TemplatesResult) -> Findings:
    from .report import findings  # matplotlib takes a second to load.

    return findings(context.job, result)


ANALYSIS = Analysis(
    title="Data and simulation",
    settings=TemplatesJob,
    selection=events.selection,
    selecting_code=events.users_function,
    training=nothing,
    regions=events.regions,
    parts=events.parts,
    fill=events.fill,
    blinds=lambda job: bool(job.blind),
    fit=fit.fit,
    outputs=fit.outputs,
    report=_findings,
    starter=STARTER,
)
