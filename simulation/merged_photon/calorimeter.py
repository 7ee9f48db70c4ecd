"""Showers in the crystals, then pileup, noise and readout thresholds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core import ecal
from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.ecal import CELLS, COLUMNS, ROWS, SEED, SIZE, Images
from .tracker import HADRON, PHOTON, Particles, propagate


@dataclass(frozen=True)
class Conditions:
    pileup: float = 30.0
    """The mean number of interactions."""
    noise: float = 0.06
    """GeV per crystal."""
    selective_readout: bool = False
    """As in CMS: towers of 5 x 5 crystals with much energy are read whole, and the threshold elsewhere is lower."""


CMS_LIKE = Conditions(noise=0.033, selective_readout=True)
"""About the noise and the thresholds of CMS's open full simulation."""


class Shower(NamedTuple):
    """What `benchmarks/ecal_simulation.py --tune` fits to Geant4. Lengths are in crystals.

    Across its axis a shower is four Gaussians: a core, a body, a halo and a skirt. The wider ones lie deeper.
    """

    core_width: float = 0.0513
    body_width: float = 0.2185
    halo_width: float = 0.5431
    skirt_width: float = 1.1357
    body_share: float = 0.4595
    halo_share: float = 0.1099
    skirt_share: float = 0.0881
    core_depth: float = 3.0431
    """For an electron of 30 GeV."""
    halo_depth: float = 5.004
    share_jitter: float = 0.0805
    """How the halo's and skirt's shares vary between showers of 30 GeV."""
    wander: float = 0.2376
    """How far each Gaussian strays from the axis in a shower of 30 GeV, as a share of its width."""
    granule: float = 0.0068
    """GeV. The energy of the halo and the skirt arrives as if in lumps of this size."""
    containment: float = 0.9825
    central_material: float = 0.407
    forward_material: float = 2.0141
    material_power: float = 1.7988
    pileup_et: float = 0.3547
    """GeV, the mean of an exponential."""


TUNED = Shower()
TILT = math.tan(math.radians(3))
"""The crystals point 3 degrees past the collision, in eta and in phi."""
RADIATION_LENGTH = 0.89 / 2.25
"""In crystal widths."""
PILEUP_PHOTONS = 0.12
"""In a window of 32 x 32 crystals, for each interaction."""
PHOTOSTATISTICS, INTERCALIBRATION = 0.021, 0.01
THRESHOLD_SIGMAS, CENTRAL_THRESHOLD = 3.0, 0.02
"""A crystal is read above 3 times the noise, or above 20 MeV in the seed's 5 x 5."""
SELECTIVE_SIGMAS, TOWER, TOWER_THRESHOLD = 2.7, 5, 1.0
"""In the selective readout, the seed's 5 x 5 and each tower above 1 GeV keep all that is positive."""
_MARGIN = 4
"""How far the seed may be from where the hardest particle lands."""
_CANVAS = SIZE + 2 * _MARGIN
_REACH = 4


