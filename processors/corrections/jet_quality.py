"""Jet identification where the files have none or a wrong one, and the maps of regions that are vetoed."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array, Columns
from .correction import Variation
from .jet_energy import JetFields
from .lookup import Lookup

TIGHT, LEPTON_VETO = 2, 4
"""The bits of `jetId`."""
FRACTIONS = ("eta", "chHEF", "neHEF", "chEmEF", "neEmEF", "muEF")
MULTIPLICITIES = ("chMultiplicity", "neMultiplicity")


@dataclass(frozen=True)
class JetId:
    collection: str
    has_multiplicities: bool
    """NanoAOD v12 lacks them. Its stored flag is right in the tracker, and is mended beyond it."""
    lookups: tuple[Lookup, Lookup] | None = None
    """Tight, and tight with the lepton veto. Without them, the cuts for PUPPI jets of Run 3 are made."""

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        jets = JetFields(events, self.collection)
        if self.lookups:
            inputs = {field: jets[field] for field in (*FRACTIONS, *MULTIPLICITIES)}
            inputs["multiplicity"] = inputs["chMultiplicity"].astype(np.int64) + inputs["neMultiplicity"]
            tight, without_lepton = (lookup(inputs) > 0 for lookup in self.lookups)
        else:
            tight = self._tight(jets)
            is_lepton = (jets["muEF"] >= 0.8) | (jets["chEmEF"] >= 0.8)
            without_lepton = tight & ~(is_lepton & (np.abs(jets["eta"]) <= 2.7))
        return {f"{self.collection}_jetId": (TIGHT * tight + LEPTON_VETO * without_lepton).astype(np.uint8)}

    def _tight(self, jets: JetFields) -> Array:
        eta, hadrons, photons = np.abs(jets["eta"]), jets["neHEF"], jets["neEmEF"]
        if not self.has_multiplicities:
            stored = (jets["jetId"] & TIGHT) > 0
            return np.asarray(stored & np.select([eta <= 2.7, eta <= 3.0], [True, hadrons < 0.99], photons < 0.4))
        charged, neutral = (jets[field].astype(np.int64) for field in MULTIPLICITIES)
        central = (hadrons < 0.99) & (photons < 0.9) & (charged + neutral > 1) & (jets["chHEF"] > 0.01) & (charged > 0)
        by_range = [central, (hadrons < 0.9) & (photons < 0.99), hadrons < 0.99]
        return np.select([eta <= 2.6, eta <= 2.7, eta <= 3.0], by_range, (neutral >= 2) & (photons < 0.4))


@dataclass(frozen=True)
class VetoMap:
    """Drops an event if a good jet above 15 GeV, which is no lepton or photon, lies where the map is not zero."""

    collection: str
    lookup: Lookup
    kind: str

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        jets = JetFields(events, self.collection)
        judged = (jets["pt"] > 15) & ((jets["jetId"] & LEPTON_VETO) > 0) & (jets["chEmEF"] + jets["neEmEF"] < 0.9)
        # Stored angles are rounded, at times to just beyond the map's edge.
        eta, phi = (np.clip(jets[name][judged], -edge, edge) for name, edge in (("eta", 5.19), ("phi", 3.1415)))
        vetoed = self.lookup({"type": self.kind, "eta": eta, "phi": phi}) != 0
        return {f"{self.collection} veto map": np.bincount(jets.owners[judged][vetoed], minlength=len(events)) == 0}
