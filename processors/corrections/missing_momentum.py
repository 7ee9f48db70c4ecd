"""Carries changes of the jets to the missing transverse momentum, as CMS's type-1 correction does."""

from collections.abc import Mapping

import awkward as ak
import numpy as np

from ...core.arrays import Array, Columns
from ..columns import has_branch, offsets, values

KNOWN = ("MET", "PFMET", "PuppiMET")
SOFT_JETS = "CorrT1METJet"
"""Jets below the threshold of `Jet`, which new corrections can lift into the sum."""
OPTIONAL_FIELDS = ("muonSubtrFactor", "chEmEF", "neEmEF", "EmEF")
"""They count as 0 where the files lack them."""
_LEAST_PT, _MOST_ELECTROMAGNETIC = 15, 0.9


def shifted(events: ak.Array, name: str, collection: str, factor: Array) -> Columns:
    """The missing momentum `name` after the jets have been multiplied by `factor`."""
    pt = values(events, f"{collection}_pt") * _without_muons(events, collection)
    return _less(events, name, name, {collection: np.where(_counts(events, collection, pt), pt * (factor - 1), 0)})


def recomputed(events: ak.Array, name: str, jets: Mapping[str, tuple[Array, Array, Array]]) -> Columns:
    """From the raw missing momentum, given each collection's raw pT, whole correction and pileup correction."""
    gains = {}
    for collection, (raw, whole, pileup) in jets.items():
        pt = raw * _without_muons(events, collection)
        gains[collection] = np.where(_counts(events, collection, pt * whole), pt * (whole - pileup), 0)
    return _less(events, name, f"Raw{name}", gains)


def _optional(events: ak.Array, collection: str, field: str) -> Array | float:
    name = f"{collection}_{field}"
    return values(events, name).astype(np.float64) if has_branch(events, name) else 0.0


def _without_muons(events: ak.Array, collection: str) -> Array | float:
    return 1 - _optional(events, collection, "muonSubtrFactor")


def _counts(events: ak.Array, collection: str, pt: Array) -> Array:
    electromagnetic = sum(_optional(events, collection, field) for field in OPTIONAL_FIELDS[1:])
    return np.asarray((pt > _LEAST_PT) & (electromagnetic < _MOST_ELECTROMAGNETIC))


def _less(events: ak.Array, name: str, start: str, gains: Mapping[str, Array]) -> Columns:
    """The vector `start`, less what the jets have gained."""
    vector = values(events, f"{start}_pt") * np.exp(1j * values(events, f"{start}_phi").astype(np.float64))
    for collection, gain in gains.items():
        owners = np.repeat(np.arange(len(events)), np.diff(offsets(events, f"{collection}_phi")))
        np.subtract.at(vector, owners, gain * np.exp(1j * values(events, f"{collection}_phi").astype(np.float64)))
    return {f"{name}_pt": np.abs(vector).astype(np.float32), f"{name}_phi": np.angle(vector).astype(np.float32)}
