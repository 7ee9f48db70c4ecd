"""The fit stage: limits from the most sensitive regions, and the bump hunt in the anomaly region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from ...core.histograms import Counts
from ...fits import inference
from ...fits.binning import add_bins, positions
from ...fits.model import Sample, added
from ...fits.templates import Template
from ..binned_fit.settings import Year, of_year
from ..reweighted import Background, SearchResult, Slice
from ..reweighted.fit.channels import background_samples, build_model
from ..reweighted.fit.validation import ClosureTest
from ..reweighted.fit.year import counts
from .events import ANOMALY, FEATURES, inputs, m_h
from .events.inputs import YXHContext
from .settings import YXHJob, cell_edges

if TYPE_CHECKING:
    from ...fits.inference import BumpHunt

_KEY_INPUTS = ("pt_h", "n_tracks", "pt_subjet2", "energy_h", "pt_subjet1", "mass_subjet1")
_M_X_DRIFT = 0.1
LEAST_SHARE = 0.1
"""A two-prong region enters a point's likelihood if it has this share of the other one's 1 / limit squared."""


@dataclass(frozen=True)
class TagRate:
    """The data, less simulated backgrounds, in bins of m_H."""

    edges: Array
    tagged: Counts
    untagged: Counts
    visible: Array
    """False in the signal band of a blind job."""


@dataclass(frozen=True)
class YXHResult:
    tag_rate: TagRate
    hunt: "BumpHunt | None"
    why_no_hunt: str | None


def channels(background: Background, point: Mapping[str, float] | None) -> Sequence[Slice]:
    job = cast(YXHJob, background.job)
    return [_fullest_window(job, background)] if point is None else _limit_slices(job, background, point)


def key_closures(tests: Sequence[ClosureTest]) -> list[ClosureTest]:
    """Of the forty distributions in the closure table, those in the LSB that the reweighting changes most."""
    tests = [test for test in tests if test.region == "LSB"]
    inputs_of_ensemble = {feature.column for feature in FEATURES}
    spectra = [test for test in tests if test.variable.column not in inputs_of_ensemble]
    inclusive = [test for test in tests if test.category == "all" and test.variable.column in _KEY_INPUTS]
    merged = [test for test in tests if test.category == "merged" and test.variable.column in _KEY_INPUTS[:3]]
    return [*merged, *spectra, *inclusive]


def fit(context: YXHContext, result: SearchResult) -> YXHResult:
    job, background = context.job, result.background
    hunt, reason = None, inputs.why_anomaly_is_off(context)
    if not (reason or job.unblind):
        reason = "The anomaly region is blind. The bump hunt runs with `unblind: true`, on these same models."
    if not reason:
        try:
            hunt = hunt_bumps(job, background)
        except FitError as error:
            reason = f"There is no bump hunt. {error}"
    return YXHResult(_tag_rate(job, background), hunt, reason)


def _limit_slices(job: YXHJob, background: Background, point: Mapping[str, float]) -> Sequence[Slice]:
    """A window of each two-prong region, or one of the anomaly region. The expected limit decides, not the data."""
    signals = [name for name, dataset in job.datasets.items() if dataset.point == point]

    def information(part: Slice) -> float:
        try:
            model = build_model(background, [part], signals)[0]
            return float(inference.upper_limit(model.blinded()).median ** -2)
        except FitError:
            return 0.0

    def best_window(region: str, windows: Sequence[tuple[float, float]]) -> dict[Slice, float]:
        options = {Slice(region, window): information(Slice(region, window)) for window in windows}
        return dict(sorted(options.items(), key=lambda option: -option[1])[:1])

    holding = job.windows.holding(point["m_x"])
    two_prong = best_window("merged", holding["merged"]) | best_window("resolved", holding["resolved"])
    if any(category.name == ANOMALY for category in background.layout.regions.categories):
        anomaly = best_window(ANOMALY, holding["merged"])
        if sum(anomaly.values()) > sum(two_prong.values()):
            return list(anomaly)
    ranked = sorted(two_prong, key=lambda part: -two_prong[part])
    return [part for part in ranked if two_prong[part] >= LEAST_SHARE * two_prong[ranked[0]]]


def _fullest_window(job: YXHJob, background: Background) -> Slice:
    """Where a job without signals shows its background."""
    category = background.layout.regions.categories[-1]
    category = category if category.name == ANOMALY else background.layout.category("merged")
    cells = np.sum([data.prediction(category).nominal.sum(axis=1) for data in background.by_year.values()], axis=0)
    edges = cell_edges(job.windows.large_jet)
    return Slice(category.name, max(job.windows.large_jet, key=lambda w: cells[slice(*map(edges.index, w))].sum()))


def hunt_bumps(job: YXHJob, background: Background, *, fit: bool = True) -> "BumpHunt":
    """The years are added up. Each keeps its own nuisance parameters."""
    x_edges, y_edges = cell_edges(job.windows.large_jet), job.binning.edges or tuple(background.layout.observable.edges)
    shape = (len(x_edges) - 1, len(y_edges) - 1)
    folder = background.layout.folder(background.layout.category(ANOMALY), background.layout.regions.signal)
    cuts = positions(np.asarray(background.layout.observable.edges, np.float64), y_edges, "binning.edges")

    def in_cells(fine: Array) -> Array:
        return add_bins(fine, cuts).ravel()

    samples, observed = [], np.zeros(shape)
    for year in background.years:
        template = _without_noise(background.cells(year, ANOMALY, y_edges), year)
        samples += background_samples(background, year, template, folder, in_cells)[0]
        observed += np.reshape(np.asarray(template.observed), shape)
    total = added("background", samples).summed(lambda cells: cells.reshape(shape))
    shapes = {name: total.varied(name) for name in (*total.shapes, *total.norms)} | _trends_in_m_x(
        total.yields, x_edges
    )
    hunt = inference.hunt_bumps(
        Sample("background", total.yields, total.variances, shapes),
        observed,
        x_edges=x_edges,
        y_edges=y_edges,
        windows=job.windows.large_jet,
        cut=_passed_and_failed(background, cuts),
        settings=job.bump_hunt,
        seed=job.seed,
        fit=fit,
    )
    return replace(hunt, leak=_leak(background, folder))


def _without_noise(template: Template, year: Year) -> Template:
    """Where the two ensembles differ by no more than their noise, the bootstrap has counted that already."""
    shifts = dict(template.shifts)
    for name, retrained in template.prediction.retrained.items():
        supported = np.sqrt(np.maximum(retrained.shift**2 - (2 * retrained.noise) ** 2, 0))
        shifts[of_year(name, year)] = np.sign(retrained.shift) * supported
    return replace(template, shifts=shifts)


def _passed_and_failed(background: Background, cuts: Array) -> tuple[Array, Array] | None:
    years = background.by_year.values()
    if any("anomaly_score/passed" not in filled.histograms for year in years for filled in year.data):
        return None
    passed, failed = (
        sum(year.total(f"anomaly_score/{name}").values for year in years) for name in ("passed", "failed")
    )
    return add_bins(np.round(passed), cuts), add_bins(np.round(failed), cuts)


def _trends_in_m_x(yields: Array, x_edges: Sequence[float]) -> dict[str, tuple[Array, Array]]:
    """The ensemble sees only the Higgs candidate, so the ratio may drift with the mass of the other jet."""
    log_centres = np.convolve(np.log(x_edges), [0.5, 0.5], "valid")
    across = np.interp(log_centres, np.log([x_edges[0], x_edges[-1]]), [-1, 1])[:, None]
    trends = {"m_x_slope": across, "m_x_curvature": 2 * across**2 - 1}
    return {
        name: (yields * (1 + _M_X_DRIFT * trend), yields * (1 - _M_X_DRIFT * trend)) for name, trend in trends.items()
    }


def _leak(background: Background, folder: str) -> float | None:
    signals = [background.filled[name] for name, each in background.job.datasets.items() if each.kind == "signal"]
    sums = [[counts(each, f"{folder}/{kind}").values.sum() for kind in ("predicted", "target")] for each in signals]
    shares = [leaked / tagged for leaked, tagged in sums if 0 <= leaked < tagged]
    return float(np.median(shares)) if shares else None


def net_counts(background: Background, name: str) -> Counts:
    """A one-dimensional histogram of the data less simulated backgrounds, over all years."""
    return reduce(add, (data.net(name) for data in background.by_year.values())).summed(np.ravel)


def _tag_rate(job: YXHJob, background: Background) -> TagRate:
    edges, (low, high) = np.asarray(m_h(job).edges), job.higgs_mass.signal
    visible = job.unblind | (edges[1:] <= low) | (edges[:-1] >= high)
    return TagRate(edges, net_counts(background, "m_h/tagged"), net_counts(background, "m_h/untagged"), visible)


def region_yields(job: YXHJob, rate: TagRate) -> dict[str, float | None]:
    """By the paper's names. The signal region's is None while blind."""
    bands = job.higgs_mass

    def inside(counts: Counts, band: tuple[float, float]) -> float:
        return float(counts.values[(rate.edges[:-1] >= band[0]) & (rate.edges[1:] <= band[1])].sum())

    return {
        "SR": inside(rate.tagged, bands.signal) if job.unblind else None,
        "CR0": inside(rate.untagged, bands.signal),
        "HSB0": inside(rate.untagged, bands.high_sideband),
        "HSB1": inside(rate.tagged, bands.high_sideband),
        "LSB0": inside(rate.untagged, bands.low_sideband),
        "LSB1": inside(rate.tagged, bands.low_sideband),
    }


def results(context: YXHContext, search: SearchResult) -> dict[str, Any]:
    own: YXHResult = search.further
    return {
        "d_xbb": inputs.discriminants(context),
        "regions": region_yields(context.job, own.tag_rate),
        "limit_windows": {
            point.name: {part.category: [*(part.window or ())] for part in point.slices} for point in search.points
        },
        "anomaly_region": inputs.why_anomaly_is_off(context) or "on",
        "bump_hunt": own.hunt.summary() if own.hunt else None,
    }
