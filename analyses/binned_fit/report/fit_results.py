"""Plots, tables and checks of a fit's yields and pulls."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ....core.arrays import Array
from ....jobs.report.content import Check, Table
from ....jobs.report.style import GREY, SKY, YELLOW, panels, ratio_panels
from ....jobs.report.text import literal
from .limits import name_rows
from .stacks import Look, draw_stack

if TYPE_CHECKING:
    from ....fits.inference import ModelFit

_LEAST_P = 0.01
_LARGEST_PULL = 3.0
_PULLS_PER_PANEL = 18


def draw_fit(
    fit: "ModelFit",
    *,
    xlabel: str | Mapping[str, str],
    signals: Mapping[str, Mapping[str, Array]] | None = None,
    looks: Mapping[str, Look] | None = None,
    titles: Mapping[str, str] | None = None,
    after: bool | None = None,
) -> Figure:
    """Draw each channel before and after the fit.

    `titles` are by channel, and `xlabel` may be. `signals` are yields by mathtext label and channel, and `looks` are by
    sample.
    Left out, `after` is whether there are data.
    """
    blind = fit.channels[0].observed is None
    after = not blind if after is None else after
    figure, pairs = ratio_panels(len(fit.channels) * (2 if after else 1), columns=2 if after else 3)
    free = iter(pairs)
    for channel in fit.channels:
        stages = [("before the fit" if after else "blind", channel.prefit_samples, channel.prefit_error)]
        if after:
            stages.append(
                ("after the fit" + (" to Asimov data" if blind else ""), channel.postfit_samples, channel.postfit_error)
            )
        overlaid = {label: yields[channel.name] for label, yields in (signals or {}).items() if channel.name in yields}
        title = (titles or {}).get(channel.name, literal(channel.name))
        for stage, samples, error in stages:
            draw_stack(
                next(free),
                channel.edges,
                [((looks or {}).get(name) or Look(literal(name)), yields) for name, yields in samples.items()],
                error,
                channel.observed,
                overlaid,
                xlabel=xlabel if isinstance(xlabel, str) else xlabel[channel.name],
                title=f"{title}, {stage}",
            )
    return figure


def draw_pulls(fit: "ModelFit") -> Figure:
    names = list(fit.pulls)
    figure, all_axes = panels(max(1, math.ceil(len(names) / _PULLS_PER_PANEL)))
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


def _kind(fit: "ModelFit") -> str:
    return "fit of signal and background" if fit.has_signal else "background-only fit"


def fit_table(fit: "ModelFit") -> Table:
    rows = [[name, f"{norm.value:.3f} ± {norm.error:.3f}", "free"] for name, norm in fit.normalisations.items()]
    rows += [[name, f"{pull.value:+.2f} ± {pull.error:.2f}", "0 ± 1"] for name, pull in fit.pulls.items()]
    data = "Asimov data" if fit.channels[0].observed is None else "the data"
    return Table(f"The {_kind(fit)} to {data}.", ["Parameter", "After the fit", "Before"], rows)


def fit_check(fit: "ModelFit") -> Check:
    if fit.goodness_of_fit is None:
        why = (
            "the fit has no real data"
            if fit.channels[0].observed is None
            else "the fit has as many free factors as bins"
        )
        return Check("Goodness of fit", None, f"Not tested: {why}.")
    pull = max((abs(pull.value) for pull in fit.pulls.values()), default=0.0)
    return Check(
        "Goodness of fit",
        fit.goodness_of_fit >= _LEAST_P and pull <= _LARGEST_PULL,
        f"The {_kind(fit)} has p = {fit.goodness_of_fit:.2g} (at least {_LEAST_P} passes), and its largest "
        f"pull is {pull:.1f} sigma (at most {_LARGEST_PULL:g} passes).",
    )
