"""The sections that compare the prediction with data: the closure tests, and the control plots."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ....core.arrays import Array
from ....core.names import safe_name
from ....fits.closure import Comparison
from ....jobs.report.content import Plot, Section, Table
from ....processors.reweighting.layout import EVERYTHING
from ...binned_fit.report.fit_results import draw_fit
from ...binned_fit.settings import Year, of_year
from ..fit.declared import DeclaredClosure
from ..fit.results import SearchResult
from ..fit.validation import ClosureTest
from .labels import looks_of, titles_of, xlabels_of
from .plots import draw_closure, draw_declared, draw_planes

PickClosures = Callable[[Sequence[ClosureTest]], Sequence[ClosureTest]]


def closure_section(result: SearchResult, drawn: PickClosures) -> Section:
    (source, target), settings = result.background.layout.regions.samples, result.background.job.background
    groups: dict[str, list[ClosureTest]] = {}
    for test in result.closures:
        groups.setdefault(of_year(test.region, test.year), []).append(test)
    plots = [
        Plot(
            f"closure_{safe_name(name)}",
            f"{name.replace('_', ' ')}: {target} data against {source} data with one weight for all "
            "(before) and with the ensemble's weights (after).",
            partial(draw_closure, drawn(tests), source=source, target=target),
            [_closure_panel(name, test, source, target) for test in drawn(tests)],
        )
        for name, tests in groups.items()
        if drawn(tests)
    ]
    for fit in result.fit_closures[:1]:
        caption = (
            "The validation region in the bins of the signal region, with the bootstrap and the source statistics."
        )
        plots.append(
            Plot(
                "closure_fitted_bins",
                caption,
                partial(draw_fit, fit, xlabel=xlabels_of(result), looks=looks_of(result), titles=titles_of(result)),
            )
        )
    text = (
        "The ensemble that makes these predictions was trained on none of these events. "
        "Each chi-square uses the statistics of both samples and the bootstrap covariance, and no systematic "
        "uncertainty. The slope of data / prediction, in standard deviations, is one part of it. p is that of the "
        "slope or of the rest, whichever is worse, allowing for the choice."
    )
    if settings.floating:
        text += " As the normalisation floats, only shapes are tested."
    rows = [
        [name, _distribution(test), _figures(test.result.before), _figures(test.result.after)]
        for name, tests in groups.items()
        for test in tests
    ]
    table = Table(
        "Chi-square / degrees of freedom, slope in sigma, and p.",
        ["Region", "Variable", "Constant weight", "Ensemble"],
        rows,
    )
    return Section("Closure", [text], [table], plots, order=40)


def _closure_panel(place: str, test: ClosureTest, source: str, target: str) -> Plot:
    name = "_".join(
        ("closure", place, *([] if test.category == EVERYTHING.name else [test.category]), test.variable.column)
    )
    return Plot(name, "", partial(draw_closure, [test], source=source, target=target))


def control_plot_sections(result: SearchResult) -> list[Section]:
    groups: dict[tuple[str, Year], list[DeclaredClosure]] = {}
    for closure in result.declared:
        groups.setdefault((closure.histogram.name, closure.year), []).append(closure)
    regions, plots = result.background.layout.regions, []
    alone = {closure.histogram.axes[0].column for closure in result.declared if len(closure.histogram.axes) == 1}
    for (name, year), closures in groups.items():
        axes, stem = closures[0].histogram.axes, f"closure_{of_year(name, year)}"
        if len(axes) == 1 or not alone.issuperset(axis.column for axis in axes):
            draw = partial(draw_declared, closures, target=regions.samples[1])
            plots.append(Plot(stem, f"{of_year(name, year)} in each region.", draw))
        if len(axes) == 2:
            caption = f"{of_year(name, year)} in all regions together. Hidden data are left out."
            plots.append(
                Plot(f"map_{of_year(name, year)}", caption, partial(draw_planes, _planes(result, closures), *axes))
            )
    text = (
        f"The {regions.samples[1]} data beside the prediction. The band is the bootstrap and the statistics of the "
        f"source sample. Each chi-square is taken in bins that hold enough events. There is none in "
        f"{regions.training}, whose events trained the ensemble."
    )
    return [Section("Control plots", [text], plots=plots, order=45)] if plots else []


def _planes(result: SearchResult, closures: Sequence[DeclaredClosure]) -> dict[str, Array]:
    data, target = result.background.by_year[closures[0].year], result.background.layout.regions.samples[1]
    predicted, observed = [], []
    for closure in closures:
        folder = f"{closure.histogram.name}/{safe_name(closure.region)}"
        predicted.append(data.net(f"{folder}/predicted").values * data.normalisation.factors.mean())
        predicted += [filled.histograms[f"{folder}/target"].values() for filled in data.simulated]
        if closure.predictions[0].observed is not None:
            observed.append(data.total(f"{folder}/target").values)
    return {"Predicted": np.sum(predicted, axis=0), f"{target} data": np.sum(observed, axis=0)}


def _distribution(test: ClosureTest) -> str:
    return test.variable.column + ("" if test.category == EVERYTHING.name else f" ({test.category})")


def _figures(comparison: Comparison) -> str:
    if comparison.p_value is None:
        return "not testable"
    return f"{comparison.chi2:.1f} / {comparison.ndof}, slope {comparison.slope:+.1f}, p = {comparison.p_value:.2g}"
