"""The report's section on the anomaly score."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ....core.arrays import Array
from ....core.histograms import Counts
from ....fits.binning import add_bins, merged
from ....jobs.report.content import Plot, Section, Table
from ....jobs.report.style import BLUE, GREY, panels
from ....jobs.report.text import literal
from ...reweighted import SearchResult, Variable
from ...reweighted.fit.year import counts
from ..events import RANK, m_x, m_y
from ..fit import net_counts
from ..settings import YXHJob
from .shares import draw_points, efficiency

_MOST_SIGNALS_DRAWN = 6
_RANKS = "anomaly_score/rank"


def score_section(job: YXHJob, result: SearchResult) -> Section:
    background, mass = result.background, m_x(job.windows.large_jet)
    centres = np.convolve(mass.edges, [0.5, 0.5], "valid")
    names = ("anomaly_score/m_x/scored", "anomaly_score/m_x/kept")
    multijet = [net_counts(background, name) for name in names]
    multijet_ranks = net_counts(background, _RANKS).summed(lambda cells: cells.reshape(len(centres), -1))
    rows, ranks = [["CR0 data", "all", _kept(*multijet), ""]], {}
    for name, dataset in job.datasets.items():
        if not (dataset.m_x and names[0] in (filled := background.filled[name]).histograms):
            continue
        near = np.abs(np.log(centres / dataset.m_x)) < 0.15
        scored, kept = (counts(filled, path)[0][near] for path in names)
        if scored.values.sum() > 0:
            rows.append([name, f"near {dataset.m_x:g}", _kept(scored, kept), _kept(*(each[near] for each in multijet))])
            of_multijet = multijet_ranks[near].summed(partial(np.sum, axis=0))
            label = f"$m_Y$ = {dataset.m_y:g}, $m_X$ = {dataset.m_x:g} GeV" if dataset.m_y else literal(name)
            ranks[label] = counts(filled, _RANKS).values[near].sum(axis=0), of_multijet

    curves = [
        (variable, net_counts(background, f"{folder}/scored"), net_counts(background, f"{folder}/kept"))
        for variable, folder in ((mass, "anomaly_score/m_x"), (m_y(job), "anomaly_score/m_y"))
    ]
    share = job.anomaly.share if job.anomaly.threshold is None else None
    plots = [Plot("anomaly_share", "The share of CR0 data that the cut keeps.", partial(_draw_shares, curves, share))]
    if ranks:
        drawn = dict(list(ranks.items())[:_MOST_SIGNALS_DRAWN])
        plots.append(
            Plot(
                "anomaly_score",
                "Each signal's X candidates beside CR0 data of the same mass.",
                partial(_draw_ranks, drawn),
            )
        )
    text = (
        "A jet's rank is the share of multijet jets of its mass and pT that score lower, as learned from untagged data "
        "without labels. Whatever the cut does to m_X and m_Y, the prediction takes from CR0."
    )
    header = ["Sample", "m_X [GeV]", "Kept", "Kept of CR0 data there"]
    return Section(
        "Anomaly score", [text], [Table("The share of X candidates that the cut keeps.", header, rows)], plots
    )


def _dropped(scored: Counts, kept: Counts) -> Counts:
    return Counts(scored.values - kept.values, np.maximum(scored.variances - kept.variances, 0))


def _kept(scored: Counts, kept: Counts) -> str:
    value, error = efficiency(kept.summed(np.sum), _dropped(scored, kept).summed(np.sum))
    return f"{value:.2f} ± {error:.2f}" if np.isfinite(value) else "no events"


def _draw_ranks(ranks: Mapping[str, tuple[Array, Counts]]) -> Figure:
    figure, all_axes = panels(len(ranks))
    edges = np.asarray(RANK.edges)
    for axes, (label, (signal, multijet)) in zip(all_axes, ranks.items(), strict=True):
        shares = multijet.scaled(1 / max(multijet.values.sum(), 1))
        axes.stairs(signal / signal.sum(), edges, color=BLUE, lw=1.4, label=label)
        draw_points(axes, edges, shares.values, shares.errors, "CR0 data of that mass")
        top = 1.3 * max(signal.max() / signal.sum(), shares.values.max())
        axes.set(xlim=(0, 1), ylim=(0, top), xlabel=RANK.title, ylabel="Share of jets")
        axes.legend(loc="upper left")
    return figure


def _draw_shares(curves: Sequence[tuple[Variable, Counts, Counts]], share: float | None) -> Figure:
    figure, all_axes = panels(len(curves))
    for axes, (variable, scored, kept) in zip(all_axes, curves, strict=True):
        edges = np.asarray(variable.edges, float)
        cuts = merged(np.arange(len(edges)), scored.values, scored.variances, min_effective=100)
        value, error = efficiency(
            *(part.summed(partial(add_bins, cuts=cuts)) for part in (kept, _dropped(scored, kept)))
        )
        draw_points(axes, edges[cuts], value, error, "CR0 data")
        if share:
            axes.axhline(share, color=GREY, linestyle="--", label="Chosen share")
        top = 1.6 * np.nanmax([*(value + error), share or 0.05])
        axes.set(xlim=edges[[0, -1]], ylim=(0, top), xlabel=variable.title, ylabel="Share kept")
        axes.legend(loc="upper right")
    return figure
