"""The report section of a bump hunt."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ....core.histograms import Counts
from ....jobs.report.comparison import Curve, draw_comparison
from ....jobs.report.content import Plot, Section, Table
from ....jobs.report.style import BLUE, GREY, ORANGE, VERMILION, panels, ratio_panels

if TYPE_CHECKING:
    from ....fits.inference import BumpHunt


def _span(bounds: tuple[float, float] | None) -> str:
    return "none" if bounds is None else f"{bounds[0]:g} to {bounds[1]:g}"


def draw_windows(hunt: "BumpHunt", *, ylabel: str, most: int = 3) -> Figure:
    """The spectra of the windows with the largest excesses. `ylabel` names the scanned variable."""
    scans = sorted(hunt.windows, key=lambda scan: -scan.local_significance)[:most]
    figure, pairs = ratio_panels(len(scans))
    for scan, pair in zip(scans, pairs, strict=True):
        title = f"Window {_span(scan.window)}"
        if scan.bump is not None:
            low, high = scan.bump
            if high > scan.edges[-2]:  # The last bin is drawn cut short, so all of it stands for its part.
                low, high = min(low, scan.edges[-2]), scan.edges[-1]
            title += rf": {scan.local_significance:.1f}$\sigma$ at {_span(scan.bump)}"
            for axes in pair:
                axes.axvspan(low, high, color=ORANGE, alpha=0.25, linewidth=0, zorder=0)
        background, data = Curve("Background", scan.expected, scan.expected_error), Counts.of_events(scan.observed)
        draw_comparison(
            pair, scan.edges, background, data, xlabel=ylabel, title=title, ratio_label="Data / bkg.", log=True
        )
    return figure


def draw_significances(hunt: "BumpHunt", *, xlabel: str) -> Figure:
    """Each window's largest excess, and the largest of all beside those of the toys."""
    figure, (by_window, toys) = panels(2)
    low, high = np.array([scan.window for scan in hunt.windows]).T
    local, largest = [scan.local_significance for scan in hunt.windows], hunt.best.local_significance
    drawn = np.maximum(hunt.toy_significances, 0.0)
    by_window.errorbar(
        (low + high) / 2, local, xerr=(high - low) / 2, fmt="o", color="black", markersize=4, label="Data"
    )
    by_window.axhline(np.median(drawn), color=GREY, linestyle="--", label="Median toy's largest")
    top = 1.35 * max(largest, np.median(drawn), 1.0)
    by_window.set(xlabel=xlabel, ylabel=r"Local significance [$\sigma$]", ylim=(0, top))
    by_window.legend(ncols=2, loc="upper right", columnspacing=1.0, handlelength=1.4)

    counts, edges = np.histogram(drawn, 40, (0, 1.1 * max(drawn.max(), largest, 1.0)))
    toys.stairs(counts, edges, color=BLUE, linewidth=1.4, label="Background-only toys")
    toys.axvline(largest, ymax=0.8, color=VERMILION, label="Data")
    toys.set(xlabel=r"Largest local significance [$\sigma$]", ylabel="Toys", yscale="log", xlim=edges[[0, -1]])
    toys.set_ylim(0.5, 20 * counts.max())
    toys.set_title(f"Global p = {hunt.global_p:.2g}", loc="left")
    toys.legend(ncols=2, loc="upper right", columnspacing=1.0, handlelength=1.4)
    return figure


def bump_table(hunt: "BumpHunt") -> Table:
    rows = [
        [
            _span(scan.window),
            f"{scan.observed.sum():.0f}",
            "none" if scan.fit is None or scan.fit.goodness_of_fit is None else f"{scan.fit.goodness_of_fit:.2g}",
            _span(scan.bump),
            f"{scan.bump_observed:.0f}",
            f"{scan.bump_expected:.1f}",
            f"{scan.local_significance:.1f}",
            f"{'at most ' if scan.window_p <= 1 / (hunt.toys + 1) else ''}{scan.window_p:.2g}",
        ]
        for scan in hunt.windows
    ]
    header = ["Window", "Events", "Fit's p", "Largest excess", "Observed", "Expected", "Local sigma", "Window's p"]
    caption = (
        "Each window's background-only fit and largest excess. A window's p allows for the scan within that window, "
        "and not for the other windows."
    )
    return Table(caption, header, rows)


def bump_hunt_section(
    hunt: "BumpHunt", *, xlabel: str, ylabel: str, title: str = "Bump hunt", prefix: str = "bump_hunt"
) -> Section:
    """`xlabel` names the variable of the windows and `ylabel` the scanned one. `prefix` starts the plots' names."""
    text = [hunt.sentence()]
    if hunt.best.bump:
        text.append(
            f"Over the prediction alone, the excess has {hunt.best.template_significance:.1f} sigma. The rest "
            "comes from "
            "the share of tagged and untagged events there that pass the anomaly cut."
        )
    if hunt.signal_events is not None and hunt.best.bump:
        text.append(
            f"The job's signals add {hunt.leak:.2f} events to the prediction for each tagged one, through CR0. With "
            f"that leak, the excess stands for {hunt.signal_events:.0f} signal events."
        )
    text += [f"No fit in the window {_span(scan.window)}. {scan.failure}" for scan in hunt.windows if scan.failure]
    plots = [
        Plot(
            f"{prefix}_windows",
            "The windows with the largest excesses. The background is normalised outside the largest one's range.",
            partial(draw_windows, hunt, ylabel=ylabel),
        ),
        Plot(
            f"{prefix}_significance",
            f"The largest excess in each window, and the largest of all beside {hunt.toys:,} background-only toys.",
            partial(draw_significances, hunt, xlabel=xlabel),
        ),
    ]
    return Section(title, text, [bump_table(hunt)], plots, order=10)
