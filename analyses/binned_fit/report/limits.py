"""Plots, tables and checks of upper limits and nuisance impacts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ....jobs.report.content import Check, Table
from ....jobs.report.style import BLUE, GREY, SKY, VERMILION, YELLOW, colour_bar_axes, panels
from ....jobs.report.text import literal

if TYPE_CHECKING:
    from ....fits.inference import Inference, Limit

_MOST_IMPACTS = 15
_MOST_HEADLINES = 12
_MOST_BIAS = 0.2
_MOST_LABELLED_POINTS = 40


@dataclass(frozen=True)
class LimitPoint:
    name: str
    masses: tuple[float, ...]
    """One mass, or the two of a plane as (horizontal, vertical)."""
    inference: "Inference"
    scale: float = 1.0
    """What a signal strength of 1 stands for, in the unit that is plotted."""

    @property
    def limit(self) -> "Limit | None":
        return self.inference.limit and self.inference.limit.scaled(self.scale)

    @property
    def statistical_limit(self) -> float:
        """The expected limit without systematics; NaN if its fit failed."""
        limit = self.inference.limit_without_systematics
        return limit.median * self.scale if limit else np.nan

    @property
    def flagged(self) -> bool:
        """Whether the limit is asymptotic where there are too few events for that."""
        return self.inference.few_events and self.limit is not None and self.limit.method == "asymptotic"


def _with_limits(points: Sequence[LimitPoint]) -> list[tuple[LimitPoint, "Limit"]]:
    return [(point, limit) for point in sorted(points, key=lambda point: point.masses) if (limit := point.limit)]


def _no_result() -> Figure:
    """The report leaves an empty figure out."""
    return panels()[0]


def _log_ticks(low: float, high: float) -> LogLocator:
    """A range of less than two decades would have one labelled tick, or none."""
    return LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else (1, 1.5, 2, 3, 4, 6, 8))


def draw_limits(points: Sequence[LimitPoint], *, xlabel: str, ylabel: str) -> Figure:
    """Limits against mass, with bands. A point whose fit failed is left out."""
    if not (shown := _with_limits(points)):
        return _no_result()
    figure, (axes,) = panels()
    masses = np.array([point.masses[0] for point, _ in shown])
    bands = np.array([limit.expected for _, limit in shown]).T
    statistical = np.array([point.statistical_limit for point, _ in shown])
    observed = np.array([limit.observed for _, limit in shown], dtype=float)
    values = np.vstack([bands, statistical, observed])
    low, high = np.nanmin(values) / 1.3, values[np.isfinite(values)].max()
    high *= max(high / low, 3) ** 0.45
    bands = np.minimum(bands, 10 * high)  # A band without an upper end leaves the plot.
    # A single mass is drawn as a short stretch, since a band needs a width.
    x = masses if len(shown) > 1 else masses + max(0.02 * abs(masses[0]), 0.01) * np.array([-1, 1])
    wide = np.broadcast_to(np.vstack([bands, statistical]), (6, len(x)))
    axes.fill_between(x, wide[0], wide[4], color=YELLOW, linewidth=0, label=r"Expected $\pm2\sigma$")
    axes.fill_between(x, wide[1], wide[3], color=SKY, linewidth=0, label=r"Expected $\pm1\sigma$")
    axes.plot(x, wide[2], "--", color="black", linewidth=1.3, label="Expected")
    axes.plot(x, wide[5], ":", color=VERMILION, linewidth=1.6, label="No systematics")
    if np.isfinite(observed).any():
        axes.plot(masses, observed, "o-", color="black", markersize=4, linewidth=1.3, label="Observed")
    if (flagged := np.array([point.flagged for point, _ in shown])).any():
        axes.plot(masses[flagged], bands[2, flagged], "x", color=VERMILION, label="Under 5 events")

    axes.set(yscale="log", ylim=(low, high), xlabel=xlabel, ylabel=ylabel)
    axes.set_title(f"{100 * shown[0][1].confidence_level:g} % CL upper limits", loc="left")
    axes.margins(x=0.03 if len(shown) > 1 else 1.0)
    axes.yaxis.set(major_locator=_log_ticks(low, high), minor_formatter=NullFormatter())
    if low > 1e-3 and high < 1e4:
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.legend(ncols=2, loc="upper right", columnspacing=1.0, handlelength=1.6, frameon=True, edgecolor="none")
    return figure


def draw_limit_plane(points: Sequence[LimitPoint], *, xlabel: str, ylabel: str, zlabel: str) -> Figure:
    """Each point's limit as a colour. Nothing is interpolated: neighbours may come from different signal regions."""
    if not (shown := _with_limits(points)):
        return _no_result()
    layers = {"Expected": [limit.median for _, limit in shown]}
    if observed := [limit.observed for _, limit in shown if limit.observed is not None]:
        layers["Observed"] = observed
    figure, all_axes = panels(len(layers))
    everything = np.ma.masked_invalid(list(layers.values()))
    low, high = everything.min() / 1.3, everything.max() * 1.3
    x, y = np.array([point.masses for point, _ in shown]).T
    rims = [VERMILION if point.flagged else "black" for point, _ in shown]
    failed = np.array([point.masses for point in points if point.limit is None]).reshape(-1, 2)
    few = len(shown) <= _MOST_LABELLED_POINTS
    for axes, (title, values) in zip(all_axes, layers.items(), strict=True):
        squares = axes.scatter(x, y, 130 if few else 40, values, marker="s", norm=LogNorm(low, high), edgecolors=rims)
        if len(failed):
            axes.plot(*failed.T, "x", color=GREY, label="Fit failed")
        if VERMILION in rims:
            axes.plot([], [], "s", color=VERMILION, fillstyle="none", label="Under 5 events")
        if axes.lines:
            axes.legend(ncols=2, loc="upper left", fontsize=8, borderaxespad=0.2, handletextpad=0.2)
        for at_x, at_y, value in zip(x, y, values, strict=True) if few else ():
            axes.annotate(_rounded(value), (at_x, at_y), (0, 8), textcoords="offset points", ha="center", fontsize=8)
        axes.set(xlabel=xlabel, ylabel=ylabel, yscale="log" if 0 < 8 * y.min() < y.max() else "linear")
        axes.margins(0.15, 0.25)
        axes.set_title(f"{title} {100 * shown[0][1].confidence_level:g} % CL limit", loc="left")
        bar = colour_bar_axes(axes, share=0.8)
        figure.colorbar(squares, bar, ticks=_log_ticks(low, high), format="{x:g}").set_label(zlabel, fontsize=11)
        bar.minorticks_off()
        bar.tick_params(labelsize=9)
    return figure


