"""What the merged-photon fits leave in `summary.json`, `histograms.root` and the correction file."""

from dataclasses import fields, is_dataclass
from typing import Any

from ....core.histograms import Histograms
from ....core.names import safe_name
from ....core.plain import plain
from ....fits.merged_photon.calibration import ProbeFit, correction_set
from ....fits.merged_photon.peaks import NoFit, Peak
from ....fits.merged_photon.scan import Scan
from ....jobs.analysis import Outputs
from ..events import PhotonContext
from .results import UNCALIBRATED, Results

CORRECTIONS = "mass_calibration.json"
_LEFT_OUT = {Peak: ("edges", "signal", "background"), Scan: ("scales", "smears", "chi_square")}
"""The arrays that only plots need."""


def outputs(context: PhotonContext, results: Results) -> Outputs:
    algorithm, calibration = context.job.compared[0], results.calibration
    summary: dict[str, Any] = {
        "outside_training_range": {
            one: {name: outside / total if total else None for name, (outside, total) in datasets.items()}
            for one, datasets in results.outside.items()
        },
        "flagged_heavy": results.heavy,
        "accuracy": results.accuracy,
        "validation": {one: found.curves for one, found in results.validation.items()},
        "peaks": {
            group: {
                one: {"pileup_axis": mesons.histograms["mass_pileup"].axes[1].label, **mesons.peaks}
                for one, mesons in algorithms.items()
            }
            for group, algorithms in results.mesons.items()
        },
        "calibration": calibration and {"algorithm": algorithm, "abs_eta_edges": calibration.eta_edges},
        "templates": {
            name: {"calibrated": signal.not_calibrated is None, "variations": list(signal.templates)}
            for name, signal in results.signals.items()
        },
    }
    files = {}
    if calibration:
        summary["calibration"]["years"] = {year: list(map(_measured, one)) for year, one in calibration.years.items()}
        model = context.models.get(safe_name(algorithm))
        what = f"the algorithm {algorithm}" + (f", model sha256 {model.sha256}" if model else "")
        text = correction_set(calibration, description=f"Simulated mass -> N(scale x mass, smear), for {what}")
        files = {CORRECTIONS: text.encode()} if text else {}
    return Outputs(
        plain({key: value for key, value in summary.items() if value}, _as_mapping), files, _templates(results)
    )


def _measured(measurement: ProbeFit) -> dict[str, Any]:
    probes = {"data": measurement.data.effective_entries, "simulation": measurement.simulation.effective_entries}
    return {"probes": probes, "scan": measurement.scan, "fit": measurement.fit}


def _templates(results: Results) -> Histograms:
    histograms = {}
    for name, signal in results.signals.items():
        for variation, made in signal.templates.items():
            folder = {"nominal": "", UNCALIBRATED: f"/{UNCALIBRATED}"}.get(variation, f"/variations/{variation}")
            histograms[f"{safe_name(name)}{folder}/mass"] = made.mass
            histograms[f"{safe_name(name)}{folder}/mass_pair"] = made.mass_pair
    return histograms


def _as_mapping(value: Any) -> Any:
    if isinstance(value, NoFit):
        return {"no_fit": value.reason}
    if not is_dataclass(value):
        return value
    names = [field.name for field in fields(value) if field.name not in _LEFT_OUT.get(type(value), ())]
    return {name: getattr(value, name) for name in (*names, "p_value") if hasattr(value, name)}
