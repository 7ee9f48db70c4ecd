"""What a reweighted search leaves in the output folder."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import hist

from ....core.names import safe_name
from ....fits.closure import Comparison
from ....jobs.analysis import Outputs
from ...binned_fit.outputs import histogram_of, model_histograms
from ...binned_fit.settings import of_year
from .results import PointResult, SearchResult
from .validation import ClosureTest
from .year import YearOfData


def search_outputs(result: SearchResult, further: Mapping[str, Any]) -> Outputs:
    from ....fits.export import fit_inputs

    files = fit_inputs(result.model) if result.model else {}
    for point in result.points:
        if point.model:
            files |= fit_inputs(point.model, folder=f"fit_inputs/{safe_name(point.name)}")
    return Outputs(_summary(result) | dict(further), files, dict(_histograms(result)))


def _summary(result: SearchResult) -> dict[str, Any]:
    background, leading = result.background, result.leading
    return {
        "blind": not background.job.unblind,
        "limit_unit": result.unit,
        "limits": {point.name: _point(point) for point in result.points},
        "global_significance": result.global_significance,
        "closure_in_fitted_bins": {fit.channels[0].name: fit.goodness_of_fit for fit in result.fit_closures},
        "workspace_signal": leading.name if leading else None,
        "yields": {year or "all": region_yields(data) for year, data in background.by_year.items()},
        "templates": {
            name: {"edges": t.edges.tolist(), "background": t.nominal.tolist(), "error": t.error.tolist()}
            for name, t in result.templates.items()
        },
        "background_fit": result.fit.summary() if result.fit else None,
        "closure": [_closure(test) for test in result.closures],
        "declared_closure": [
            {"histogram": each.histogram.name, "year": each.year, "region": each.region, "variable": axis.column}
            | _figures(test)
            for each in result.declared
            for axis, test in zip(each.histogram.axes, each.tests, strict=True)
            if test
        ],
        "weights": {
            health.year or "all": asdict(health)
            | {
                "normalised_anew": background.by_year[health.year].normalisation.anew,
                "training": background.by_year[health.year].ensemble.model.card.merit,
            }
            for health in result.health
        },
    }


def region_yields(data: YearOfData) -> dict[str, dict[str, float | None]]:
    """For each region: the source and target data, the latter None where hidden, and what is predicted of it."""
    regions = data.layout.regions
    source, target = (data.total(f"yields/{name}").values[0] for name in ("source", "target"))
    reweighted = data.net("yields/predicted").values[0] * data.normalisation.factors.mean()
    predicted = reweighted + target - data.net("yields/target").values[0]
    return {
        region: {
            "source": float(source[k]),
            "target": None if region == regions.signal and data.blind else float(target[k]),
            "predicted": float(predicted[k]),
        }
        for k, region in enumerate(regions.places)
    }


def _point(point: PointResult) -> dict[str, Any]:
    return {
        **point.parameters,
        **point.inference.summary(point.scale),
        "strength_of_one": point.scale,
        "efficiency": point.efficiency and point.efficiency[0],
        "channels": [*point.templates],
        "expected_by_bootstrap_scheme": dict(point.limits_by_scheme),
        "contamination": {c.region: {"signal": c.signal, "data": c.data} for c in point.contamination},
        "spurious_signal": {"events": point.spurious.value, "error": point.spurious.error} if point.spurious else None,
        "notes": [*point.model.notes] if point.model else [],
    }


def _figures(comparison: Comparison) -> dict[str, Any]:
    return {"chi2": comparison.chi2, "ndof": comparison.ndof, "slope": comparison.slope, "p_value": comparison.p_value}


def _closure(test: ClosureTest) -> dict[str, Any]:
    return {
        "year": test.year,
        "region": test.region,
        "category": test.category,
        "variable": test.variable.column,
        "constant_weight": _figures(test.result.before),
        "ensemble": _figures(test.result.after),
    }


def _histograms(result: SearchResult) -> Iterator[tuple[str, hist.Hist]]:
    if result.model:
        yield from model_histograms(result.model).items()
    for test in result.closures:
        found, title = test.result, test.variable.title
        names = (of_year(test.region, test.year), test.category, test.variable.column)
        folder = "/".join(["closure", *map(safe_name, names)])
        yield f"{folder}/data", histogram_of(found.edges, found.observed, found.observed, title)
        for name, comparison in (("constant_weight", found.before), ("ensemble", found.after)):
            yield f"{folder}/{name}", histogram_of(found.edges, comparison.expected, comparison.error**2, title)
