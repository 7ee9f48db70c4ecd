"""The mass algorithms applied to candidates, and the arrays that they train on, both from the same inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...core.arrays import Columns
from ...core.ecal import Images
from ...models.merged_photon import MassEstimate, MassRegressor, PhotonNN, ThreeByThree
from ..selection import Survivors
from .images import HitSettings, photon_images, shower_variables
from .selections import Candidates, PhotonSelection

Algorithm = MassRegressor | PhotonNN | ThreeByThree


@dataclass(frozen=True)
class Inputs:
    """Where the files keep what the algorithms read."""

    hits: HitSettings
    shower_branches: Mapping[str, str]
    """By the name of the photon NN's input."""

    def images(self, candidates: Candidates) -> Images:
        return photon_images(candidates.photons.events, candidates.entries, candidates.numbers, self.hits)

    def shower(self, candidates: Candidates) -> Columns:
        return shower_variables(candidates.photons.events, candidates.entries, candidates.numbers, self.shower_branches)

    def estimates(self, candidates: Candidates, algorithms: Mapping[str, Algorithm]) -> dict[str, MassEstimate]:
        """Images are built once, and only if an algorithm reads them."""
        images = cache(lambda: self.images(candidates))
        return {
            name: algorithm.estimate(self.shower(candidates))
            if isinstance(algorithm, PhotonNN)
            else algorithm.estimate(images())
            for name, algorithm in algorithms.items()
        }


@dataclass(frozen=True)
class Truth:
    """The generated mass and pT of candidates."""

    mass: float | None = None
    """GeV. Stands in where the files have no branch for it."""

    def of(self, candidates: Candidates) -> Columns | None:
        if "true_mass" in candidates.photons:
            mass = candidates["true_mass"]
        elif self.mass is not None:
            mass = np.full(len(candidates.index), self.mass)
        else:
            return None
        pt = candidates["true_pt" if "true_pt" in candidates.photons else "pt"]
        return {"mass": mass.astype(np.float32), "pt": pt.astype(np.float32)}


@dataclass(frozen=True)
class TrainingArrays:
    selection: PhotonSelection
    inputs: Inputs
    truth: Truth
    images: bool
    """Whether the network reads images or shower variables."""

    def __call__(self, survivors: Survivors) -> Columns:
        candidates = self.selection.candidates(survivors)
        inputs = self.inputs.images(candidates).columns() if self.images else self.inputs.shower(candidates)
        return inputs | (self.truth.of(candidates) or {})
