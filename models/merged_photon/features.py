"""What the sparse network sees of an image: its hottest crystals, and a few sums over all of them.

Two massless photons that share the transverse energy E_T as z to 1 - z, an angle R apart, have the mass
E_T R sqrt(z (1 - z)). That is also E_T times the energy-weighted spread of their positions. Most inputs are
this estimate for one hit, one 3 x 3 block or one window, so the network only has to learn which to believe.

Positions are in crystals. `y` runs along eta, away from the barrel's middle, and `x` along phi.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Columns
from ...core.compiled import kernel
from ...core.ecal import CELLS, PITCH, SEED, SIZE, Images

HITS = 32
HIT_FEATURES = 24
WINDOWS = ((1, 1), (2, 2), (3, 4), (10, 10))
"""Half widths in eta and phi of the windows whose spreads are inputs."""
SUMMARY_FEATURES = 8 + 4 * len(WINDOWS)
_MIDDLE = SEED + 2
"""The seed's index in a canvas that holds a mirrored image with a border."""


@dataclass(frozen=True)
class View:
    """How training varies each image. The network is told of the mirrorings, so they need not be true symmetries."""

    eta_sign: Array
    phi_sign: Array
    energy_scale: Array


def sparse_inputs(images: Images, view: View | None = None) -> Columns:
    """`hits`, (n, 32, 24) with zeros where an image has fewer, and `summary`, (n, 24)."""
    ones = np.ones(len(images))
    view = view or View(ones, ones, ones)
    hits = np.zeros((len(images), HITS, HIT_FEATURES), np.float32)
    summary = np.empty((len(images), SUMMARY_FEATURES), np.float32)
    varied = np.stack([view.eta_sign, view.phi_sign, view.energy_scale], axis=1, dtype=np.float64)
    _fill(images.offsets, images.cells, images.energies, images.ieta, varied, hits, summary)
    return {"hits": hits, "summary": summary}


@kernel
def _fill(offsets: Array, cells: Array, energies: Array, ieta: Array, view: Array, hits: Array, summary: Array) -> None:
    shares = np.zeros((2 * _MIDDLE + 1, 2 * _MIDDLE + 1), np.float32)
    roots = np.zeros((2 * _MIDDLE + 1, 2 * _MIDDLE + 1), np.float32)
    rows, columns, hottest = np.empty(CELLS, np.int64), np.empty(CELLS, np.int64), np.empty(HITS, np.int64)
    for i in range(len(ieta)):
        first, count = offsets[i], offsets[i + 1] - offsets[i]
        eta_sign, phi_sign = view[i, 0], view[i, 1]
        outward = int(eta_sign) if ieta[i] > 0 else -int(eta_sign)
        total = 1e-3  # An empty image has finite inputs too.
        for h in range(count):
            total += energies[first + h]
        for h in range(count):
            row, column = divmod(int(cells[first + h]), SIZE)
            rows[h], columns[h] = _MIDDLE + (row - SEED) * outward, _MIDDLE + (column - SEED) * int(phi_sign)
            shares[rows[h], columns[h]] = energies[first + h] / total
            roots[rows[h], columns[h]] = math.sqrt(shares[rows[h], columns[h]])

        eta = (abs(ieta[i]) - 0.5) * PITCH
        et = view[i, 2] * total / math.cosh(eta)
        gev_per_crystal, log_et = et * PITCH, math.log(et / 50)
        _, y0, x0 = _block(shares, _MIDDLE, _MIDDLE)
        for k, value in enumerate((log_et, et / 50, 50 / max(et, 5.0), eta, eta_sign, phi_sign, y0, x0)):
            summary[i, k] = value
        for k in range(len(WINDOWS)):
            share, yy, xx, xy = _moments(shares, rows, columns, count, WINDOWS[k][0], WINDOWS[k][1])
            summary[i, 8 + 4 * k] = share
            for j, moment in enumerate((yy, xx, xy)):
                summary[i, 9 + 4 * k + j] = gev_per_crystal * math.copysign(math.sqrt(abs(moment)), moment)

        _choose_hottest(energies, first, count, hottest)
        for slot in range(min(count, HITS)):
            row, column = rows[hottest[slot]], columns[hottest[slot]]
            share, root = float(shares[row, column]), roots[row, column]
            for k in range(9):
                neighbour = roots[row + k // 3 - 1, column + k % 3 - 1]
                hits[i, slot, k] = 2 * neighbour / (neighbour + root + 1e-12) - 0.7
            hits[i, slot, 4] = 0.5 * math.log(share * et + 1e-6)  # In place of the hit's ratio to itself.
            y, x = row - _MIDDLE - y0, column - _MIDDLE - x0
            block, block_y, block_x = _block(shares, row, column)
            block_y, block_x = abs(y + block_y), abs(x + block_x)
            hit_mass = gev_per_crystal * math.sqrt(share * max(1 - share, 0) * (y * y + x * x))
            block_mass_per_crystal = gev_per_crystal * math.sqrt(block * max(1 - block, 0))
            features = (
                y / (1 + 0.5 * abs(y)),
                x / (1 + 0.5 * abs(x)),
                3.0 * root,
                0.5 * min(block_y, 4.0),
                math.log(1 + block_x),
                2 * min(hit_mass, 3.0),
                min(block_mass_per_crystal * math.sqrt(block_y**2 + block_x**2), 3.0),
                2 * min(block_mass_per_crystal * block_y, 3.0),  # Conversions spread in phi alone, so this is cleaner.
                log_et,
                eta - 0.7,
                eta_sign,
                phi_sign,
                3 * y0,
                3 * x0,
                1.0,
            )
            for k in range(len(features)):
                hits[i, slot, 9 + k] = features[k]
        for h in range(count):
            shares[rows[h], columns[h]] = roots[rows[h], columns[h]] = 0


@kernel
def _block(shares: Array, row: int, column: int) -> tuple[float, float, float]:
    """The share of the energy in a 3 x 3 block, and its centroid from the block's middle."""
    share, y, x = 1e-9, 0.0, 0.0
    for r in range(-1, 2):
        for c in range(-1, 2):
            one = shares[row + r, column + c]
            share, y, x = share + one, y + r * one, x + c * one
    return share, y / share, x / share


@kernel
def _moments(
    shares: Array, rows: Array, columns: Array, count: int, half_height: int, half_width: int
) -> tuple[float, float, float, float]:
    """The share of the energy in a window around the seed, and its central second moments."""
    share, y, x, yy, xx, xy = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0
    for h in range(count):
        r, c = rows[h] - _MIDDLE, columns[h] - _MIDDLE
        if abs(r) <= half_height and abs(c) <= half_width:
            one = shares[rows[h], columns[h]]
            share, y, x = share + one, y + one * r, x + one * c
            yy, xx, xy = yy + one * r * r, xx + one * c * c, xy + one * r * c
    y, x = y / share, x / share
    return share, yy / share - y * y, xx / share - x * x, xy / share - x * y


@kernel
def _choose_hottest(energies: Array, first: int, count: int, hottest: Array) -> None:
    """Fill `hottest` with an image's most energetic hits, in no order."""
    for h in range(count):
        if h < HITS:
            hottest[h] = h
            continue
        coldest = 0
        for slot in range(1, HITS):
            if energies[first + hottest[slot]] < energies[first + hottest[coldest]]:
                coldest = slot
        if energies[first + h] > energies[first + hottest[coldest]]:
            hottest[coldest] = h
