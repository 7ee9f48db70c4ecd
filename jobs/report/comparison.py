"""The plot of data against a prediction, with their ratio below."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hist.intervals import poisson_interval
from matplotlib.axes import Axes

from ...core.arrays import Array
from ...core.histograms import Counts
from .style import BLUE

_LEGEND_ROW = 0.07
"""Of the main panel's height."""
_IN_THE_MARGIN: dict[str, Any] = {"xycoords": "axes fraction", "rotation": 90, "ha": "left", "va": "bottom", "size": 7}
_POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3.2, "linewidth": 1}


@dataclass(frozen=True)
class Curve:
    """A prediction, as yields in the plot's bins."""

    label: str
    values: Array
    error: Array | None = None
    """Drawn as a band."""
    colour: str = BLUE
    dashed: bool = False
    smooth: bool = False
    """A line through the bins' centres, as suits a fitted function."""
    filled: bool = False
    """An area down to zero. A stack is its running sums, the largest first."""
    band_only: bool = False
    """Only its error is drawn, hatched, as suits the sum of a stack."""
    in_ratio: bool = False
    """Whether it is also drawn in the ratio panel, as the reference always is."""


def draw_comparison(
    pair: tuple[Axes, Axes],
    edges: Array,
    reference: Curve,
    data: Counts | None,
    others: Sequence[Curve] = (),
    *,
    xlabel: str,
    ylabel: str | None = None,
    title: str = "",
    data_label: str = "Data",
    ratio_label: str = "Data / pred.",
    density: bool | None = None,
    log: bool = False,
) -> None:
    """Draw on a (main, ratio) pair of axes. The ratio is to `reference`. `data` is None while it is blind.

    With `density`, which unequal bins get unless it is false, the main panel has yields per unit of x. Labels and the
    title may hold mathtext.
    """
    main, ratio = pair
    if density is None:
        density = not np.allclose(np.diff(edges), edges[1] - edges[0])
    if ylabel is None:
        unit = re.search(r"\[(.+)\]$", xlabel)
        ylabel = f"Events / {unit[1] if unit else 'unit'}" if density else "Events / bin"
    widths = np.diff(edges) if density else np.ones(len(edges) - 1)
    divisor = np.where(reference.values > 1e-9 * reference.values.max(), reference.values, np.nan)
    for curve in (*(each for each in others if each.filled), reference, *(each for each in others if not each.filled)):
        _draw_curve(main, edges, curve, widths)
        if curve is reference or curve.in_ratio:
            _draw_curve(ratio, edges, curve, divisor)
    heights = [(curve.values + (0 if curve.error is None else curve.error)) / widths for curve in (reference, *others)]
    deviations = [np.zeros(1) if reference.error is None else reference.error / divisor]
    deviations += [curve.values / divisor - 1 for curve in others if curve.in_ratio]
    end = _end_of_axis(edges)
    centres = (np.minimum(edges[1:], end) + edges[:-1]) / 2
    if end < edges[-1]:
        main.annotate(f"last bin to {edges[-1]:g}", (1.01, 0.02), **_IN_THE_MARGIN)
    if data is not None:
        bars = error_bars(data)
        main.errorbar(centres, data.values / widths, bars / widths, label=data_label, **_POINTS)
        ratio.errorbar(centres, data.values / divisor, bars / divisor, **_POINTS)
        heights.append((data.values + bars[1]) / widths)
        deviations.append(data.values / divisor - 1)

    if reference.band_only:
        ratio.axhline(1, color="black", linewidth=0.6)
    reach = float(np.clip(1.3 * np.nanmax(np.abs(np.concatenate([[0], *deviations]))), 0.05, 2.4))
    # Points beyond the ratio panel would otherwise vanish, and they are the ones that matter.
    if data is not None and (above := data.values / divisor > 1 + reach).any():
        ratio.plot(centres[above], np.full(above.sum(), 1 + 0.88 * reach), "^", color="black", markersize=4)
    ratio.set(xlim=(edges[0], end), ylim=(max(1 - reach, 0), 1 + reach), xlabel=xlabel)
    ratio.set_ylabel("Rel. error" if data is None else ratio_label, fontsize=10, loc="center")

    top = max(float(np.max(heights)), 1e-9)
    if log:
        shown = np.append(reference.values / widths, [] if data is None else data.values / widths)
        main.set(yscale="log", ylim=(np.min(shown[shown > 0], initial=top) / 3, None))
    main.set_ylabel(ylabel)
    main.set_title(title, loc="left", fontsize=10)
    labels = main.get_legend_handles_labels()[1]
    columns = 2 if len(labels) > 3 and max(map(len, labels)) < 22 else 1
    _make_room(main, top, rows=math.ceil(len(labels) / columns))
    main.legend(loc="upper right", ncols=columns, fontsize=8.5, handlelength=1.3, labelspacing=0.25, columnspacing=1.0)


def _make_room(main: Axes, top: float, rows: int) -> None:
    """Set the upper end of the axis so that a legend of so many rows covers nothing."""
    filled = max(0.92 - _LEGEND_ROW * rows, 0.4)
    if main.get_yscale() == "log":
        low = main.get_ylim()[0]
        main.set_ylim(low, low * max(top / low, 10) ** (1 / filled))
    else:
        main.set_ylim(0, top / filled)


def _end_of_axis(edges: Array) -> float:
    """A last bin that takes the whole tail is cut short, or it would squeeze all the others."""
    others = edges[-2] - edges[0]
    if len(edges) < 5 or edges[-1] - edges[-2] < 0.4 * others:
        return float(edges[-1])
    return float(edges[-2] + 0.2 * others)


def _draw_curve(axes: Axes, edges: Array, curve: Curve, unit: Array) -> None:
    values = curve.values / unit
    # matplotlib leaves a label that starts with an underscore out of the legend.
    label = f" {curve.label}" if curve.label.startswith("_") else curve.label
    line: dict[str, Any] = {"color": curve.colour, "linestyle": "--" if curve.dashed else "-", "label": label}
    if curve.error is not None:
        low, high = np.maximum(values - curve.error / unit, 0), values + curve.error / unit
        if curve.band_only:
            axes.stairs(
                high,
                edges,
                baseline=low,
                fill=True,
                facecolor="none",
                edgecolor="#444444",
                hatch="//////",
                linewidth=0,
                label=label,
            )
            return
        axes.stairs(high, edges, baseline=low, fill=True, color=curve.colour, alpha=0.25, linewidth=0)
    if curve.filled:
        axes.stairs(values, edges, fill=True, linewidth=0, **line)
    elif curve.smooth:
        axes.plot((edges[1:] + edges[:-1]) / 2, values, linewidth=1.4, **line)
    else:
        axes.stairs(values, edges, baseline=None, linewidth=1.4, **line)


def error_bars(data: Counts) -> Array:
    """(2, bins): Garwood's 68 % interval for counts, and the root of the variance for sums of weights."""
    if not np.array_equal(data.values, data.variances):
        return np.array([data.errors, data.errors])
    return np.asarray(np.abs(poisson_interval(data.values) - data.values))
