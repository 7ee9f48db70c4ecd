"""Whether a job's crystal hits are like those that a regressor was trained on."""

from collections.abc import Mapping

from ..core.arrays import Array
from ..jobs.report.content import Check
from ..models.card import Card
from ..models.merged_photon.readout import differences


def readout_check(label: str, card: Card, spectra: Mapping[str, Array]) -> Check:
    """`spectra` are each dataset's hits per image."""
    name = f"Hits like those of the training: {label}"
    if "hit_spectrum" not in card.training or not spectra:
        return Check(name, None, "The card has no hit spectrum." if spectra else "No dataset has enough images.")
    for dataset, spectrum in spectra.items():
        if found := differences(spectrum, card):
            return Check(name, False, f"An image of {dataset} has {found[0]}. Train on files with that readout.")
    return Check(name, True, "In every dataset, each bin of hit energy is within a factor of two of the training's.")
