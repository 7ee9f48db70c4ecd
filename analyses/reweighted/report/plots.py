"""The plots of a reweighted search's background estimate."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....core.arrays import Array
from ....fits.closure import Comparison
from ....fits.prediction import Retrained
from ....fits.templates import Template, shape_only
from ....jobs.report.style import BLUE, COLOURS, GREEN, GREY, SKY, VERMILION, colour_bar_axes, panels, ratio_panels
from ....jobs.report.text import literal
from ..fit.validation import ClosureTest
from ..settings import of_year
from .fit_results import poisson_errors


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
    for test, (main, ratio) in zip(tests, pairs, strict=True):
        found, after = test.result, test.result.after
        edges, widths = found.edges, np.diff(found.edges)
        centres, bars = edges[:-1] + widths / 2, poisson_errors(found.observed)
        # Bins are merged to hold enough events, so only a density keeps the distribution's shape.
        for axes, unit in ((main, widths), (ratio, after.expected)):
            before, low, high = found.before.expected, after.expected - after.error, after.expected + after.error
            axes.stairs(_over(high, unit), edges, baseline=_over(low, unit), fill=True, color=SKY, alpha=0.5, lw=0)
            flat = axes.stairs(_over(before, unit), edges, baseline=None, color=VERMILION, linestyle="--", lw=1.4)
            line = axes.stairs(_over(after.expected, unit), edges, baseline=None, color=BLUE, lw=1.4)
            dots = axes.errorbar(
                centres, _over(found.observed, unit), _over(bars, unit), fmt="o", color="black", markersize=3.5, lw=1
            )
        labels = [literal(f"{target} data"), _chi2("Before", found.before), _chi2("After", after)]
        main.legend([dots, flat, line], labels, loc="upper right", fontsize=8.5, handlelength=1.3, labelspacing=0.25)
        top = np.max(np.array([found.observed + bars[1], found.before.expected, after.expected + after.error]) / widths)
        main.set(ylim=(0, 1.5 * top), ylabel=f"Events / {test.variable.unit or 'unit'}")
        title = f"{source} to {target}, {of_year(test.region, test.year).replace('_', ' ')}" + (
            f", {test.category}" if several else ""
        )
        main.set_title(literal(title), loc="left", fontsize=10)
        furthest = np.abs(_over(np.array([found.observed, found.before.expected]), after.expected) - 1)
        reach = float(np.clip(1.25 * np.nanmax(np.append(furthest, 0)), 0.2, 1.5))
        ratio.set(xlim=edges[[0, -1]], ylim=(max(1 - reach, 0), 1 + reach), xlabel=test.variable.title)
        ratio.set_ylabel("Ratio to after", fontsize=10, loc="center")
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
