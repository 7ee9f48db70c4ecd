"""The plots of a reweighted search's background estimate."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....core.arrays import Array
from ....core.histograms import Counts
from ....fits.closure import Comparison
from ....fits.prediction import Retrained
from ....fits.templates import Template, shape_only
from ....jobs.report.comparison import Curve, draw_comparison
from ....jobs.report.style import BLUE, COLOURS, GREEN, GREY, VERMILION, colour_bar_axes, panels, ratio_panels
from ....jobs.report.text import literal
from ....processors.binned import Variable
from ...binned_fit.settings import of_year
from ..fit.declared import DeclaredClosure
from ..fit.validation import ClosureTest


def _chi2(name: str, comparison: Comparison) -> str:
    if comparison.p_value is None:
        return f"{name}: not testable"
    p = "< 1e-6" if comparison.p_value < 1e-6 else f"= {comparison.p_value:.2g}"
    return f"{name}: χ² = {comparison.chi2:.1f} / {comparison.ndof}, slope {comparison.slope:+.1f}, p {p}"


def _over(values: Array, reference: Array) -> Array:
    ratio: Array = values / np.where(reference > 0, reference, np.nan)
    return ratio


def draw_closure(tests: Sequence[ClosureTest], *, source: str, target: str) -> Figure:
    figure, pairs = ratio_panels(len(tests))
    several = len({test.category for test in tests}) > 1
    for test, pair in zip(tests, pairs, strict=True):
        found, before, after = test.result, test.result.before, test.result.after
        place = of_year(test.region, test.year).replace("_", " ") + (f", {test.category}" if several else "")
        draw_comparison(
            pair,
            found.edges,
            Curve(_chi2("After", after), after.expected, after.error),
            Counts.of_events(found.observed),
            [Curve(_chi2("Before", before), before.expected, colour=VERMILION, dashed=True, in_ratio=True)],
            xlabel=test.variable.title,
            title=literal(f"{source} to {target}, {place}"),
            data_label=literal(f"{target} data"),
            ratio_label="Ratio to after",
            density=True,  # Bins are merged to hold enough events, so only a density keeps the distribution's shape.
        )
    return figure


def draw_declared(closures: Sequence[DeclaredClosure], *, target: str) -> Figure:
    """One histogram in its own bins, with a row for each axis and a column for each region."""
    axes = closures[0].histogram.axes
    figure, pairs = ratio_panels(len(axes) * len(closures), columns=len(closures))
    for pair, ((row, axis), closure) in zip(pairs, product(enumerate(axes), closures), strict=True):
        prediction, test = closure.predictions[row], closure.tests[row]
        edges, observed = np.asarray(axis.edges, np.float64), prediction.observed
        variance = prediction.stat_variance + prediction.simulated.variances + (prediction.deviations**2).sum(axis=0)
        draw_comparison(
            pair,
            edges,
            Curve(_chi2("Predicted", test) if test else "Predicted", prediction.expected, np.sqrt(variance)),
            None if observed is None else Counts.of_events(observed),
            xlabel=axis.title,
            title=literal(of_year(closure.region, closure.year).replace("_", " "))
            + (", blind" if observed is None else ""),
            data_label=literal(f"{target} data"),
        )
    return figure


def draw_planes(planes: Mapping[str, Array], first: Variable, second: Variable) -> Figure:
    """Yields over two axes, by title, on one scale."""
    figure, all_axes = panels(len(planes))
    top = max(1e-9, *(plane.max() for plane in planes.values()))
    for axes, (title, plane) in zip(all_axes, planes.items(), strict=True):
        shown = np.where(plane != 0, plane, np.nan).T
        mesh = axes.pcolormesh(first.edges, second.edges, shown, vmin=0, vmax=top, rasterized=True)
        axes.set(xlabel=first.title, ylabel=second.title)
        axes.set_title(literal(title), loc="left")
        figure.colorbar(mesh, colour_bar_axes(axes))
    return figure


def draw_uncertainties(
    covariance: Template, envelope: Template, *, xlabel: str, title: str, suffix: str, floating: bool
) -> Figure:
    """One channel under both bootstrap schemes: their sizes, the correlations, and the shape uncertainties."""
    prediction, edges = covariance.prediction, covariance.edges
    shapes = {name: covariance.shifts.get(name + suffix) for name in (*prediction.retrained, *prediction.residuals)}
    figure, (sizes, correlations, *others) = panels(2 + len(shapes), columns=2)

    def percent(values: Array) -> Array:
        return 100 * _over(values, prediction.nominal)

    def felt(shifts: Array) -> Array:
        return shape_only(shifts, prediction.nominal) if floating else shifts

    bootstrap = covariance.variance - prediction.stat_variance + _squares(covariance.shifts, "bootstrap")
    curves = {
        "Bootstrap, full covariance": (np.sqrt(np.maximum(bootstrap, 0)), BLUE, "-"),
        "Bootstrap, IQR envelope": (np.sqrt(_squares(envelope.shifts, "bootstrap") + 0 * bootstrap), VERMILION, "--"),
        "Source statistics": (np.sqrt(prediction.stat_variance), GREEN, ":"),
    }
    for label, (error, colour, style) in curves.items():
        sizes.stairs(percent(error), edges, baseline=None, color=colour, linestyle=style, lw=1.6, label=label)
    top = max(np.nanmax(percent(error)) for error, *_ in curves.values())
    sizes.set(xlim=edges[[0, -1]], ylim=(0, 1.5 * top), xlabel=xlabel, ylabel="Uncertainty [%]")
    sizes.set_title(literal(title), loc="left")
    sizes.legend(loc="upper left", fontsize=9)
    _draw_correlations(figure, correlations, felt(prediction.deviations), edges, xlabel)

    for axes, (name, shift), colour in zip(others, shapes.items(), (BLUE, *COLOURS[1:]), strict=False):
        reach = percent(np.zeros_like(prediction.nominal) if shift is None else shift)
        axes.axhline(0, color=GREY, lw=0.8)
        axes.stairs(reach, edges, baseline=None, color=colour, lw=1.6, label="Shift at +1σ")  # noqa: RUF001
        if name in prediction.retrained:
            both = (prediction.retrained[name].nominal, prediction.retrained[name].alternative)
            noise = percent(Retrained(*map(felt, both)).noise)
            axes.stairs(noise, edges, baseline=-noise, fill=True, color=GREY, alpha=0.3, lw=0, label="Noise alone")
            reach = np.append(reach, noise)
        top = 1.6 * max(np.nanmax(np.abs(reach)), 1)
        axes.set(xlim=edges[[0, -1]], ylim=(-top, top), xlabel=xlabel, ylabel="Change of the background [%]")
        axes.set_title(literal(name), loc="left")
        axes.legend(ncols=2, loc="upper left", fontsize=9)
    return figure


def _squares(shifts: Mapping[str, Array], prefix: str) -> Array:
    return np.asarray(sum(shift**2 for name, shift in shifts.items() if name.startswith(prefix)))


def _draw_correlations(figure: Figure, axes: Axes, deviations: Array, edges: Array, label: str) -> None:
    matrix = deviations.T @ deviations
    matrix = _over(matrix, np.sqrt(np.outer(np.diag(matrix), np.diag(matrix))))
    mesh = axes.pcolormesh(edges, edges, matrix, cmap="RdBu_r", vmin=-1, vmax=1, rasterized=True)
    axes.set(xlabel=label, ylabel=label)
    axes.set_title("Bootstrap correlation", loc="left")
    figure.colorbar(mesh, colour_bar_axes(axes))
