"""What a network needs so as not to depend on the readout: common thresholds, and the spectrum of the hits."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import JsonValue, NonNegativeFloat

from ...core.arrays import Array
from ...core.ecal import CELLS, IS_CENTRAL, Images
from ...core.settings import Settings
from ..card import Card

SPECTRUM_EDGES = (0.02, 0.1, 0.18, 0.3, 0.6, 1.5)
"""GeV. Harder hits say more about the showers than about the readout."""
PLACES = ("outside the central 5 x 5", "in the central 5 x 5")
_FACTOR, _HITS = 2.0, 0.5
"""A bin of two spectra differs if it does by this factor, and by this many hits per image."""


class Floor(Settings):
    """Softer hits are dropped, in training and wherever the model is used. All looser readouts then look the same."""

    central: NonNegativeFloat = 0.02
    """GeV, in the seed's 5 x 5."""
    outer: NonNegativeFloat = 0.18
    """GeV, elsewhere."""

    @classmethod
    def of(cls, card: Card) -> Self | None:
        stated = card.training.get("floor")
        return cls.model_validate(stated) if stated else None

    @cached_property
    def _thresholds(self) -> Array:
        return np.where(IS_CENTRAL, self.central, self.outer).astype(np.float32).reshape(CELLS)

    def apply(self, images: Images) -> Images:
        above = images.energies >= self._thresholds.take(images.cells)
        return images if above.all() else images.keep(above)


def hit_counts(images: Images) -> Array:
    """The number of hits in all images together: (places, bins of energy)."""
    bins = len(SPECTRUM_EDGES) + 1
    energy_bin = np.zeros(len(images.energies), np.uint8)
    for edge in SPECTRUM_EDGES:
        energy_bin += images.energies >= np.float32(edge)
    cell = IS_CENTRAL.take(images.cells) * np.uint8(bins) + energy_bin
    return np.bincount(cell, minlength=len(PLACES) * bins).reshape(len(PLACES), bins)[:, 1:-1]


def training_spectrum(images: Images, used: Array) -> dict[str, JsonValue]:
    """For a card: the fewest and the most hits per image, over consecutive parts of the `used` images.

    Files of different conditions follow one another, so the parts span the conditions that training saw.
    """
    size = int(np.clip(len(used) // 40, 2000, 20_000))
    parts = np.array_split(used, max(len(used) // size, 1))
    spectra = np.array([hit_counts(images.take(part)) / len(part) for part in parts])
    fewest, most = spectra.min(axis=0).round(3), spectra.max(axis=0).round(3)
    return {"edges": list(SPECTRUM_EDGES), "fewest": fewest.tolist(), "most": most.tolist()}


def differences(hits_per_image: Array, card: Card) -> list[str] | None:
    """A phrase for each bin in which a sample's spectrum is far from the training's. None if the card has none."""
    trained: Any = card.training.get("hit_spectrum")
    if trained is None:
        return None
    fewest, most = np.array(trained["fewest"]), np.array(trained["most"])
    nearest = np.clip(hits_per_image, fewest, most)
    far = np.abs(hits_per_image - nearest) > _HITS
    far &= (hits_per_image > _FACTOR * nearest) | (hits_per_image < nearest / _FACTOR)
    if floor := Floor.of(card):
        far &= np.array(SPECTRUM_EDGES[:-1]) >= np.array([[floor.outer], [floor.central]])
    return [
        f"{hits_per_image[place, at]:.1f} hits of {SPECTRUM_EDGES[at]:g} to {SPECTRUM_EDGES[at + 1]:g} GeV "
        f"{PLACES[place]}, where training had {nearest[place, at]:.1f}"
        for place, at in np.argwhere(far)
    ]
