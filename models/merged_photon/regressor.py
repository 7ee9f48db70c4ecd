"""The mass of a merged photon, from its crystal energies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np

from ...core.arrays import Array, Columns
from ...core.ecal import SIZE, Images
from ...core.errors import ModelError
from ..card import Input
from ..model import Model
from .clustering import Clustering, clustered
from .dense import resnet_inputs
from .estimate import MassEstimate, load_model, outside_training
from .features import sparse_inputs
from .foreign import ForeignRegressor
from .readout import Floor

KIND = "mass_regressor"
FALSE_PEAK = 0.875
"""Of the heaviest mass in training. A network cannot answer beyond that mass, so heavier decays pile up above this."""
_NETWORKS = {"sparse": sparse_inputs, "resnet": resnet_inputs}
_BATCH = 512
"""Images whose inputs are built at once."""
_ROWS = 64
"""Images that go through the network at once: few enough for its activations to stay in the CPU's cache."""


def image_ranges(images: Images) -> Columns:
    """The quantities whose training ranges a card records."""
    return {"image_et": images.transverse_energy(), "abs_ieta": np.abs(images.ieta)}


@dataclass(frozen=True)
class MassRegressor:
    """Our sparse network, the paper's ResNet, or with `foreign`, a network that was trained elsewhere."""

    model: Model
    foreign: ForeignRegressor | None = None

    def __post_init__(self) -> None:
        if self.foreign is not None:
            self.predict(np.zeros((2, SIZE, SIZE)), np.ones(2, int), np.ones(2, int))
            return
        self.model.require(KIND)
        if (network := self.model.card.training.get("network")) not in _NETWORKS:
            raise ModelError(f"{self.model.origin} is a {network} network, unknown to this release. Upgrade demitasse.")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From an ONNX file, or `"builtin"` for the one that is trained on the built-in simulation."""
        return cls(load_model(path, builtin="regressor"))

    def predict(self, images: Array, ieta: Array, iphi: Array) -> Array:
        """Regress the mass of each image, in GeV. It is never clipped.

        `images` is (n, 32, 32) crystal energy in GeV, rows along eta, with the seed at [15, 15]. `ieta` and `iphi`
        number the seeds as CMS does. For uncertainties too, call `estimate(Images.from_dense(images, ieta, iphi))`.
        """
        return self.estimate(Images.from_dense(images, ieta, iphi)).mass

    def estimate(self, images: Images) -> MassEstimate:
        """Regress each mass, with its uncertainty and the flags that say whether to trust it."""
        if self.foreign is not None:
            mass = np.concatenate([self.foreign.masses(self.model, batch) for batch in images.batches(_BATCH)])
            low, high = self.foreign.trained_et
            trained = [Input(name="image_et", low=low, high=high)]
            return MassEstimate(mass, None, outside_training(trained, image_ranges(images)))
        card = self.model.card
        if card.training["hits"] == "clustered":
            images = clustered(images, Clustering.model_validate(card.training["clustering"]))
        if floor := Floor.of(card):
            images = floor.apply(images)
        inputs = _NETWORKS[str(card.training["network"])]
        parts = [self.model.run(inputs(batch), batch=_ROWS) for batch in images.batches(_BATCH)]
        mass, *others = (np.concatenate(output) for output in zip(*parts, strict=True))
        heavy = mass > FALSE_PEAK * cast(float, card.training["max_mass"])
        if len(others) > 1:
            heavy |= others[1] > 0.5
        outside = outside_training(card.inputs, image_ranges(images))
        return MassEstimate(mass, others[0] if others else None, outside, heavy)
