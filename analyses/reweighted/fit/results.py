"""The fit stage of a reweighted search."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import starmap
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from ....core.errors import FitError, JobError
from ....core.names import safe_name
from ....fits import inference
from ....fits.model import BinnedModel
from ....fits.templates import Scheme, Template
from ..settings import SearchJob
from .background import Background, Slice
from .channels import build_model
from .contamination import Contamination
from .declared import DeclaredClosure
from .sideband_fits import closure_in_fitted_bins, spurious_signal
from .validation import ClosureTest, WeightHealth, closure_tests, weight_health
from .year import counts

if TYPE_CHECKING:
    from ....fits.inference import Estimate, Inference, ModelFit

SlicesOf = Callable[[Mapping[str, float] | None], Sequence[Slice]]
"""Takes a signal point's masses, or None for the background alone."""


@dataclass(frozen=True)
class PointResult:
    """One signal hypothesis."""

    name: str
    parameters: Mapping[str, float]
    datasets: Sequence[str]
    slices: Sequence[Slice]
    inference: "Inference"
    model: BinnedModel | None = None
    """None where it could not be built; `inference.failures` then says why."""
    templates: Mapping[str, Template] = field(default_factory=dict)
    """By channel."""
    scale: float = 1.0
    """What a signal strength of 1 stands for in `model`, in the search's `unit`."""
    limits_by_scheme: Mapping[Scheme, float] = field(default_factory=dict)
    """The median asymptotic limit under each bootstrap scheme, in the search's `unit`."""
    contamination: Sequence[Contamination] = ()
    efficiency: tuple[float, float] | None = None
    """The share of the signal in the signal region's target sample, and its error. None without a sum of weights."""
    spurious: "Estimate | None" = None
    """The events of the signal's shape that a fit finds in the validation region."""


@dataclass(frozen=True)
class SearchResult:
    background: Background
    closures: Sequence[ClosureTest]
    health: Sequence[WeightHealth]
    points: Sequence[PointResult]
    """In the order of the job file."""
    in_pb: bool
    """Whether limits are cross sections. If a signal has none, they are multiples of the samples as they are."""
    model: BinnedModel | None = None
    """That of the leading point, or the background alone."""
    templates: Mapping[str, Template] = field(default_factory=dict)
    slices: Sequence[Slice] = ()
    fit: "ModelFit | None" = None
    """Of the background alone, in `slices` and in every year."""
    failure: str | None = None
    """Why there is a `model` but no `fit`."""
    declared: Sequence[DeclaredClosure] = ()
    fit_closures: Sequence["ModelFit"] = ()
    """Of the validation region, in the bins of each slice that is fitted."""
    global_significance: float | None = None
    """Of the most significant point, allowing for all points. None while blind."""
    further: Any = None
    """What the search's `further_fit` gave."""

    @property
    def unit(self) -> str:
        return "pb" if self.in_pb else "times the sample"

    @property
    def most_significant(self) -> PointResult | None:
        tested = [point for point in self.points if point.inference.significance is not None]
        return max(tested, key=lambda point: point.inference.significance or 0.0, default=None)

    @property
    def leading(self) -> PointResult | None:
        """The first point that has a limit, or else the first that has a model."""
        built = [point for point in self.points if point.model]
        return min(built, key=lambda point: point.inference.limit is None, default=None)


def fit_search(
    background: Background, slices_of: SlicesOf, spread: Callable[..., Iterable[Any]] = starmap
) -> SearchResult:
    """Fit each signal point, and the background alone. `spread` is `Context.map`."""
    job = background.job
    signals = _signal_points(job)
    in_pb = all(job.datasets[name].cross_section_pb for names in signals.values() for name in names)
    job.require_plotted_among(signals)
    points = [_modelled(background, name, names, slices_of, in_pb) for name, names in signals.items()]
    unit = _common_unit(points)
    rescaled = [_rescaled(point, unit, in_pb) for point in points]
    infer = partial(inference.infer, settings=job.limits, seed=job.seed)
    found = iter(spread(infer, [(point.model,) for point, _ in rescaled if point.model]))
    points = [_fitted(background, point, factor, next(found)) if point.model else point for point, factor in rescaled]
    health = [weight_health(background, year) for year in background.years]
    result = SearchResult(background, closure_tests(background), health, points, in_pb)
    result = replace(
        result, global_significance=_global_significance(result), fit_closures=_fit_closures(result, slices_of)
    )
    leading = result.leading
    if points and not leading:
        raise FitError(f"No signal point can be fitted. {points[0].name}: {' '.join(points[0].inference.failures)}")
    if not (slices := leading.slices if leading else slices_of(None)):
        return result
    alone, templates = build_model(background, slices)
    result = replace(result, model=leading.model if leading else alone, templates=templates, slices=slices)
    try:
        return replace(result, fit=inference.fit_background(alone, seed=job.seed))
    except FitError as error:
        return replace(result, failure=str(error))


def _global_significance(result: SearchResult) -> float | None:
    best = result.most_significant
    if best is None:
        return None
    tried = [point.model for point in result.points if point.model and point.inference.significance is not None]
    return inference.global_significance(tried, best.inference.significance or 0.0, seed=result.background.job.seed)


def _fit_closures(result: SearchResult, slices_of: SlicesOf) -> list["ModelFit"]:
    fitted = dict.fromkeys(part for point in result.points for part in point.slices) or slices_of(None)
    return [fit for part in fitted if (fit := closure_in_fitted_bins(result.background, part))]