def detect(
    particles: Particles,
    pileup: Array,
    noise: Array,
    rng: np.random.Generator,
    shower: Shower = TUNED,
    *,
    selective_readout: bool = False,
) -> Images:
    """One image for each candidate. `pileup` and `noise`, (candidates,), are the conditions that each meets."""
    tracker_rng, shower_rng, crystal_rng = rng.spawn(3)
    profile = shower.central_material, shower.forward_material, shower.material_power
    owner, kind, energy, eta, phi, slope = propagate(particles, profile, tracker_rng).T
    candidate: Array = owner.astype(np.int64)
    count = len(pileup)
    row, column = ecal.position_of(eta, phi)

    # Each canvas is centred on the hardest electron or photon that arrives.
    rank = np.where(np.abs(kind) == HADRON, 1e-6, 1) * energy
    hardest = np.zeros(count)
    np.maximum.at(hardest, candidate, rank)
    leads = rank == hardest[candidate]
    centre: Array = np.zeros((2, count), np.int64)
    centre[:, candidate[leads]] = np.clip(np.rint(row[leads]), 0, ROWS - 1), np.rint(column[leads])
    y, x = row - centre[0, candidate], (column - centre[1, candidate] + 180) % COLUMNS - 180

    soft = np.repeat(np.arange(count), tracker_rng.poisson(PILEUP_PHOTONS * pileup * _CANVAS**2 / CELLS))
    soft_y, soft_x = tracker_rng.uniform(-_CANVAS / 2, _CANVAS / 2, (2, len(soft))) + 0.5
    soft_energy = tracker_rng.exponential(shower.pileup_et, len(soft)) * np.cosh(ecal.eta_of(centre[0, soft])) + 1e-3
    zeros = np.zeros(len(soft))
    candidate, kind, energy, y, x, slope = map(
        np.concatenate,
        zip((candidate, kind, energy, y, x, slope), (soft, zeros, soft_energy, soft_y, soft_x, zeros), strict=True),
    )

    outward = np.sign(centre[0, candidate] + y - 84.5)
    blobs = _blobs(kind, energy, y, x, outward, slope, shower, shower_rng)
    order = np.argsort(candidate, kind="stable")
    starts = np.searchsorted(candidate[order], np.arange(count + 1))
    images, shifts = np.zeros((count, SIZE, SIZE), np.float32), np.zeros((2, count), np.int64)
    _read_out(starts, blobs[order], centre[0], noise.astype(np.float64), shower.granule, crystal_rng, images, shifts)
    seed_row, seed_column = centre + shifts
    _suppress(images, seed_row, seed_column % COLUMNS, noise.astype(np.float64), selective_readout)
    return Images.from_dense(images, ecal.ieta_of(seed_row), seed_column % COLUMNS + 1)


def _blobs(
    kind: Array, energy: Array, y: Array, x: Array, outward: Array, slope: Array, s: Shower, rng: np.random.Generator
) -> Array:
    """Each shower's four Gaussians, (showers, 4, 4): energy, y, x and width."""
    count, hadron = len(energy), np.abs(kind) == HADRON
    # Four hadrons in ten cross the crystals without a shower. The rest leave a part of their energy, spread wide.
    showers = hadron & (rng.random(count) > 0.4)
    energy = np.where(
        hadron, np.where(showers, energy * rng.uniform(0.05, 0.7, count), np.minimum(energy, 0.28)), energy
    )
    delay = RADIATION_LENGTH * (
        np.log(energy / 30) + np.where(kind == PHOTON, 9 / 7, 0.7) * rng.exponential(size=count)
    )
    depth = np.maximum(np.linspace(s.core_depth, s.halo_depth, 3)[[0, 1, 2, 2]] + delay[:, None], 0.2)

    jitter = np.exp(np.minimum(s.share_jitter * (30 / energy) ** 0.25, 0.4) * rng.standard_normal(count))
    shares = np.stack(
        [0 * jitter, s.body_share * np.sqrt(jitter), s.halo_share * jitter, s.skirt_share * jitter], axis=1
    )
    shares[:, 0] = np.maximum(1 - shares.sum(axis=1), 0)
    shares *= s.containment / shares.sum(axis=1, keepdims=True)
    widths = np.array([s.core_width, s.body_width, s.halo_width, s.skirt_width]) * np.where(showers, 2.5, 1)[:, None]
    # A shower is long, so one that enters at an angle is also wide.
    widths = np.hypot(widths, slope[:, None])
    y, x = y[:, None] + depth * (TILT * outward)[:, None], x[:, None] + depth * (TILT + slope)[:, None]
    stray_y, stray_x = np.minimum(s.wander * np.sqrt(30 / energy), 0.5)[:, None] * rng.standard_normal((2, count, 4))
    y, x = y + widths * stray_y, x + widths * stray_x
    return np.stack([shares * energy[:, None], y, x, widths], axis=2)


