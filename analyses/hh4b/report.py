"""The learned pairing beside smallest Delta R: how often each is right, and how each sculpts the background."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...core.arrays import Array
from ...jobs.analysis import Context
from ...jobs.report.content import Check, Findings, Plot, Section, Table
from ...jobs.report.style import BLUE, VERMILION, colour_bar_axes, panels
from ...processors.hh4b.selection import regions_of
from ...processors.hh4b.settings import RegionSettings
from ..reweighted import SearchResult
from .events import PAIRING_SUFFIXES, sculpting_axes
from .fit import pairing_merit
from .settings import HH4bJob

_TITLES = {"learned": "Learned pairing", "delta_r": r"Smallest $\Delta R$"}


def findings(context: Context[HH4bJob], result: SearchResult) -> Findings:
    if context.job.pairing.method != "learned":
        return Findings([], [], [])
    job, figures, filled = context.job, pairing_merit(context), result.background.filled
    data = [filled[name].histograms for name, dataset in job.datasets.items() if dataset.is_data]
    planes = {name: np.sum([each[f"sculpting/{name}"].values() for each in data], axis=0) for name in PAIRING_SUFFIXES}
    caption = (
        f"The candidates' masses in {100 * job.pairing.unbiased_share:g} % of all {job.source_tags}b data, under each "
        f"pairing, with the outlines of the regions. A pairing that gathers background in the SR mimics a signal."
    )
    plot = Plot("pairing_sculpting", caption, partial(draw_sculpting, planes, job.regions))
    tables, checks = [], []
    if (overall := figures.get("accuracy")) and overall["events"]:
        rows = [_row("All", overall), _row("4b", figures["accuracy_4b"])]
        rows += [_row(_band(entry), entry) for entry in figures["accuracy_by_mass"]]
        caption = "Signal events that are paired rightly, by networks that were not trained on them."
        tables.append(Table(caption, ["Signal events", "Matched", "Learned", "Smallest Delta R"], rows))
        detail = (
            f"The learned pairing is right in {100 * overall['learned']:.1f} % of the matched signal of its training "
            f"job, and smallest Delta R in {100 * overall['delta_r']:.1f} %. It passes if it is ahead."
        )
        checks.append(Check("Learned pairing", overall["learned"] > overall["delta_r"], detail))
    return Findings([], checks, [Section("Pairing", tables=tables, plots=[plot])])


def _band(entry: Mapping[str, Any]) -> str:
    high = entry["high"]
    return f"Four-jet mass from {entry['low']:g}" + (f" to {high:g} GeV" if high and high < 1e5 else " GeV")


def _row(name: str, entry: Mapping[str, Any]) -> list[str]:
    shares = (f"{100 * entry[method]:.1f} %" if entry["events"] else "none" for method in PAIRING_SUFFIXES)
    return [name, str(entry["events"]), *shares]


def draw_sculpting(planes: Mapping[str, Array], regions: RegionSettings) -> Figure:
    figure, (*maps, spectrum) = panels(3)
    first, second = sculpting_axes()
    edges = np.asarray(first.edges)
    grid = np.array(np.meshgrid(*[np.linspace(50, 200, 151)] * 2))
    inside = regions_of(grid, regions)
    top = max(1, *(plane.max() for plane in planes.values()))
    for axes, (name, plane), colour in zip(maps, planes.items(), (BLUE, VERMILION), strict=True):
        mesh = axes.pcolormesh(edges, edges, plane.T, vmin=0, vmax=top, rasterized=True)
        axes.contour(*grid, inside["SR"] + 2 * inside["VR"] + 0.0, [0.5, 1.5], colors="white", linewidths=0.8)
        axes.contour(*grid, np.any([*inside.values()], axis=0) + 0.0, [0.5], colors="white", linewidths=0.8)
        axes.set(xlabel=first.title, ylabel=second.title)
        axes.set_title(_TITLES[name], loc="left")
        figure.colorbar(mesh, colour_bar_axes(axes))
        masses = plane.sum(axis=0) + plane.sum(axis=1)
        spectrum.stairs(masses + masses**0.5, edges, baseline=masses - masses**0.5, fill=True, color=colour, alpha=0.25)
        spectrum.stairs(masses, edges, color=colour, lw=1.4, label=_TITLES[name])
    spectrum.set(xlim=edges[[0, -1]], xlabel="Candidate mass [GeV]", ylabel="Candidates / 10 GeV")
    spectrum.set_ylim(0, 1.3 * spectrum.get_ylim()[1])
    spectrum.legend(loc="upper right")
    return figure
