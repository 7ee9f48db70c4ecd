"""The statistical model of `analysis: templates`: a channel for each fitted region and year."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from ...core.names import safe_name
from ...fits.binning import add_bins, merged
from ...fits.model import BinnedModel, Channel
from ..binned_fit.samples import usable, with_log_normal_errors
from ..binned_fit.settings import Year, of_year
from .settings import Process
from .stacks import Stacks

_NEGLIGIBLE = 1e-9


def build_model(stacks: Stacks, signal: str | None) -> BinnedModel:
    """The model with that signal process, or with none. Its notes name whatever was merged, smoothed or left out."""
    job = stacks.job
    _require_disjoint(stacks)
    channels, notes = [], []
    for year in job.years:
        for region in job.fit:
            channel, own_notes = _channel(stacks, region, year, signal)
            channels += [channel] if channel else []
            notes += [f"{of_year(region, year)}: {note}" for note in own_notes]
    if not channels:
        raise FitError(f"No region can be fitted. {' '.join(notes)}")
    if any(channel.observed is None for channel in channels):
        channels = [replace(channel, observed=None) for channel in channels]
    return BinnedModel(tuple(channels), tuple(notes)).renamed(job.nuisance_names)


def _require_disjoint(stacks: Stacks) -> None:
    names = stacks.job.region_names
    shared = sum(filled.histograms["overlap"].values() for filled in stacks.filled.values())
    for first, second in combinations(stacks.job.fit, 2):
        if np.asarray(shared)[names.index(first), names.index(second)]:
            raise FitError(f"{first} and {second} share events, which a fit would count twice. Fit only one of them.")


def _require_whole_events(stacks: Stacks, path: str, region: str, year: Year) -> None:
    job = stacks.job
    for name in stacks.datasets([year]):
        histograms = stacks.filled[name].histograms
        if job.datasets[name].is_data and region in job.hidden_regions:
            continue
        if path not in histograms:
            raise FitError(f"fit.{region}: {name} lacks a column of {job.fit[region]}, so that cannot be fitted.")
        of_events = histograms["yields"].variances()[job.region_names.index(region)]
        if histograms[path].variances(flow=True).sum() > (1 + 1e-6) * of_events:
            raise FitError(f"fit.{region}: {job.fit[region]} has several entries per event, and a fit needs one.")


def _channel(stacks: Stacks, region: str, year: Year, signal: str | None) -> tuple[Channel | None, list[str]]:
    job, path = stacks.job, stacks.path(stacks.job.fit[region], region)
    _require_whole_events(stacks, path, region, year)
    unmerged = stacks.stack(path, region, [year], np.ravel)
    if unmerged.total is None or unmerged.total.yields.sum() <= 0:
        events = 0 if unmerged.observed is None else unmerged.observed.sum()
        return None, [
            "It is left out, because no background is predicted in its bins."
            + (f" It has {events:g} events of data." if events else "")
        ]
    expected, axes = unmerged.total.yields, job.histograms[job.fit[region]].declared("").axes
    # The cells of a histogram with several axes are fitted as one row.
    fine = np.asarray(axes[0].edges, np.float64) if len(axes) == 1 else np.arange(len(expected) + 1.0)
    cuts = merged(np.arange(len(fine)), expected, 0 * expected, min_yield=_NEGLIGIBLE * expected.max())
    notes = [
        f"The bins from {fine[low]:g} to {fine[high]:g} are merged, because some have no background."
        for low, high in pairwise(cuts)
        if high - low > 1
    ]

    def rebin(cells: Array) -> Array:
        return add_bins(cells.ravel(), cuts)

    stack = stacks.stack(path, region, [year], rebin, smooth=True)
    samples = []
    for sample in (*stack.stacked, *(each for each in stack.overlaid if each.name == signal)):
        if job.processes.get(sample.name, Process()).normalisation == "floating":
            sample = replace(sample, free_norm=f"normalisation_{safe_name(sample.name)}")
        sample, changes = usable(sample)
        if sample.signal and not job.measures_signal:
            sample = with_log_normal_errors(sample, of_year(region, year), sample.yields.sum())
        samples.append(sample)
        notes += changes
    is_measured = job.measures_signal and signal is not None
    return Channel(of_year(region, year), fine[cuts], tuple(samples), stack.observed, is_measured), notes + stack.notes
