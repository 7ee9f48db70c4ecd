"""The fit stage of `analysis: templates`, and what it leaves in the output folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.errors import FitError
from ...core.histograms import Filled
from ...core.names import safe_name
from ...fits import inference
from ...fits.model import BinnedModel, Sample
from ...jobs.analysis import Context, Outputs
from ..binned_fit.outputs import model_histograms
from .model import build_model
from .settings import TemplatesJob
from .stacks import Stacks

if TYPE_CHECKING:
    from ...fits.inference import Inference, ModelFit


@dataclass(frozen=True)
class SignalResult:
    model: BinnedModel
    inference: "Inference"


@dataclass(frozen=True)
class TemplatesResult:
    stacks: Stacks
    model: BinnedModel | None = None
    """That of the first signal, or the background alone. None without a `fit`, and where it could not be built."""
    signals: Mapping[str, SignalResult] = field(default_factory=dict)
    background_fit: "ModelFit | None" = None
    """Made where no signal has a fit of its own."""
    failure: str | None = None


def fit(context: Context[TemplatesJob], filled: Mapping[str, Filled]) -> TemplatesResult:
    job, stacks = context.job, Stacks(context.job, filled)
    job.require_plotted_among(job.signals)
    stacks.require_comparable()
    if not job.fit:
        return TemplatesResult(stacks)
    try:
        models = {name: build_model(stacks, name) for name in job.signals}
        alone = None if job.measures_signal else build_model(stacks, None)
    except FitError as error:
        return TemplatesResult(stacks, failure=str(error))
    signals = {}
    infer = partial(inference.infer, settings=job.limits, seed=job.seed)
    for (name, model), found in zip(
        models.items(), context.map(infer, [(each,) for each in models.values()]), strict=True
    ):
        # The range must hold the signal as it was given.
        largest = found.largest_strength and max(found.largest_strength, 2.0)
        notes = (f"Signal {name}: a signal strength of 1 is the sample as the job scales it.", *model.notes)
        signals[name] = SignalResult(replace(model, notes=notes, largest_strength=largest), found)
    result = TemplatesResult(stacks, next((each.model for each in signals.values()), alone), signals)
    if alone is None or any(each.inference.fit for each in signals.values()):
        return result
    try:
        return replace(result, background_fit=inference.fit_background(alone, seed=job.seed))
    except FitError as error:
        return replace(result, failure=str(error))


def outputs(context: Context[TemplatesJob], result: TemplatesResult) -> Outputs:
    from ...fits.export import fit_inputs

    job = context.job
    files = fit_inputs(result.model) if result.model else {}
    for name, signal in result.signals.items():
        files |= fit_inputs(signal.model, folder=f"fit_inputs/{safe_name(name)}")
    results: dict[str, Any] = {
        "yields": {region: _yields(result.stacks, region) for region in job.region_names},
        "limit_unit": "times the sample",
        "limits": {name: each.inference.summary() for name, each in result.signals.items()},
        "workspace_signal": next(iter(result.signals), None),
        "asimov": result.model.asimov if result.model else None,
        "background_fit": result.background_fit.summary() if result.background_fit else None,
        "notes": list(result.model.notes) if result.model else [],
        "failure": result.failure,
    }
    return Outputs(results, files, model_histograms(result.model) if result.model else {})


def _yields(stacks: Stacks, region: str) -> dict[str, Any]:
    def described(sample: Sample) -> dict[str, float]:
        return {"value": float(sample.yields[0]), "error": float(sample.total_error[0])}

    stack = stacks.yields(region, stacks.job.years)
    return {
        "processes": {sample.name: described(sample) for sample in (*stack.stacked, *stack.overlaid)},
        "predicted": described(stack.total) if stack.total else None,
        "data": None if stack.observed is None else float(stack.observed[0]),
    }
