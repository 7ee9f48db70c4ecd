"""Keeps only the crystals that a supercluster would hold: the paper's "clustered" inputs."""

import numpy as np
from pydantic import Field

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.ecal import CELLS, SEED, SIZE, Images
from ...core.settings import Settings


class Clustering(Settings):
    """A stand-in for CMS's superclustering, since hit tables do not say which hits were clustered."""

    hit_energy: float = Field(0.08, ge=0)
    """GeV. Crystals below this join no cluster."""
    seed_energy: float = Field(0.23, ge=0)
    """GeV. A cluster grows from a crystal above this, through crystals that touch."""
    rows: int = Field(2, ge=0, le=16)
    """Clusters start within this many crystals in eta of the photon's seed, at any phi."""


def clustered(images: Images, settings: Clustering) -> Images:
    cuts = settings.hit_energy, settings.seed_energy, settings.rows
    return images.keep(_in_cluster(images.offsets, images.cells, images.energies, *cuts))


@kernel
def _in_cluster(
    offsets: Array, cells: Array, energies: Array, hit_energy: float, seed_energy: float, rows: int
) -> Array:
    kept = np.zeros(len(cells), np.bool_)
    waiting = np.full((SIZE + 2, SIZE + 2), -1)
    stack = np.empty(CELLS, np.int64)
    for i in range(len(offsets) - 1):
        height = 0
        for hit in range(offsets[i], offsets[i + 1]):
            row, column = divmod(int(cells[hit]), SIZE)
            if energies[hit] >= seed_energy and abs(row - SEED) <= rows:
                stack[height] = hit
                height += 1
            elif energies[hit] >= hit_energy:
                waiting[row + 1, column + 1] = hit
        while height:
            height -= 1
            kept[stack[height]] = True
            row, column = divmod(int(cells[stack[height]]), SIZE)
            for r in range(row, row + 3):
                for c in range(column, column + 3):
                    if waiting[r, c] >= 0:
                        stack[height], waiting[r, c] = waiting[r, c], -1
                        height += 1
        waiting[:] = -1
    return kept
