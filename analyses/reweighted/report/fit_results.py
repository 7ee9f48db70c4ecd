"""Plots, tables and checks of a background-only fit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ....core.arrays import Array
from ....core.histograms import Counts
from ....jobs.report.comparison import Curve, draw_comparison
from ....jobs.report.content import Check, Table
from ....jobs.report.style import COLOURS, GREY, SKY, YELLOW, panels, ratio_panels
from ....jobs.report.text import literal
from .limits import name_rows

if TYPE_CHECKING:
    from ....fits.inference import BackgroundFit

_LEAST_P = 0.01
_LARGEST_PULL = 3.0
_PULLS_A_PANEL = 18


def draw_fit(fit: "BackgroundFit", *, xlabel: str, signals: Mapping[str, Mapping[str, Array]] | None = None) -> Figure:
    """Each channel before and after the fit; while blind, before it only. `signals` is yields by label and channel."""
    blind = fit.channels[0].observed is None
    figure, pairs = ratio_panels(len(fit.channels) * (1 if blind else 2), columns=3 if blind else 2)
    free = iter(pairs)
    for channel in fit.channels:
        stages = [("blind" if blind else "before the fit", channel.prefit, channel.prefit_error)]
        stages += [] if blind else [("after the fit", channel.postfit, channel.postfit_error)]
        for stage, yields, error in stages:
            curves = [
                Curve(literal(label), by_channel[channel.name], colour=COLOURS[1 + k % 4], dashed=True)
                for k, (label, by_channel) in enumerate((signals or {}).items())
                if channel.name in by_channel
            ]
            draw_comparison(
                next(free),
                channel.edges,
                Curve("Background", yields, error),
                None if channel.observed is None else Counts.of_events(channel.observed),
                curves,
                xlabel=xlabel,
                title=literal(f"{channel.name}, {stage}"),
                ratio_label="Data / bkg.",
                log=True,
            )
    return figure


def draw_pulls(fit: "BackgroundFit") -> Figure:
    names = list(fit.pulls)
    figure, all_axes = panels(max(1, -(-len(names) // _PULLS_A_PANEL)))
    reach = max([2.5, *(abs(pull.value) + pull.error + 0.2 for pull in fit.pulls.values())])
    for axes, rows in zip(all_axes, np.array_split(np.arange(len(names)), len(all_axes)), strict=True):
        pulls = [fit.pulls[names[row]] for row in rows]
        axes.axvspan(-2, 2, color=YELLOW, linewidth=0)
        axes.axvspan(-1, 1, color=SKY, linewidth=0)
        axes.axvline(0, color=GREY, linewidth=0.8)
        values, errors = [pull.value for pull in pulls], [pull.error for pull in pulls]
        axes.errorbar(values, range(len(rows)), xerr=errors, fmt="o", color="black", markersize=4)
        name_rows(axes, [names[row] for row in rows])
        axes.set_xlim(-reach, reach)
        axes.set_xlabel(r"Pull [$\sigma$ before the fit]", loc="center")
    return figure


def fit_table(fit: "BackgroundFit") -> Table:
    rows = [[name, f"{norm.value:.3f} ± {norm.error:.3f}", "free"] for name, norm in fit.normalisations.items()]
    rows += [[name, f"{pull.value:+.2f} ± {pull.error:.2f}", "0 ± 1"] for name, pull in fit.pulls.items()]
    data = "Asimov data" if fit.channels[0].observed is None else "the data"
    return Table(f"The background-only fit to {data}.", ["Parameter", "After the fit", "Before"], rows)


def fit_check(fit: "BackgroundFit") -> Check:
    if fit.goodness_of_fit is None:
        why = "the job is blind" if fit.channels[0].observed is None else "the fit has as many free factors as bins"
        return Check("Goodness of fit", None, f"Not tested: {why}.")
    pull = max((abs(pull.value) for pull in fit.pulls.values()), default=0.0)
    return Check(
        "Goodness of fit",
        fit.goodness_of_fit >= _LEAST_P and pull <= _LARGEST_PULL,
        f"The background-only fit has p = {fit.goodness_of_fit:.2g} (at least {_LEAST_P} passes), and its largest "
        f"pull is {pull:.1f} sigma (at most {_LARGEST_PULL:g} passes).",
    )
