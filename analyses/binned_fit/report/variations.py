"""What each nuisance parameter does to the fitted templates, and how much of each signal is selected."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ....fits.model import BinnedModel, Channel
from ....jobs.report.content import Plot, Section, Table
from ....jobs.report.style import BLUE, COLOURS, GREY, panels
from ....jobs.report.text import literal
from ..samples import BIN_STATISTICS

_PANELS = 12
_MINOR_MODE = re.compile(r"bootstrap_([3-9]|\d\d+)(_|$)")
"""The bootstrap's eigenvectors after the two largest. The plot of the background's uncertainties has their sum."""


def variation_section(model: BinnedModel, filled: Collection[str], xlabels: Mapping[str, str]) -> Section:
    """`filled` are the nuisance parameters that have varied histograms, and `xlabels` are by channel."""
    plots = []
    for channel in model.channels:
        names = list(dict.fromkeys(name for sample in channel.samples for name in sample.shapes))
        names = [name for name in names if not name.startswith(BIN_STATISTICS) and not _MINOR_MODE.match(name)]
        for page, start in enumerate(range(0, len(names), _PANELS), 1):
            draw = partial(draw_variations, channel, names[start : start + _PANELS], xlabels[channel.name])
            caption = f"{channel.name}: each template under each nuisance parameter. Up is solid, and down is dashed."
            plots.append(Plot(f"variations_{channel.name}_{page}", caption, draw))
    samples = [sample for channel in model.channels for sample in channel.samples]
    rates = dict.fromkeys(
        (name, sample.name, f"{factor:.4g}") for sample in samples for name, factor in sample.norms.items()
    )
    tables = [Table("Factors on whole templates, at +1 sigma.", ["Parameter", "Sample", "Factor"], list(rates))]
    idle = [name for name in filled if not any(name in sample.shapes for sample in samples)]
    text = [f"These change no template, and are left out of the fit and its inputs: {', '.join(idle)}."] if idle else []
    return Section("Systematic uncertainties", text, tables if rates else [], plots, order=37)


def draw_variations(channel: Channel, names: Sequence[str], xlabel: str) -> Figure:
    figure, all_axes = panels(len(names), columns=4 if len(names) > 6 else 3)
    for axes, name in zip(all_axes, names, strict=True):
        reach = 0.5
        for number, sample in enumerate(channel.samples):
            if name not in sample.shapes:
                continue
            nominal, colour = np.where(sample.yields > 0, sample.yields, np.nan), COLOURS[number % len(COLOURS)]
            for varied, style, label in zip(
                sample.shapes[name], ("-", "--"), (literal(sample.name), None), strict=True
            ):
                change = 100 * (varied / nominal - 1)
                axes.stairs(change, channel.edges, baseline=None, color=colour, linestyle=style, label=label, lw=1.3)
                # A template's far tails have few events, and would set the scale for all of it.
                bulk = sample.yields > 0.01 * sample.yields.max()
                reach = max(reach, float(np.abs(change[bulk]).max(initial=0)))
        axes.axhline(0, color=GREY, lw=0.8)
        axes.set(xlim=channel.edges[[0, -1]], ylim=(-1.3 * reach, 1.8 * reach), xlabel=xlabel, ylabel="Change [%]")
        axes.set_title(literal(name), loc="left")
        axes.legend(loc="upper right", fontsize=8.5, ncols=2)
    return figure


def draw_efficiencies(
    masses: Sequence[float], efficiencies: Sequence[float], errors: Sequence[float], xlabel: str
) -> Figure:
    figure, (axes,) = panels()
    percent = 100 * np.array([efficiencies, errors])
    axes.errorbar(masses, percent[0], percent[1], fmt="o", color=BLUE, markersize=4)
    axes.set(xlabel=xlabel, ylabel=r"Acceptance $\times$ efficiency [%]", ylim=(0, None))
    return figure
