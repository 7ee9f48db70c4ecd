"""What the merged-photon plots share."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from hist import Hist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from ....fits.merged_photon.spectrum import Spectrum, nearest_edges
from ....jobs.report.style import COLOURS, GREY
from ....jobs.report.text import literal
from ..settings import LABELS, WITHOUT_CONTINUATION

MASS = "Regressed mass [GeV]"
Range = tuple[float, float]


def algorithm_label(name: str) -> str:
    return "Without continuation" if name == WITHOUT_CONTINUATION else LABELS.get(name, name)


def mev(value: float, error: float) -> str:
    return f"{1000 * value:.1f} ± {1000 * error:.1f}" if np.isfinite(value) else "too few"


def percent(share: float) -> str:
    return f"{100 * share:.1f} %" if np.isfinite(share) else "too few"


def coarse(spectrum: Spectrum, shown: Range, bins: int = 40) -> Spectrum:
    """About `bins` equal bins over the range that is shown."""
    stored = (shown[1] - shown[0]) / (spectrum.edges[1] - spectrum.edges[0])
    return spectrum.within(*shown, merge=max(round(stored / bins), 1))


def band(axes: Axes, spectrum: Spectrum, *, colour: str, label: str | None = None) -> None:
    """Steps, with their statistical error as a band."""
    axes.stairs(spectrum.values, spectrum.edges, baseline=None, color=colour, label=label and literal(label), lw=1.3)
    low, high = spectrum.values - spectrum.errors, spectrum.values + spectrum.errors
    axes.stairs(high, spectrum.edges, baseline=low, fill=True, color=colour, alpha=0.25, lw=0)


def overlay(axes: Axes, spectra: Mapping[str, Spectrum], shown: Range, *, bins: int = 40, title: str = "") -> None:
    """Each spectrum as a share of all its candidates, so that those outside the range show as missing area."""
    edges = coarse(next(iter(spectra.values())), shown, bins).edges
    for (label, spectrum), colour in zip(spectra.items(), cycle(COLOURS)):
        if spectrum.total > 0:
            # A thin spectrum gets wider bins, or its noise would hide the others.
            merge = 4 if spectrum.effective_entries < 4 * bins else 2 if spectrum.effective_entries < 15 * bins else 1
            band(axes, spectrum.rebinned(edges[::merge]).scaled(1 / spectrum.total / merge), colour=colour, label=label)
    axes.set(xlim=shown, xlabel=MASS)
    if not axes.patches:
        _no_candidates(axes)
        return
    axes.set(ylim=(0, 1.35 * axes.get_ylim()[1]), ylabel=f"Share / {1000 * (edges[1] - edges[0]):.0f} MeV")
    axes.legend(title=literal(title) or None, loc="upper right", ncols=1 + (len(spectra) > 7), labelspacing=0.2)


def mass_map(axes: Axes, histogram: Hist, shown: Range, *, columns: int = 16, limits: Range | None = None) -> None:
    """Mass against the second axis. Each column is normalised, so that a stable response is a level band."""
    values, (masses, others) = histogram.values(), (axis.edges for axis in histogram.axes)
    entries = np.maximum(histogram.values(flow=True)[:, 1:-1].sum(axis=0), 0)
    axes.set(xlabel=histogram.axes[1].label.replace("eta", "η"), ylabel=MASS, ylim=shown)
    if entries.sum() == 0:
        _no_candidates(axes)
        return
    # The thin tails of the second axis would be columns of noise.
    first, last = np.searchsorted(np.cumsum(entries) / entries.sum(), (0.005, 0.995))
    ends = (first, last + 1) if limits is None else nearest_edges(others, limits)
    count = Spectrum.of(histogram).effective_entries
    lowest, highest = nearest_edges(masses, shown)
    rows = _merged(lowest, highest, 40 if limits or count > 20_000 else 24)
    across = _merged(ends[0], ends[-1], columns if limits else int(np.clip(count / 600, 5, columns)))
    merged = np.add.reduceat(np.add.reduceat(values[: rows[-1], : across[-1]], across[:-1], axis=1), rows[:-1])
    totals = np.add.reduceat(entries[: across[-1]], across[:-1])
    shares = merged / np.where(totals > 0, totals, np.nan) / (np.diff(rows) / np.diff(rows)[0])[:, None]
    top = np.nanmax(shares[:, totals >= 0.2 * totals.max()], initial=1e-9) if totals.any() else 1
    mesh = axes.pcolormesh(others[across], masses[rows], shares, vmin=0, vmax=top, rasterized=True)
    colour_bar(axes, mesh, "Share of the column")


def _no_candidates(axes: Axes) -> None:
    axes.text(0.5, 0.5, "no candidates", transform=axes.transAxes, ha="center", color=GREY)


def colour_bar(axes: Axes, mappable: ScalarMappable, label: str, *, ticks: str | None = None) -> None:
    """Inside the panel's own cell."""
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom, 0.82 * width, height))
    bar = axes.figure.colorbar(mappable, cax=axes.inset_axes((1.03, 0, 0.04, 1)), format=ticks)
    bar.ax.tick_params(labelsize=9, length=3)
    bar.set_label(label, size=10)


def _merged(start: int, stop: int, count: int) -> list[int]:
    """About `count` equal groups of bins. The last takes what is left over."""
    size = max(round((stop - start) / count), 1)
    return [*range(start, max(stop - size + 1, start + 1), size), stop]
