"""Jet energy variations from correctionlib uncertainties."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.errors import JobError
from ...core.histograms import Direction
from ..columns import offsets, values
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

    def __call__(self, events: ak.Array, direction: Direction) -> ak.Array:
        """The events with varied jets. Jets keep their places, since other collections point at them."""
        name = self.settings.collection
        counts = np.diff(offsets(events, f"{name}_pt"))
        if not counts.any():
            return events
        uncertainty = self.lookup({key: values(events, f"{name}_{field}") for key, field in _INPUTS.items()})
        if np.median(uncertainty) > 0.5:
            raise JobError(f"{self.lookup.key}.correction: gives a correction factor. Name an uncertainty source.")
        factor = 1 + uncertainty if direction == "up" else 1 - uncertainty
        jets = events[name]
        for field in self.settings.scaled:
            column = values(events, f"{name}_{field}")
            jets = ak.with_field(jets, ak.unflatten((column * factor).astype(column.dtype), counts), field)
        return ak.with_field(events, jets, name)
