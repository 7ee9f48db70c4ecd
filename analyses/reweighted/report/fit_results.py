"""Plots, tables and checks of a background-only fit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import gammaincinv

from ....core.arrays import Array
from ....jobs.report.content import Check, Table
from ....jobs.report.style import BLUE, COLOURS, GREY, SKY, YELLOW, panels, ratio_panels
from ....jobs.report.text import literal
from .limits import name_rows

if TYPE_CHECKING:
    from ....fits.inference import BackgroundFit

_LEAST_P = 0.01
_LARGEST_PULL = 3.0
_PULLS_A_PANEL = 18


def poisson_errors(counts: Array) -> Array:
    """The distances to the ends of Garwood's 68 % interval, (2, bins)."""
    low = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-9), 0.158655), 0.0)
    return np.array([counts - low, gammaincinv(counts + 1, 0.841345) - counts])


def draw_spectrum(
    pair: tuple[Axes, Axes],
    edges: Array,
    background: Array,
    error: Array,
    observed: Array | None,
    *,
    xlabel: str,
    title: str,
) -> None:
    """A background with its band, and any data, on a (main, ratio) pair of axes. The caller adds the legend."""
    main, ratio = pair
    divisor = np.where(background > 0, background, np.nan)
    band: dict[str, Any] = {"fill": True, "color": SKY, "alpha": 0.5, "linewidth": 0}
    main.stairs(background, edges, baseline=None, color=BLUE, linewidth=1.4, label="Background")
    main.stairs(background + error, edges, baseline=np.maximum(background - error, 0), label="Uncertainty", **band)
    ratio.stairs(1 + error / divisor, edges, baseline=1 - error / divisor, **band)
    ratio.axhline(1, color=BLUE, linewidth=1)
    largest, deviations = background.max(), error / divisor
    if observed is not None:
        centres, bars = (edges[1:] + edges[:-1]) / 2, poisson_errors(observed)
        dots: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3.5, "linewidth": 1}
        main.errorbar(centres, observed, bars, label="Data", **dots)
        ratio.errorbar(centres, observed / divisor, bars / divisor, **dots)
        largest, deviations = max(largest, observed.max()), np.append(deviations, np.abs(observed / divisor - 1))
    reach = float(np.clip(1.3 * np.nanmax(np.append(deviations, 0.0)), 0.05, 2.4))
    # Points beyond the ratio panel would otherwise vanish, and they are the ones that matter.
    if observed is not None and (above := observed / divisor > 1 + reach).any():
        ratio.plot(centres[above], np.full(above.sum(), 1 + 0.88 * reach), "^", color="black", markersize=4)
    shown = background if observed is None else np.append(background, observed)
    low = np.min(shown[shown > 0], initial=largest or 1.0) / 3
    high = max(largest, 2 * low)
    main.set(yscale="log", ylim=(low, high * max(high / low, 30) ** 0.45), ylabel="Events / bin")
    main.set_title(literal(title), loc="left")
    ratio.set(xlim=edges[[0, -1]], ylim=(max(1 - reach, 0), 1 + reach), xlabel=xlabel)
    ratio.set_ylabel("Rel. error" if observed is None else "Data / bkg.", fontsize=11, loc="center")


def draw_fit(fit: "BackgroundFit", *, xlabel: str, signals: Mapping[str, Mapping[str, Array]] | None = None) -> Figure:
    """Each channel before and after the fit; while blind, before it only. `signals` is yields by label and channel."""
    blind = fit.channels[0].observed is None
    figure, pairs = ratio_panels(len(fit.channels) * (1 if blind else 2), columns=3 if blind else 2)
    free = iter(pairs)
    for channel in fit.channels:
        stages = [("blind" if blind else "before the fit", channel.prefit, channel.prefit_error)]
        stages += [] if blind else [("after the fit", channel.postfit, channel.postfit_error)]
        for stage, yields, error in stages:
            main, _ = pair = next(free)
            title = f"{channel.name}, {stage}"
            draw_spectrum(pair, channel.edges, yields, error, channel.observed, xlabel=xlabel, title=title)
            handles, labels = main.get_legend_handles_labels()
            for k, (label, by_channel) in enumerate((signals or {}).items()):
                if channel.name in by_channel:
                    colour = COLOURS[1 + k % 4]
                    handles.append(main.stairs(by_channel[channel.name], channel.edges, color=colour, linestyle="--"))
                    labels.append(literal(label))
            main.legend(handles, labels, ncols=2, loc="upper right", columnspacing=1.0, handlelength=1.4, fontsize=9)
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