def _signal_points(job: SearchJob) -> dict[str, list[str]]:
    """The datasets of each point. One with a single dataset has its name, and others are named by their masses."""
    groups: dict[object, list[str]] = {}
    for name, dataset in job.datasets.items():
        if dataset.kind == "signal":
            groups.setdefault(tuple(dataset.point.items()) or job.process_of(name), []).append(name)

    for names in groups.values():
        if len(names) > 1 and (unscaled := [name for name in names if job.datasets[name].cross_section_pb is None]):
            raise JobError(
                f"datasets.{unscaled[0]}.cross_section_pb: {', '.join(names)} are one signal point, and only cross "
                "sections can weigh them against each other. Give each one, or stop with `--until fill`."
            )

    def title(names: list[str]) -> str:
        masses = "_".join(f"{key}_{value:g}" for key, value in job.datasets[names[0]].point.items())
        return masses or job.process_of(names[0])

    return {names[0] if len(names) == 1 else safe_name(title(names)): names for names in groups.values()}


def _modelled(background: Background, name: str, datasets: list[str], slices_of: SlicesOf, in_pb: bool) -> PointResult:
    """A point with its model, in which a strength of 1 is the sample as the job scales it."""
    job = background.job
    parameters = job.datasets[datasets[0]].point
    point = PointResult(name, parameters, datasets, slices_of(parameters), inference.Inference())
    try:
        model, templates = build_model(background, point.slices, datasets)
        if max(channel.signal.max() for channel in model.channels) <= 0:
            raise FitError("The signal has no events in the fitted bins, beyond what it adds to the source sample.")
    except FitError as error:
        return replace(point, inference=inference.Inference(failures=(f"No limit. {error}",)))
    return replace(point, model=model, templates=templates, scale=_cross_section(job, datasets) if in_pb else 1.0)


def _common_unit(points: Sequence[PointResult]) -> float:
    """The power of ten that puts the strongest limit near 1. cabinetry looks for a limit from 0.1 upwards."""
    errors = [point.scale * point.model.sensitivity for point in points if point.model]
    return 10.0 ** math.floor(math.log10(min(errors) / 0.5)) if errors else 1.0


def _rescaled(point: PointResult, unit: float, in_pb: bool) -> tuple[PointResult, float]:
    """The point with a model in which a strength of 1 is `unit`, and the factor that its signal got."""
    if point.model is None:
        return point, 1.0
    factor = unit / point.scale
    meaning = f"a cross section x branching fraction of {unit:g} pb" if in_pb else f"{unit:g} times the sample"
    notes = (f"Signal {point.name}: a signal strength of 1 is {meaning}.", *point.model.notes)
    return replace(point, model=replace(point.model.with_signal_scaled(factor), notes=notes), scale=unit), factor


def _fitted(background: Background, point: PointResult, factor: float, found: "Inference") -> PointResult:
    assert point.model
    model = replace(point.model, largest_strength=found.largest_strength)
    point = replace(point, inference=found, model=model, efficiency=_efficiency(background, point.datasets))
    if found.limit is None:
        return point
    return replace(
        point,
        limits_by_scheme=_limits_by_scheme(background, point, factor),
        contamination=_contamination(background, point.datasets, factor * found.limit.median),
        spurious=spurious_signal(background, point.slices, point.datasets),
    )


def _efficiency(background: Background, datasets: Sequence[str]) -> tuple[float, float] | None:
    filled = [background.filled[name] for name in datasets]
    if not all(each.sum_of_weights for each in filled):
        return None
    generated = sum(each.scale * (each.sum_of_weights or 0) for each in filled)
    selected = reduce(add, (counts(each, "yields/target")[0, 0] for each in filled))
    return float(selected.values / generated), float(selected.errors / generated)


def _cross_section(job: SearchJob, datasets: Sequence[str]) -> float:
    """Processes of one year add up. Where years differ, limits are quoted for the year that is listed first."""
    entries = [job.datasets[name] for name in datasets]
    return sum(entry.cross_section_pb or 0 for entry in entries if entry.year == entries[0].year)


def _limits_by_scheme(background: Background, point: PointResult, factor: float) -> dict[Scheme, float]:
    job, limits = background.job, {}
    schemes: tuple[Scheme, ...] = ("covariance", "envelope")
    for scheme in schemes:
        limit = point.inference.asymptotic_limit
        if limit is None or scheme != job.background.bootstrap:
            try:
                model = build_model(background, point.slices, point.datasets, scheme=scheme)[0]
                level = job.limits.confidence_level
                limit = inference.upper_limit(model.with_signal_scaled(factor), confidence_level=level)
            except FitError:
                continue  # The comparison shows a gap; the job's own scheme has its limit.
        limits[scheme] = point.scale * limit.median
    return limits


def _contamination(background: Background, datasets: Sequence[str], strength: float) -> list[Contamination]:
    job, regions = background.job, background.layout.regions
    signal = sum(counts(background.filled[name], "yields/target").values[0] for name in datasets)
    years = {job.year_of(name) for name in datasets}
    data = sum(background.by_year[year].total("yields/target").values[0] for year in years)
    trained = [regions.training, *([regions.second_training] if job.background.shape == "alternative" else [])]
    return [
        Contamination(region, strength * float(own), float(total))
        for region, own, total in zip(regions.places, np.asarray(signal), np.asarray(data), strict=True)
        if region in trained
    ]