@kernel
def _read_out(
    starts: Array,
    blobs: Array,
    centre_rows: Array,
    noise: Array,
    granule: float,
    rng: np.random.Generator,
    images: Array,
    shifts: Array,
) -> None:
    """Fill `images`, and `shifts` with each seed's offset from its canvas's centre."""
    energy, lumpy = np.zeros((_CANVAS, _CANVAS)), np.zeros((_CANVAS, _CANVAS))
    along_y, along_x = np.empty(_CANVAS), np.empty(_CANVAS)
    middle = SEED + _MARGIN
    for i in range(len(images)):
        for shower in range(starts[i], starts[i + 1]):
            for part in range(4):
                width = blobs[shower, part, 3]
                top, bottom = _integrate(blobs[shower, part, 1] + middle, width, along_y)
                left, right = _integrate(blobs[shower, part, 2] + middle, width, along_x)
                for r in range(top, bottom):
                    for c in range(left, right):
                        deposit = blobs[shower, part, 0] * along_y[r] * along_x[c]
                        energy[r, c] += deposit
                        lumpy[r, c] += deposit if part >= 2 else 0.0
        hottest, row, column = -np.inf, middle, middle
        for r in range(_CANVAS):
            for c in range(_CANVAS):
                mean = energy[r, c]
                variance = (
                    noise[i] ** 2 + granule * lumpy[r, c] + PHOTOSTATISTICS**2 * mean + (INTERCALIBRATION * mean) ** 2
                )
                energy[r, c], lumpy[r, c] = mean + math.sqrt(variance) * rng.standard_normal(), 0.0
                near = max(abs(r - middle), abs(c - middle)) <= _MARGIN and 0 <= centre_rows[i] + r - middle < ROWS
                if near and energy[r, c] > hottest:
                    hottest, row, column = energy[r, c], r, c
        shifts[0, i], shifts[1, i] = row - middle, column - middle
        for r in range(SIZE):
            for c in range(SIZE):
                images[i, r, c] = energy[row - SEED + r, column - SEED + c]
        for r in range(_CANVAS):
            for c in range(_CANVAS):
                energy[r, c] = 0.0


@kernel
def _suppress(images: Array, seed_rows: Array, seed_columns: Array, noise: Array, selective: bool) -> None:
    """Set the crystals that are not read out to zero."""
    for i in range(len(images)):
        first_row, first_column = (seed_rows[i] - SEED) % TOWER, (seed_columns[i] - SEED) % TOWER
        towers = np.zeros((SIZE // TOWER + 2, SIZE // TOWER + 2))
        for r in range(SIZE if selective else 0):
            for c in range(SIZE):
                towers[(first_row + r) // TOWER, (first_column + c) // TOWER] += images[i, r, c]
        for r in range(SIZE):
            for c in range(SIZE):
                central = max(abs(r - SEED), abs(c - SEED)) <= 2
                if not selective:
                    threshold = CENTRAL_THRESHOLD if central else THRESHOLD_SIGMAS * noise[i]
                elif central or towers[(first_row + r) // TOWER, (first_column + c) // TOWER] > TOWER_THRESHOLD:
                    threshold = 0.0
                else:
                    threshold = SELECTIVE_SIGMAS * noise[i]
                if images[i, r, c] <= threshold:
                    images[i, r, c] = 0


@kernel
def _integrate(position: float, width: float, shares: Array) -> tuple[int, int]:
    """Fill `shares[first:last]` with a Gaussian's share in each crystal."""
    reach = min(3.5 * width, _REACH)
    first, last = max(math.floor(position - reach + 0.5), 0), min(math.floor(position + reach + 1.5), _CANVAS)
    below = math.erf((first - 0.5 - position) / (width * math.sqrt(2)))
    for k in range(first, last):
        above = math.erf((k + 0.5 - position) / (width * math.sqrt(2)))
        shares[k], below = (above - below) / 2, above
    return first, last
