"""The two regressed masses of an H -> AA event: calibrated, and placed in the regions of the search."""

from collections.abc import Mapping
from dataclasses import dataclass

import awkward as ak
import numpy as np
from scipy.special import ndtri

from ...core.arrays import Columns
from ...core.random import uniform
from ..columns import identity_keys, values
from ..corrections.correction import Variation
from ..selection import Survivors
from .algorithms import estimate_in
from .selections import PhotonSelection

OUTPUTS = ("mass_1", "mass_2", "mean_mass", "off_diagonal", "sharp", "broad", "outside_training", "SR", "VR", "CR")


@dataclass(frozen=True)
class MassCalibration:
    """Gives each photon the scale and the smearing of its regressed mass, as two branches."""

    eta: str
    boundaries: tuple[float, ...]
    shifts: Mapping[str, tuple[tuple[float, float], ...]]
    """For `nominal` and each variation: the scale and the smearing in each range of |eta|."""

    @property
    def branches(self) -> tuple[str, str]:
        collection = self.eta.partition("_")[0]
        return f"{collection}_massScale", f"{collection}_massSmear"

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        table = np.array(self.shifts[f"{variation.nuisance}_{variation.direction}" if variation else "nominal"])
        ranges = np.searchsorted(self.boundaries, np.abs(values(events, self.eta)), side="right")
        return {name: table[ranges, column] for column, name in enumerate(self.branches)}


@dataclass(frozen=True)
class MassPlane:
    """Gives the columns of `OUTPUTS`, from those of the regressor called `algorithm`."""

    algorithm: str
    selection: PhotonSelection
    calibration: tuple[str, ...]
    """The branches of a `MassCalibration`, if there is one."""
    mass_range: tuple[float, float]
    signal: float
    validation: float
    sharp_below: float | None
    seed: int

    def __call__(self, survivors: Survivors) -> Columns:
        estimate = estimate_in(survivors.columns, self.algorithm)
        masses = estimate.mass.astype(np.float64).reshape(-1, 2)
        if self.calibration:
            candidates = self.selection.candidates(survivors)
            scale, smear = (
                values(survivors.events, name)[candidates.index].reshape(-1, 2) for name in self.calibration
            )
            keys = identity_keys(survivors.events)[survivors.entries, None]
            masses = scale * masses + smear * ndtri(uniform(keys, seed=self.seed, purpose="mass", index=np.arange(2)))

        mean, difference = masses.mean(axis=1), np.abs(masses[:, 0] - masses[:, 1])
        low, high = self.mass_range
        in_signal = (difference < self.signal) & ((masses >= low) & (masses < high)).all(axis=1)
        in_validation = (difference >= self.signal) & (difference < self.validation) & (mean >= low) & (mean < high)
        across_validation = (difference - self.signal) / (self.validation - self.signal)
        sharp = np.zeros(len(masses), bool)
        if estimate.uncertainty is not None and self.sharp_below:
            sharp = np.hypot(*estimate.uncertainty.reshape(-1, 2).T) < self.sharp_below
        return {
            "mass_1": masses[:, 0],
            "mass_2": masses[:, 1],
            "mean_mass": mean,
            # From 0 to 1 across each of the two regions, so that both have the same slices.
            "off_diagonal": np.where(difference < self.signal, difference / self.signal, across_validation),
            "sharp": sharp,
            "broad": ~sharp,
            "outside_training": estimate.outside.reshape(-1, 2).any(axis=1),
            "SR": in_signal,
            "VR": in_validation,
            "CR": ~in_signal & ~in_validation,
        }
