"""The channels of H -> AA, its signals between the generated masses, and its branching fractions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from hist import Hist

from ...core.histograms import Counts, Filled
from ...core.plain import plain
from ...fits.morphing import morphed
from ...jobs.analysis import Context
from ...processors.reweighting.layout import EVERYTHING
from ..binned_fit.settings import of_year
from ..reweighted import SearchResult
from ..reweighted.fit.background import Slice
from .events import BY_UNCERTAINTY, OFF_DIAGONAL
from .settings import HaaJob, Interpolated

_LIGHT = 0.35
"""GeV. Under a heavier signal the background is too thin to split, and its bins would be merged."""


def channels(job: HaaJob, masses: Mapping[str, float]) -> Sequence[Slice]:
    """The plane of the two masses, folded about its diagonal."""
    is_light = masses.get("mass", 0) < _LIGHT
    categories = BY_UNCERTAINTY if job.sharp_below and is_light else (EVERYTHING.name,)
    return [Slice(category, window) for category in categories for window in pairwise(OFF_DIAGONAL.edges)]


def interpolated(job: HaaJob, filled: Mapping[str, Filled]) -> tuple[HaaJob, dict[str, Filled]]:
    """The job and its histograms, with a signal at each step between two generated masses of one year."""
    datasets, filled = dict(job.datasets), dict(filled)
    if job.mass_step is None or job.observable:
        return job, filled
    for year in job.years:
        generated = sorted((mass, name) for name in job.names("signal", year) if (mass := job.datasets[name].mass))
        if len(dict(generated)) < len(generated):
            continue  # A mass with several processes has no one sample to interpolate from.
        for (low, lighter), (high, heavier) in pairwise(generated):
            sizes = job.datasets[lighter].cross_section_pb, job.datasets[heavier].cross_section_pb
            if not (sizes[0] and sizes[1]):
                continue
            for step in range(math.floor(low / job.mass_step + 1e-6) + 1, math.ceil(high / job.mass_step - 1e-6)):
                mass = round(step * job.mass_step, 6)
                name = of_year(f"interpolated_{1000 * mass:g}MeV", year if len(job.years) > 1 else None)
                fields: dict[str, Any] = dict(job.datasets[lighter]) | {"mass": mass, "like": lighter}
                datasets[name] = Interpolated.model_construct(**fields)
                filled[name] = _between(
                    filled[lighter], filled[heavier], sizes[0] / sizes[1], (mass - low) / (high - low)
                )
    return job.model_copy(update={"datasets": datasets}), filled


def _between(lighter: Filled, heavier: Filled, factor: float, share: float) -> Filled:
    """`factor` gives the heavier sample the lighter one's cross section."""

    def between(first: Hist, second: Hist) -> Hist:
        ends = Counts(first.values(), first.variances()), Counts(second.values(), second.variances()).scaled(factor)
        slides = first.axes[-1].name == "mean_mass"
        counts = morphed(*ends, share) if slides else ends[0].scaled(1 - share) + ends[1].scaled(share)
        histogram = first.copy()
        histogram[...] = np.stack([counts.values, counts.variances], axis=-1)
        return histogram

    # A variation that only one of the two has is taken from that one.
    histograms = {}
    for name in lighter.histograms.keys() | heavier.histograms.keys():
        nominal = name.split("/", 2)[2] if name.startswith("variations/") else name
        first, second = (each.histograms.get(name, each.histograms.get(nominal)) for each in (lighter, heavier))
        if first is not None and second is not None:
            histograms[name] = between(first, second)
    systematics = tuple(dict.fromkeys((*lighter.systematics, *heavier.systematics)))
    return replace(lighter, histograms=histograms, systematics=systematics, members={})


def results(context: Context[HaaJob], result: SearchResult) -> dict[str, Any]:
    fractions = {}
    for point in result.points if result.in_pb else ():
        if point.inference.limit:
            limit = point.inference.limit.scaled(point.scale / context.job.higgs_cross_section_pb)
            fractions[point.name] = {**point.parameters, "expected": limit.median, "observed": plain(limit.observed)}
    return {"branching_fraction_limits": fractions}
