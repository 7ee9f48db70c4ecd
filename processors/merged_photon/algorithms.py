"""The mass algorithms applied to candidates, and the arrays that they train on, both from the same inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Columns
from ...core.ecal import Images
from ...models.merged_photon import ForeignRegressor, MassEstimate, MassRegressor, PhotonNN, ThreeByThree
from ...models.model import Model
from ..selection import Survivors
from .images import HitSettings, photon_images, shower_variables
from .selections import Candidates, PhotonSelection

Algorithm = MassRegressor | PhotonNN | ThreeByThree
_PARTS = ("mass", "uncertainty", "outside", "heavy")


@dataclass(frozen=True)
class Inputs:
    """Where the files keep what the algorithms read."""

    hits: HitSettings
    shower_branches: Mapping[str, str]
    """By the name of the photon NN's input."""

    def images(self, candidates: Candidates) -> Images:
        return photon_images(candidates.photons.events, candidates.entries, candidates.numbers, self.hits)

    def shared_images(self, survivors: Survivors, candidates: Candidates) -> Images:
        """The same, made once for all who ask about these survivors."""
        if Images not in survivors.shared:
            survivors.shared[Images] = self.images(candidates)
        images: Images = survivors.shared[Images]
        return images

    def shower(self, candidates: Candidates) -> Columns:
        return shower_variables(candidates.photons.events, candidates.entries, candidates.numbers, self.shower_branches)


@dataclass(frozen=True)
class MassColumns:
    """Gives each event a list over its candidates for each part of a `MassEstimate`, such as `<name>_mass`."""

    name: str
    selection: PhotonSelection
    inputs: Inputs
    foreign: ForeignRegressor | None = None
    reads_images: bool = True

    @property
    def outputs(self) -> list[str]:
        return [f"{self.name}_{part}" for part in _PARTS]

    def of_network(self, model: Model, survivors: Survivors) -> Columns:
        return self.of(MassRegressor(model, self.foreign) if self.reads_images else PhotonNN(model), survivors)

    def of(self, algorithm: Algorithm, survivors: Survivors) -> Columns:
        candidates = self.selection.candidates(survivors)
        if isinstance(algorithm, PhotonNN):
            estimate = algorithm.estimate(self.inputs.shower(candidates))
        else:
            estimate = algorithm.estimate(self.inputs.shared_images(survivors, candidates))
        counts = np.bincount(np.searchsorted(survivors.entries, candidates.entries), minlength=len(survivors.entries))
        parts = {f"{self.name}_{part}": getattr(estimate, part) for part in _PARTS}
        return {name: ak.unflatten(part, counts) for name, part in parts.items() if part is not None}


def estimate_in(columns: Columns, name: str) -> MassEstimate:
    """An algorithm's columns, with one value per candidate."""
    lists = (columns.get(f"{name}_{part}") for part in _PARTS)
    mass, uncertainty, outside, heavy = (None if each is None else ak.to_numpy(ak.flatten(each)) for each in lists)
    assert mass is not None and outside is not None
    return MassEstimate(mass, uncertainty, outside, heavy)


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
