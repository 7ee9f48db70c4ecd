"""Gives training images more noise, more pileup and higher thresholds, so that a network leans on none of them."""

import math

import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.ecal import CELLS, IS_CENTRAL, ROWS, SEED, SIZE, Images, eta_of, row_of
from .settings import VariedConditions

_PILEUP_HITS, _PILEUP_ET = 0.12, 0.3
"""For each interaction: the soft photons in an image, and the mean E_T in GeV that one leaves in a crystal."""
_MOST_ADDED = 64


def varied(images: Images, settings: VariedConditions, rng: np.random.Generator) -> Images:
    """The images, of which a share has conditions that are drawn evenly up to those of `settings`."""
    changed = rng.random(len(images)) < settings.share
    noise, pileup, central, outer = changed * rng.random((4, len(images)))
    added = np.minimum(rng.poisson(_PILEUP_HITS * settings.pileup * pileup), _MOST_ADDED)
    rows = row_of(images.ieta)
    conditions = np.stack(
        [
            settings.noise * noise,
            _PILEUP_ET * np.cosh(eta_of(rows)),
            settings.central_threshold * central,
            settings.outer_threshold * outer,
        ],
        axis=1,
    )
    hits = _read_again(images.offsets, images.cells, images.energies, rows, added, conditions, IS_CENTRAL, rng)
    return Images(*hits, images.ieta, images.iphi)


@kernel
def _read_again(
    offsets: Array,
    cells: Array,
    energies: Array,
    seed_rows: Array,
    added: Array,
    conditions: Array,
    is_central: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    room = len(cells) + added.sum()
    new_offsets = np.zeros(len(offsets), np.int64)
    new_cells, new_energies = np.empty(room, np.uint16), np.empty(room, np.float32)
    image, count = np.zeros(CELLS, np.float32), 0
    for i in range(len(seed_rows)):
        noise, pileup_energy, central, outer = conditions[i]
        for hit in range(offsets[i], offsets[i + 1]):
            image[cells[hit]] = energies[hit] + (noise * rng.standard_normal() if noise else 0.0)
        for _ in range(added[i]):
            cell = math.floor(CELLS * rng.random())
            if 0 <= seed_rows[i] + cell // SIZE - SEED < ROWS:
                image[cell] += pileup_energy * rng.standard_exponential()
        for cell in range(CELLS):
            if image[cell] != 0:
                if image[cell] > (central if is_central[cell] else outer):
                    new_cells[count], new_energies[count] = cell, image[cell]
                    count += 1
                image[cell] = 0
        new_offsets[i + 1] = count
    return new_offsets, new_cells[:count], new_energies[:count]
