"""The look of every plot. Figures are made without pyplot, so that a notebook's own state is left alone."""

import math
from typing import Any

import mplhep
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which survives the common forms of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, YELLOW = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
FILLS = ("#3F90DA", "#FFA90E", "#BD1F01", "#94A4A2", "#832DB6", "#A96B59", "#E76300", "#B9AC70", "#717581", "#92DADD")
"""For stacks: the ten colours of Petroff that CMS recommends."""
GREY = "#777777"
COLOUR_MAP = "cividis"

STYLE: dict[Any, Any] = {
    **mplhep.style.CMS,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.linewidth": 1.0,
    "axes.labelsize": 13,
    "axes.titlesize": 12,
    "font.size": 12,
    "legend.fontsize": 10,
    "legend.title_fontsize": 10,
    "image.cmap": COLOUR_MAP,
    "pdf.fonttype": 3,
    "savefig.bbox": None,
    # Minor ticks double the time that a figure takes to draw.
    **{f"{axis}tick.minor.visible": False for axis in "xy"},
    **{f"{axis}tick.major.size": 6 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3 for axis in "xy"},
    **{f"{axis}tick.labelsize": 11 for axis in "xy"},
}

_WIDTH, _HEIGHT = 4.6, 3.7
_HEADING = 0.3
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.85, 0.3, 0.62, 0.33


def _cells(count: int, columns: int, height: float) -> tuple[Figure, list[tuple[float, float, float, float]]]:
    """Fixed margins, because a layout engine draws every figure twice."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width_all, height_all = columns * _WIDTH, rows * height + _HEADING
    boxes = [
        (
            (k % columns * _WIDTH + _LEFT) / width_all,
            ((rows - 1 - k // columns) * height + _BOTTOM) / height_all,
            (_WIDTH - _LEFT - _RIGHT) / width_all,
            (height - _BOTTOM - _TOP) / height_all,
        )
        for k in range(count)
    ]
    return Figure(figsize=(width_all, height_all)), boxes


def panels(count: int = 1, *, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, row by row."""
    figure, boxes = _cells(count, columns, _HEIGHT)
    return figure, [figure.add_axes(box) for box in boxes]


def heading_axes(figure: Figure) -> Axes:
    """Invisible axes across the top of a figure, for the experiment's label to stand on."""
    width, height = figure.get_size_inches()
    axes = figure.add_axes((_LEFT / width, 1 - _HEADING / height, 1 - (_LEFT + _RIGHT) / width, 0.01 / height))
    axes.set_axis_off()
    return axes


def colour_bar_axes(axes: Axes, *, share: float = 0.85) -> Axes:
    """Narrows a panel to that share of its width, and puts axes for a colour bar beside it."""
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom, share * width, height))
    return axes.figure.add_axes((left + (share + 0.03) * width, bottom, 0.04 * width, height))


def ratio_panels(count: int = 1, *, columns: int = 3) -> tuple[Figure, list[tuple[Axes, Axes]]]:
    """A figure with `count` (main, ratio) pairs that share their x axis."""
    figure, boxes = _cells(count, columns, 1.2 * _HEIGHT)
    pairs = []
    for left, bottom, width, height in boxes:
        ratio = figure.add_axes((left, bottom, width, 0.26 * height))
        main = figure.add_axes((left, bottom + 0.29 * height, width, 0.71 * height), sharex=ratio)
        main.tick_params(labelbottom=False)
        pairs.append((main, ratio))
    return figure, pairs
