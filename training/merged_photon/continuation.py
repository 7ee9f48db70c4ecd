"""Which photons a training draws, and with what labels: flattening and domain continuation."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import TrainingError
from .settings import Flattening, MassTraining, RegressorTraining

FEWEST_DECAYS = 100
HEAVY_SHARE = 0.15
"""The most draws of decays above the range, per draw of one within it."""
MOST_DRAWS_PER_PHOTON = 100
"""Beyond this many draws of each single photon in one epoch, a network would learn them by heart."""


@dataclass(frozen=True)
class DrawPlan:
    mass: Array
    """The true masses in GeV."""
    massless: Array
    weights: Array
    """How often an epoch draws each candidate, on average."""
    held_out: Array
    """The indices of the decays that are never drawn."""
    negative_range: float

    @property
    def draws(self) -> int:
        """In one epoch."""
        return round(float(self.weights.sum()))

    def epoch(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Indices in random order, and their labels. Each candidate comes up as often as its weight, to within one."""
        bounds = np.cumsum(self.weights)
        marks = (np.arange(self.draws) + rng.random()) * (bounds[-1] / self.draws)
        indices = rng.permutation(np.searchsorted(bounds, marks))
        # Fresh labels in every epoch leave nothing to learn by heart.
        negative = -self.negative_range * rng.random(len(indices))
        return indices, np.where(self.massless[indices], negative, self.mass[indices]).astype(np.float32)


def plan(mass: Array, pt: Array, settings: MassTraining, *, seed: int) -> DrawPlan:
    """`mass` and `pt` are the true values of all candidates, decays and single photons, in GeV."""
    continuation = settings.continuation
    if not (np.isfinite(mass) & np.isfinite(pt) & (mass > -continuation.massless_below)).all():
        raise TrainingError(
            "A true mass or pT is NaN, infinite or negative. Leave unmatched candidates out, and give photons mass 0."
        )
    massless = mass < continuation.massless_below
    decays = ~massless & (mass <= np.float32(settings.max_mass))
    if decays.sum() < FEWEST_DECAYS:
        raise TrainingError(
            f"Training needs {FEWEST_DECAYS} decays with a true mass up to {settings.max_mass} GeV, and has "
            f"{decays.sum()} among {len(mass)} selected candidates. Add a training sample of decays."
        )
    span = float(np.ptp(mass[decays]))
    if span < 0.1 * settings.max_mass:
        raise TrainingError(
            f"The decays' true masses span only {span:.3g} GeV. Training needs masses that are spread from 0 to "
            f"`max_mass`, {settings.max_mass} GeV."
        )
    shuffled = np.random.default_rng([seed, 0]).permutation(np.flatnonzero(decays))
    held_out = np.sort(shuffled[: max(round(settings.validation_share * len(shuffled)), 20)])
    decays[held_out] = False

    weights = np.zeros(len(mass))
    weights[decays] = _flat(mass[decays], pt[decays], settings.flatten)
    wanted = continuation.density * decays.sum() * continuation.negative_range / span
    if wanted > MOST_DRAWS_PER_PHOTON * massless.sum():
        raise TrainingError(
            f"Domain continuation draws {wanted:.0f} single photons per epoch, and there are only {massless.sum()} "
            f"candidates lighter than {continuation.massless_below} GeV. Add a training sample of photons, raise "
            "`continuation.massless_below` above the mass of your nearly massless decays, or set "
            "`continuation.negative_range: 0`."
        )
    if wanted:
        weights[massless] = _flat(np.zeros(massless.sum()), pt[massless], settings.flatten) * wanted / massless.sum()
    heavy = mass > np.float32(settings.max_mass)
    if heavy.any() and isinstance(settings, RegressorTraining) and settings.network == "sparse":
        weights[heavy] = min(1, HEAVY_SHARE * decays.sum() / heavy.sum())
    return DrawPlan(mass, massless, weights, held_out, continuation.negative_range)


def _flat(mass: Array, pt: Array, flatten: Flattening | None) -> Array:
    """Weights with a mean of 1."""
    if flatten is None:
        return np.ones(len(mass))
    mass_bin = _bin(mass, flatten.mass_bins)
    cell = mass_bin * flatten.pt_bins + _bin(pt, flatten.pt_bins)
    counts = np.bincount(cell)
    weights = np.minimum(counts[counts > 0].mean() / counts[cell], flatten.max_weight)
    # Where a corner of the plane is empty or thin, a flat mass spectrum comes first: it keeps the response linear.
    totals = np.bincount(mass_bin, weights)
    weights = np.minimum(weights * totals[totals > 0].mean() / totals[mass_bin], flatten.max_weight)
    return np.asarray(weights / weights.mean())


def _bin(values: Array, bins: int) -> Array:
    return np.digitize(values, np.linspace(values.min(), values.max(), bins + 1)[1:-1])


def low_mass_figures(true: Array, regressed: Array, *, width: float) -> dict[str, float | bool]:
    """Whether the gap above zero is closed, judged by decays lighter than `width`, in GeV.

    `gap` is the shortfall of decays that are regressed into (0, width), as a share of those that belong there.
    It is closed if they are at least half as many, and if their median bias is within 0.3 `width` plus twice its error.
    """
    light = true < width
    if light.sum() < 10:
        raise TrainingError(
            f"Only {light.sum()} held-out decays are lighter than {width:.3g} GeV, too few to judge the gap by. "
            "Add decays, or raise `validation_share`."
        )
    low, bias, high = np.quantile(regressed[light] - true[light], [0.16, 0.5, 0.84])
    error = 1.253 * (high - low) / 2 / np.sqrt(light.sum())
    gap = 1 - ((regressed > 0) & (regressed < width)).sum() / light.sum()
    closed = gap <= 0.5 and abs(bias) <= 0.3 * width + 2 * error
    return {"closed": bool(closed), "gap": float(gap), "low_mass_bias": float(bias)}
