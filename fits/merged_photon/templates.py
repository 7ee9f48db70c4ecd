"""Signal templates, folded from the fine histograms of the fill, so that calibrating needs no second pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from hist import Hist, axis, storage

from ...core.arrays import Array
from .folding import migration
from .settings import TemplateSettings
from .shifts import Shifts


@dataclass(frozen=True)
class Templates:
    mass: Hist
    """Both candidates of each event."""
    mass_pair: Hist
    """The leading candidate against the subleading one."""


def templates(
    candidates: Hist, pairs: Hist, shifts: Shifts, *, mass_range: tuple[float, float], settings: TemplateSettings
) -> Templates:
    """Each candidate's mass is scaled and smeared independently, as for its range of |eta|.

    `candidates` has the axes (mass, range). `pairs` has (leading mass, subleading mass, range of the leading x ranges
    + range of the subleading). The variances are those of the simulated sample, without any noise from the smearing.
    """

    def migrations(source: Hist, bins: int) -> Array:
        fine, edges = source.axes[0].edges, np.linspace(*mass_range, bins + 1)
        return np.array([migration(fine, edges, scale=scale, smear=smear) for scale, smear in shifts])

    def fold_pairs(shares: Array, contents: Array) -> Array:
        by_range = contents.reshape(*contents.shape[:2], len(shifts), len(shifts))
        return np.asarray(np.einsum("aik,klab,bjl->ij", shares, by_range, shares, optimize=True))

    one, two = migrations(candidates, settings.bins), migrations(pairs, settings.pair_bins)
    return Templates(
        _histogram(
            {"mass": "Candidate mass [GeV]"},
            mass_range,
            np.einsum("aik,ka->i", one, candidates.values()),
            np.einsum("aik,ka->i", one**2, candidates.variances()),
        ),
        _histogram(
            {"leading_mass": "Leading candidate's mass [GeV]", "subleading_mass": "Subleading candidate's mass [GeV]"},
            mass_range,
            fold_pairs(two, pairs.values()),
            fold_pairs(two**2, pairs.variances()),
        ),
    )


def _histogram(labels: Mapping[str, str], mass_range: tuple[float, float], values: Array, variances: Array) -> Hist:
    axes = (axis.Regular(len(values), *mass_range, name=name, label=label) for name, label in labels.items())
    histogram = Hist(*axes, storage=storage.Weight())
    histogram[...] = np.stack([values, variances], axis=-1)
    return histogram
