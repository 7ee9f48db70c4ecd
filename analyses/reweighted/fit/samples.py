"""A simulated dataset as a sample of a fit, with all of its uncertainties."""

import math
from dataclasses import replace

import numpy as np

from ....core.histograms import Counts, Filled, Rebin
from ....core.names import safe_name
from ....fits.model import Sample
from ..settings import SearchJob


def simulated_sample(job: SearchJob, dataset: str, filled: Filled, histogram: str, rebin: Rebin, name: str) -> Sample:
    stored = filled.histograms[histogram]
    nominal = Counts(stored.values(), stored.variances()).summed(rebin)
    shapes, norms = filled.shifted(histogram, rebin), {}
    for nuisance, (up, down) in job.rate_factors(dataset).items():
        if math.isclose(up * down, 1):
            norms[nuisance] = up
        else:
            higher, lower = shapes.get(nuisance, (nominal.values, nominal.values))
            shapes[nuisance] = up * higher, down * lower
    if uncertainty := job.datasets[dataset].cross_section_uncertainty:
        norms[f"cross_section_{safe_name(job.process_of(dataset))}"] = 1 + uncertainty
    return Sample(name, nominal.values, nominal.variances, shapes, norms)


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