def _rounded(value: float | None) -> str:
    if value == np.inf:
        return "unbounded"
    return "none" if value is None or np.isnan(value) else f"{float(f'{value:.3g}'):g}"


def limit_table(points: Sequence[LimitPoint], *, mass_labels: Sequence[str], unit: str) -> Table:
    unblinded = any(point.limit and point.limit.observed is not None for point in points)
    header = ["Signal", *mass_labels, "-2 sigma", "-1 sigma", "Expected", "+1 sigma", "+2 sigma", "No systematics"]
    header += ["Observed", "Local significance"] if unblinded else []
    rows = []
    for point in sorted(points, key=lambda point: point.masses):
        limit, significance = point.limit, point.inference.significance
        row = [point.name, *(f"{mass:g}" for mass in point.masses)]
        row += ["none"] * (len(mass_labels) - len(point.masses))
        row += map(_rounded, [*(limit.expected if limit else [None] * 5), point.statistical_limit])
        if unblinded:
            row += [
                _rounded(limit.observed if limit else None),
                "none" if significance is None else f"{significance:.1f}",
            ]
        method = "fit failed" if limit is None else limit.method + (", too few events" if point.flagged else "")
        rows.append([*row, _rounded(point.inference.background_events), method])
    return Table(f"CLs upper limits, in {unit}.", [*header, "Background events", "Method"], rows)


def headline_table(points: Sequence[LimitPoint], quantity: str) -> Table | None:
    """The limits in short, in order of mass, to open the report with."""
    if not (shown := _with_limits(points)):
        return None
    unblinded = any(limit.observed is not None for _, limit in shown)
    rows = []
    for point, limit in shown[:_MOST_HEADLINES]:
        row = [point.name, _rounded(limit.median), f"{_rounded(limit.expected[1])} to {_rounded(limit.expected[3])}"]
        if unblinded:
            significance = point.inference.significance
            row += [_rounded(limit.observed), "" if significance is None else f"{significance:.1f}"]
        rows.append([*row, "too few events" if point.flagged else limit.method])
    header = ["Signal", "Expected", "68 % band", *(["Observed", "Local sigma"] if unblinded else []), "Method"]
    more = f" (the first {len(rows)} of {len(shown)} signals)" if len(rows) < len(shown) else ""
    return Table(f"{100 * shown[0][1].confidence_level:g} % CL upper limits on {quantity}{more}:", header, rows)


