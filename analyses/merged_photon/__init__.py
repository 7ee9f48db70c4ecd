"""The mass of merged photons (arXiv:2204.12313): training, validation, meson peaks, calibration and templates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...core.histograms import Filled
from ...jobs.analysis import Analysis, Outputs
from ...jobs.report.content import Findings
from ...models.model import BUNDLED
from . import events
from .events import PhotonContext
from .settings import MergedPhotonJob
from .start import STARTER, demo

if TYPE_CHECKING:
    from .fit.results import Results


# Fitting and drawing load iminuit and matplotlib, which `check` and `--until fill` have no use for.
def _fit(context: PhotonContext, filled: Mapping[str, Filled]) -> "Results":
    from .fit.results import fit

    return fit(context, filled)


def _outputs(context: PhotonContext, results: "Results") -> Outputs:
    from .fit.outputs import outputs

    return outputs(context, results)


def _report(context: PhotonContext, results: "Results") -> Findings:
    from .report import report

    return report(context, results)


ANALYSIS = Analysis(
    title="Merged photons",
    settings=MergedPhotonJob,
    needs=events.needs,
    selection=events.selection,
    training=events.training,
    fill=events.fill,
    fit=_fit,
    outputs=_outputs,
    report=_report,
    networks=events.networks,
    notices=events.cuts_left_out,
    builtin_models=BUNDLED / "merged_photon",
    starter=STARTER,
    demo=demo,
)
