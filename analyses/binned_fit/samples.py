"""A simulated dataset as a sample of a fit, with all of its uncertainties."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.histograms import Counts, Filled, Rebin
from ...core.names import safe_name
from ...fits.model import Sample
from ...fits.smoothing import migration_noise, sampling_noise, smoothed
from .settings import FitJob

Shapes = dict[str, tuple[Array, Array]]
_LEAST_SIGNAL_ERROR = 0.02
BIN_STATISTICS = "statistics_"
"""Starts the names of the nuisance parameters that stand for one bin's simulated events."""


def simulated_sample(
    job: FitJob, dataset: str, filled: Filled, histogram: str, rebin: Rebin, *, smooth: bool = True
) -> tuple[Sample, list[str]]:
    """One of a dataset's histograms in the bins that `rebin` makes, and a sentence on each way that it was smoothed."""
    stored = filled.histograms[histogram]
    nominal = Counts(stored.values(), stored.variances()).summed(rebin)
    shapes, norms, notes = filled.shifted(histogram, rebin), {}, list[str]()
    if smooth and job.smooth_variations and nominal.values.sum() > 0:
        others = {
            name: rebin(up.variances() + down.variances()) / 2
            for name, (up, down) in filled.variations(histogram).items()
            if name in filled.resampled
        }
        shapes, notes = _supported(nominal, shapes, filled.migrating, others)
    for nuisance, (up, down) in job.rate_factors(dataset).items():
        if math.isclose(up * down, 1):
            norms[nuisance] = up
        else:
            higher, lower = shapes.get(nuisance, (nominal.values, nominal.values))
            shapes[nuisance] = up * higher, down * lower
    if uncertainty := job.datasets[dataset].cross_section_uncertainty:
        norms[f"cross_section_{safe_name(job.process_of(dataset))}"] = 1 + uncertainty
    return Sample(dataset, nominal.values, nominal.variances, shapes, norms), notes


def _supported(
    nominal: Counts, shapes: Shapes, migrating: Collection[str], other_variances: Mapping[str, Array]
) -> tuple[Shapes, list[str]]:
    """`other_variances` are those of the alternative samples, by nuisance parameter."""
    shapes, done = dict(shapes), dict[str, list[str]]()
    for name, (up, down) in shapes.items():
        if name in other_variances:
            noise = sampling_noise(nominal, other_variances[name])
        elif name in migrating and not np.allclose((up, down), nominal.values, rtol=1e-9, atol=0):
            noise = migration_noise(nominal, up, down)
        else:
            continue
        shapes[name], runs = smoothed(nominal.values, up, down, noise)
        if runs < len(nominal.values):
            done.setdefault({0: "dropped", 1: "kept as a rate alone"}.get(runs, "smoothed"), []).append(name)
    return shapes, [f"{how}, for lack of events: {', '.join(names)}." for how, names in done.items()]


def usable(sample: Sample, *, floor: bool = True) -> tuple[Sample, list[str]]:
    """The sample without what a fit cannot use, and a sentence for each change that matters.

    With `floor`, negative bins are set to zero. A variation that leaves no events, or changes nothing, is dropped.
    """
    notes: list[str] = []
    idle = [name for name, pair in sample.shapes.items() if np.allclose(pair, sample.yields, rtol=1e-9, atol=0)]
    if floor:
        sample, floored = sample.floored()
        notes += floored
    empty = [name for name, pair in sample.shapes.items() if not all(map(np.any, pair))]
    if empty and sample.yields.any():
        notes.append(f"{sample.name} has no events left under {', '.join(empty)}, so it is not varied by that.")
    shapes = {name: pair for name, pair in sample.shapes.items() if name not in (*empty, *idle)}
    return replace(sample, shapes=shapes), notes


def with_log_normal_errors(sample: Sample, channel: str, signal_events: float) -> Sample:
    """A signal sample with a nuisance parameter of its own for each bin whose error matters beside `signal_events`.

    A Gaussian error lets a signal of few simulated events vanish, which leaves no limit. And Combine adds it to the
    background's error, so that its limit would differ from ours wherever the data pull that bin.
    """
    errors, shapes = sample.errors, dict(sample.shapes)
    matters = errors > _LEAST_SIGNAL_ERROR * signal_events
    for index in np.flatnonzero(matters):
        factors = np.ones(len(errors))
        factors[index] = 1 + min(errors[index] / sample.yields[index], 1)
        shapes[f"{BIN_STATISTICS}{channel}_{sample.name}_bin{index}"] = sample.yields * factors, sample.yields / factors
    return replace(sample, variances=np.where(matters, 0, errors**2), shapes=shapes)
