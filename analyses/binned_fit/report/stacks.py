"""Stacked samples beside the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from ....core.arrays import Array
from ....core.histograms import Counts
from ....jobs.report.comparison import Curve, draw_comparison
from ....jobs.report.style import BLUE, FILLS, GREEN, ORANGE, PURPLE, VERMILION

_LINES = (VERMILION, GREEN, PURPLE, ORANGE)


@dataclass(frozen=True)
class Look:
    """How a sample is drawn. Samples that look alike are added."""

    label: str
    colour: str | None = None


def draw_stack(
    pair: tuple[Axes, Axes],
    edges: Array,
    layers: Sequence[tuple[Look, Array]],
    error: Array,
    observed: Array | None,
    overlaid: Mapping[str, Array],
    *,
    xlabel: str,
    title: str,
) -> None:
    """Draw `layers` on top of each other, the largest uppermost, with `error` as a band around their sum.

    `overlaid` are yields by label, which are drawn as lines. A spectrum that spans decades gets a logarithmic axis.
    """
    yields: dict[Look, Array] = {}
    for look, values in layers:
        yields[look] = yields.get(look, 0) + values
    colours = {look: look.colour or FILLS[number % len(FILLS)] for number, look in enumerate(yields)}
    shown = sorted((look for look in yields if yields[look].any()), key=lambda look: -yields[look].sum())
    total = sum(yields.values(), np.zeros(len(edges) - 1))
    curves, top = [], total
    for look in shown:
        curves.append(Curve(look.label, top, colour=colours[look], filled=True))
        top = top - yields[look]
    reference = Curve("Uncertainty", total, error, colour="black", band_only=True)
    if len(shown) == 1 and not shown[0].colour:
        curves, reference = [], Curve(shown[0].label, total, error, colour=BLUE)
    for number, (label, values) in enumerate(overlaid.items()):
        curves.append(Curve(label, values, colour=_LINES[number % len(_LINES)], dashed=True))
    heights = total / np.diff(edges)
    draw_comparison(
        pair,
        edges,
        reference,
        None if observed is None else Counts.of_events(observed),
        curves,
        xlabel=xlabel,
        title=title,
        log=bool(total.max() > 0 and heights.max() > 30 * np.quantile(heights[heights > 0], 0.15)),
    )
