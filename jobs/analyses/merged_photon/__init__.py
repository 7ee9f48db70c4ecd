"""The mass of merged photons (arXiv:2204.12313): training, validation, meson peaks, calibration and templates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ....core.histograms import Filled
from ....models.model import BUNDLED
from ...analysis import Analysis, Outputs
from ...report.content import Findings
from . import stages
from .demo import demo
from .job import MergedPhotonJob
from .stages import PhotonContext
from .starter import STARTER

if TYPE_CHECKING:
    from .results import Results


# Fitting and drawing load iminuit and matplotlib, which `check` and `--until fill` have no use for.
def _fit(context: PhotonContext, filled: Mapping[str, Filled]) -> "Results":
    from .results import fit

    return fit(context, filled)


def _outputs(context: PhotonContext, results: "Results") -> Outputs:
    from .outputs import outputs

    return outputs(context, results)


def _report(context: PhotonContext, results: "Results") -> Findings:
    from ...report.merged_photon import report

    return report(context, results)


ANALYSIS = Analysis(
    title="Merged photons",
    settings=MergedPhotonJob,
    needs=stages.needs,
    selection=stages.selection,
    training=stages.training,
    fill=stages.fill,
    fit=_fit,
    outputs=_outputs,
    report=_report,
    notices=stages.cuts_left_out,
    builtin_models=BUNDLED / "merged_photon",
    starter=STARTER,
    demo=demo,
)
