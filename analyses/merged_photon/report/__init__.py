"""The report of the merged-photon analysis."""

from ....jobs.report.content import Findings
from ..events import PhotonContext
from ..fit.results import Results
from . import calibration, inputs, mesons, validation


def report(context: PhotonContext, results: Results) -> Findings:
    """What is measured in data comes first."""
    in_order = [part.findings(context.job, results) for part in (mesons, calibration, validation)]
    in_order.append(inputs.findings(context, results))
    answer = [sentence for part in in_order for sentence in part.answer]
    return Findings(
        answer or ["The validation samples have no decays with a true mass, so the report has their spectra alone."],
        [check for part in in_order for check in part.checks],
        [section for part in in_order for section in part.sections],
    )