def limit_checks(points: Sequence[LimitPoint]) -> list[Check]:
    failures = [f"{point.name}: {point.inference.failures[0]}" for point in points if point.inference.failures]
    converged = " ".join(failures) or f"Every fit converged, for {len(points)} of {len(points)} signal points."
    flagged = [f"{point.name} ({point.inference.background_events:.2g})" for point in points if point.flagged]
    valid = (
        f"Fewer than five background events lie under {', '.join(flagged)}, so the asymptotic limits there may be "
        "too strong. With `limits: {method: auto}`, the default, they come from toys."
        if flagged
        else "Every asymptotic limit rests on at least five background events."
    )
    return [
        Check("Fit convergence", not failures if points else None, converged if points else "The job has no signal."),
        Check("Enough events for the limits", not flagged if _with_limits(points) else None, valid),
        _injection_check(points),
    ]


def _injection_check(points: Sequence[LimitPoint]) -> Check:
    name = "Signal injection"
    found = [(point.name, point.inference.recovered) for point in points if point.inference.recovered]
    if not found:
        return Check(name, None, "No signal has a limit.")
    signal, worst = max(found, key=lambda pair: abs(pair[1].value - 1) - 3 * pair[1].error)
    return Check(
        name,
        abs(worst.value - 1) <= _MOST_BIAS + 3 * worst.error,
        f"In toys with a signal at its expected limit, the fit finds on average {worst.value:.2f} ± {worst.error:.2f} "
        f"of it for {signal}, the worst of {len(found)}. Within {_MOST_BIAS:g} of 1, and three errors, passes.",
    )


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label one row per name, from the top, and narrow the axes to make room."""
    short = [literal(name if len(name) <= 30 else f"{name[:14]}...{name[-13:]}") for name in names]
    axes.set_yticks(range(len(names)), short, fontsize=8)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    box = axes.get_position()
    room = max(0.017 * max(map(len, short), default=0) - 0.2, 0) * box.width
    axes.set_position((box.x0 + room, box.y0, box.width - room, box.height))


def draw_impacts(inference: "Inference", *, scale: float = 1.0, unit: str = "") -> Figure:
    """The largest impacts on the fitted signal. `scale` turns a signal strength into `unit`."""
    if not (impacts := inference.impacts[:_MOST_IMPACTS]):
        return _no_result()
    figure, (axes,) = panels()
    rows = np.arange(len(impacts))
    axes.barh(rows - 0.18, [scale * impact.up for impact in impacts], 0.36, color=BLUE, label=r"$+1\sigma$")
    axes.barh(rows + 0.18, [scale * impact.down for impact in impacts], 0.36, color=VERMILION, label=r"$-1\sigma$")
    axes.axvline(0, color="black", linewidth=0.8)
    name_rows(axes, [impact.name for impact in impacts])
    reach = 1.15 * scale * impacts[0].size or 1.0
    axes.set_xlim(-reach, reach)
    axes.set_xlabel(f"Shift of the signal [{unit}]" if unit else "Shift of the signal strength", loc="left")
    axes.ticklabel_format(axis="x", scilimits=(-2, 3), useMathText=True)
    axes.locator_params(axis="x", nbins=5)
    axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1.0), borderaxespad=0)
    return figure


def impact_table(inference: "Inference", *, scale: float = 1.0, unit: str = "") -> Table:
    rows = [
        [
            impact.name,
            f"{scale * impact.up:+.2g}",
            f"{scale * impact.down:+.2g}",
            f"{impact.pull.value:+.2f} ± {impact.pull.error:.2f}" if impact.pull else "",
        ]
        for impact in inference.impacts
    ]
    what = f"signal, in {unit}," if unit else "signal strength"
    caption = f"Shift of the fitted {what} when a parameter is held at plus or minus its error after the fit."
    return Table(caption, ["Parameter", "+1 sigma", "-1 sigma", "Pull"], rows)
