"""The paper's 3 x 3 algorithm: the invariant mass of two clusters of nine crystals."""

import math

import numpy as np
from pydantic import Field

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.ecal import CELLS, PHI_PITCH, PITCH, SEED, SIZE, Images, eta_of, row_of
from ...core.settings import Settings
from .estimate import MassEstimate

NO_PAIR = -9.0
"""The mass of a photon in which no pair of clusters is found."""


class ThreeByThree(Settings):
    """The cuts of the 3 x 3 algorithm. Energies are in GeV. Distances are from the centre of the photon's seed."""

    seed_energy: float = Field(1.0, gt=0)
    """The least energy of a cluster's central crystal."""
    max_delta_r: float = Field(16 * PITCH, gt=0)
    """Between a cluster's central crystal and the photon, and between the two clusters."""
    log_weight: float = Field(4.2, gt=math.log(9))
    """A crystal's weight in its cluster's position is this plus the logarithm of its share of the energy."""
    cluster_et: float = Field(0.9, ge=0)
    pair_pt: float = Field(2.5, ge=0)
    max_mass: float = Field(1.2, gt=0)
    match_delta_r: float = Field(0.08, gt=0)
    """One of the two clusters must be this close to the photon."""

    def estimate(self, images: Images) -> MassEstimate:
        """The mass of the first pair that passes, with clusters in order of their central crystals' energies."""
        cuts = (self.seed_energy, self.max_delta_r, self.log_weight, self.cluster_et, self.pair_pt, self.max_mass)
        hits = images.offsets, images.cells, images.energies
        mass = _masses(*hits, eta_of(row_of(images.ieta)), *cuts, self.match_delta_r)
        return MassEstimate(mass, None, np.zeros(len(images), bool))


@kernel
def _masses(
    offsets: Array,
    cells: Array,
    energies: Array,
    seed_eta: Array,
    seed_energy: float,
    max_delta_r: float,
    log_weight: float,
    cluster_et: float,
    pair_pt: float,
    max_mass: float,
    match_delta_r: float,
) -> Array:
    masses = np.full(len(seed_eta), NO_PAIR, np.float32)
    unused = np.zeros((SIZE + 2, SIZE + 2))
    et, eta, phi = np.empty(CELLS), np.empty(CELLS), np.empty(CELLS)  # Angles are from the photon's seed.
    for i in range(len(seed_eta)):
        for hit in range(offsets[i], offsets[i + 1]):
            unused[cells[hit] // SIZE + 1, cells[hit] % SIZE + 1] = energies[hit]
        count = 0
        while True:
            energy, row, column = 0.0, 0, 0
            for hit in range(offsets[i], offsets[i + 1]):
                r, c = divmod(int(cells[hit]), SIZE)
                hotter = energy < unused[r + 1, c + 1] >= seed_energy
                if hotter and math.hypot((r - SEED) * PITCH, (c - SEED) * PHI_PITCH) <= max_delta_r:
                    energy, row, column = unused[r + 1, c + 1], r, c
            if energy == 0:
                break
            energy, y, x = _take_cluster(unused, row, column, log_weight)
            eta[count], phi[count] = (y - SEED) * PITCH, (x - SEED) * PHI_PITCH
            et[count] = energy / math.cosh(seed_eta[i] + eta[count])
            count += et[count] > cluster_et
        for a in range(count):
            for b in range(a + 1, count):
                d_eta, d_phi = eta[a] - eta[b], phi[a] - phi[b]
                mass = math.sqrt(2 * et[a] * et[b] * (math.cosh(d_eta) - math.cos(d_phi)))
                if (
                    masses[i] == NO_PAIR
                    and 0 < mass < max_mass
                    and math.hypot(d_eta, d_phi) <= max_delta_r
                    and et[a] ** 2 + et[b] ** 2 + 2 * et[a] * et[b] * math.cos(d_phi) >= pair_pt**2
                    and min(math.hypot(eta[a], phi[a]), math.hypot(eta[b], phi[b])) < match_delta_r
                ):
                    masses[i] = mass
        unused[:] = 0
    return masses


@kernel
def _take_cluster(unused: Array, row: int, column: int, log_weight: float) -> tuple[float, float, float]:
    """The energy, row and column of the 3 x 3 around a crystal, which is then used up. `unused` has a border of 1."""
    energy = weights = y = x = 0.0
    for k in range(9):
        energy += unused[row + k // 3, column + k % 3]
    for k in range(9):
        r, c = row + k // 3, column + k % 3
        if unused[r, c] > 0:
            weight = max(0.0, log_weight + math.log(unused[r, c] / energy))
            weights, y, x = weights + weight, y + weight * (r - 1), x + weight * (c - 1)
        unused[r, c] = 0
    return energy, y / weights, x / weights
