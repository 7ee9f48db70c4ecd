"""Jet energy variations from correctionlib uncertainties."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Columns
from ...core.errors import JobError
from ..columns import values
from .correction import Correction, Variation
from .lookup import CorrectionSettings, Lookup

_INPUTS = {"JetEta": "eta", "JetPt": "pt", "JetPhi": "phi"}


class JetEnergySettings(CorrectionSettings):
    collection: str = "Jet"
    scaled: tuple[str, ...] = ("pt", "mass")
    """The fields of the collection that are multiplied by 1 +- the uncertainty."""


@dataclass(frozen=True)
class JetEnergyVariation:
    lookup: Lookup
    settings: JetEnergySettings
    nuisance: str

    @classmethod
    def build(cls, name: str, settings: JetEnergySettings, year: str | None) -> "JetEnergyVariation":
        lookup = Lookup.read(settings, year, f"jet_energy.{name}")
        if lookup.input_types.keys() - _INPUTS.keys():
            raise JobError(
                f"jet_energy.{name}.correction: takes {', '.join(lookup.input_types)}. "
                "Name an uncertainty source, which takes JetEta and JetPt."
            )
        return cls(lookup, settings, settings.nuisance(name, year))

    @property
    def branches(self) -> list[str]:
        return [f"{self.settings.collection}_{field}" for field in (*_INPUTS.values(), *self.settings.scaled)]

    def recipe(self, nuisance: str | None) -> list[str]:
        """What a skim records of the variation."""
        return [self.lookup.document, self.settings.collection, *self.settings.scaled]

    def correction(self) -> Correction:
        key = self.lookup.key
        return Correction(key, self, gives="branches", reads=self.branches, nuisances=[self.nuisance], only_varies=True)

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        name = self.settings.collection
        if variation is None or not len(values(events, f"{name}_pt")):
            return {}
        uncertainty = self.lookup({key: values(events, f"{name}_{field}") for key, field in _INPUTS.items()})
        if np.median(uncertainty) > 0.5:
            raise JobError(f"{self.lookup.key}.correction: gives a correction factor. Name an uncertainty source.")
        factor = 1 + uncertainty if variation.direction == "up" else 1 - uncertainty
        columns = {f"{name}_{field}": values(events, f"{name}_{field}") for field in self.settings.scaled}
        return {branch: (column * factor).astype(column.dtype) for branch, column in columns.items()}
