"""The paper's network on shower-shape and isolation variables. It needs no crystal hits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ..model import Model
from .estimate import MassEstimate, load_model, outside_training

KIND = "photon_nn"
SHOWER_VARIABLES = {
    name: f"Photon_{name}"
    for name in (
        *("r9", "sieie", "pfPhoIso03", "pfChargedIso", "pfChargedIsoWorstVtx", "energyRaw"),
        *("phiWidth", "etaWidth", "superclusterEta", "sieip", "s4"),
    )
}
"""The paper's eleven inputs, with their NanoAOD branches."""


@dataclass(frozen=True)
class PhotonNN:
    model: Model

    def __post_init__(self) -> None:
        self.model.require(KIND)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From an ONNX file, or `"builtin"` for the one that is trained on the built-in simulation."""
        return cls(load_model(path, builtin="photon_nn"))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.model.card.inputs)

    @property
    def dropped(self) -> tuple[str, ...]:
        """The variables that were constant in training, and which the network therefore does not read."""
        return tuple(cast(list[str], self.model.card.training["dropped_inputs"]))

    def estimate(self, variables: Mapping[str, Array]) -> MassEstimate:
        """`variables` has one array, (n,), for each of `inputs`."""
        if missing := [name for name in self.inputs if name not in variables]:
            raise InputError(f"{self.model.origin} was trained with {', '.join(missing)}, which must be supplied too.")
        table = np.stack([variables[name] for name in self.inputs], axis=1, dtype=np.float32)
        (mass,) = self.model.run({"variables": table})
        return MassEstimate(mass, None, outside_training(self.model.card.inputs, variables))
