"""The fit stage: limits from the two-prong regions, and the bump hunt in the anomaly region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from ...core.histograms import Counts
from ...fits import inference
from ...fits.model import Sample
from ..reweighted import Background, SearchResult, Slice
from ..reweighted.fit.channels import build_model
from ..reweighted.fit.validation import ClosureTest
from .events import ANOMALY, FEATURES, inputs, m_h
from .events.inputs import YXHContext
from .settings import YXHJob, cell_edges

if TYPE_CHECKING:
    from ...fits.inference import BumpHunt

_KEY_INPUTS = ("pt_h", "n_tracks", "pt_subjet2", "energy_h", "pt_subjet1", "mass_subjet1")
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
    """At most one window of each two-prong region, by its expected limit. The tagged data play no part."""
    signals = [name for name, dataset in job.datasets.items() if dataset.point == point]

    def information(part: Slice) -> float:
        try:
            model = build_model(background, [part], signals)[0]
            return float(inference.upper_limit(model.blinded()).median ** -2)
        except FitError:
            return 0.0

    best: dict[Slice, float] = {}
    for region, windows in job.windows.holding(point["m_x"]).items():
        options = {Slice(region, window): information(Slice(region, window)) for window in windows}
        best |= dict(sorted(options.items(), key=lambda option: -option[1])[:1])
    ranked = sorted(best, key=lambda part: -best[part])
    return [part for part in ranked if best[part] >= LEAST_SHARE * best[ranked[0]]]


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
    years = [background.cells(year, ANOMALY, y_edges) for year in background.years]
    simulated = reduce(add, (year.prediction.simulated for year in years))
    total = simulated.values + sum(year.nominal for year in years)
    sample = Sample(
        "background",
        total,
        simulated.variances + sum(year.variance for year in years),
        {
            name: (total + up - year.nominal, total + down - year.nominal)
            for year in years
            for name, (up, down) in year.shapes.items()
        },
    )
    return inference.hunt_bumps(
        sample.summed(lambda cells: cells.reshape(shape)),
        np.array([year.observed for year in years]).sum(axis=0).reshape(shape),
        x_edges=x_edges,
        y_edges=y_edges,
        windows=job.windows.large_jet,
        settings=job.bump_hunt,
        seed=job.seed,
        fit=fit,
    )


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
