"""A jet's constituents as the sequence that the anomaly network reads.

Every jet is brought to the same direction, mass and energy, so that the sequence holds its substructure alone.
"""

import math

import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from .constituents import Constituents

ALIGNED_MASS = 0.25
"""At an energy of 1."""
ALIGNED_RADIUS = 1.0

# Rows of the array that holds one jet: its massless particles in the laboratory, then in the aligned frame.
LAB_X, LAB_Y, LAB_Z, LAB_E, X, Y, Z, PT, ETA, PHI = range(10)


def aligned_sequences(constituents: Constituents, *, length: int) -> Array:
    """(jets, length, 3) float32: pT fraction, eta and phi in the aligned frame, then zeros.

    A jet whose constituents have no invariant mass cannot be aligned, and is all zeros.
    """
    pt, eta, phi = (column.astype(np.float64) for column in (constituents.pt, constituents.eta, constituents.phi))
    sequences = np.zeros((len(constituents.offsets) - 1, length, 3), np.float32)
    work = np.empty((PHI + 1, np.diff(constituents.offsets).max(initial=0)))
    _fill_sequences(constituents.offsets, pt, eta, phi, work, sequences)
    return sequences


@kernel
def _fill_sequences(offsets: Array, pt: Array, eta: Array, phi: Array, jet: Array, sequences: Array) -> None:
    for i in range(len(sequences)):
        count = 0
        for row in range(offsets[i], offsets[i + 1]):
            if pt[row] > 0 and math.isfinite(pt[row] + eta[row] + phi[row]):
                jet[LAB_X, count], jet[LAB_Y, count] = pt[row] * math.cos(phi[row]), pt[row] * math.sin(phi[row])
                jet[LAB_Z, count], jet[LAB_E, count] = pt[row] * math.sinh(eta[row]), pt[row] * math.cosh(eta[row])
                count += 1
        count = _prune(jet, count, sequences.shape[1])
        if count:
            _orient(jet, count)
            _order(jet, count, sequences[i])


@kernel
def _prune(jet: Array, count: int, length: int) -> int:
    """Removes one particle at a time and realigns: those too far out, then the lowest in pT x distance."""
    while _align(jet, count):
        farthest = least = 0
        largest_distance, least_moment = 0.0, math.inf
        for k in range(count):
            distance = jet[ETA, k] ** 2 + jet[PHI, k] ** 2
            if distance > largest_distance:
                farthest, largest_distance = k, distance
            if jet[PT, k] ** 2 * distance < least_moment:
                least, least_moment = k, jet[PT, k] ** 2 * distance
        too_far = largest_distance >= ALIGNED_RADIUS**2
        if not too_far and count <= length:
            return count
        count -= 1
        for row in range(X):
            jet[row, farthest if too_far else least] = jet[row, count]
    return 0


@kernel
def _align(jet: Array, count: int) -> bool:
    """Rotates to phi 0, boosts along z to eta 0, scales to the aligned mass, and boosts along x to energy 1."""
    px = py = pz = energy = 0.0
    for k in range(count):
        px, py, pz, energy = px + jet[LAB_X, k], py + jet[LAB_Y, k], pz + jet[LAB_Z, k], energy + jet[LAB_E, k]
    pt, mt_squared = math.sqrt(px**2 + py**2), energy**2 - pz**2
    if not (pt > 0 and mt_squared - pt**2 > 1e-12 * energy**2):
        return False
    mt, scale = math.sqrt(mt_squared), ALIGNED_MASS / math.sqrt(mt_squared - pt**2)
    cos, sin, cosh, sinh = scale * px / pt, scale * py / pt, scale * energy / mt, scale * pz / mt
    # A boost along x multiplies E + px by this factor, and divides E - px by it.
    stretch = (1 + math.sqrt(1 - ALIGNED_MASS**2)) / (scale * (mt + pt))
    for k in range(count):
        x, e = cos * jet[LAB_X, k] + sin * jet[LAB_Y, k], cosh * jet[LAB_E, k] - sinh * jet[LAB_Z, k]
        jet[X, k] = 0.5 * (stretch * (e + x) - (e - x) / stretch)
        jet[Y, k] = cos * jet[LAB_Y, k] - sin * jet[LAB_X, k]
        jet[Z, k] = cosh * jet[LAB_Z, k] - sinh * jet[LAB_E, k]
    _set_angles(jet, count)
    return True


@kernel
def _set_angles(jet: Array, count: int) -> None:
    for k in range(count):
        jet[PT, k] = math.sqrt(jet[X, k] ** 2 + jet[Y, k] ** 2)
        slope = jet[Z, k] / jet[PT, k]
        jet[ETA, k] = math.log(slope + math.sqrt(1 + slope**2))  # asinh, at a third of its cost
        jet[PHI, k] = math.atan2(jet[Y, k], jet[X, k])


@kernel
def _orient(jet: Array, count: int) -> None:
    """Turns the jet about its axis until the most energetic particle has eta 0 and positive phi, and puts it first."""
    hardest = 0
    for k in range(count):
        if jet[PT, k] ** 2 + jet[Z, k] ** 2 > jet[PT, hardest] ** 2 + jet[Z, hardest] ** 2:
            hardest = k
    angle = math.atan2(jet[Z, hardest], jet[Y, hardest])
    cos, sin = math.cos(angle), math.sin(angle)
    for k in range(count):
        jet[Y, k], jet[Z, k] = cos * jet[Y, k] + sin * jet[Z, k], cos * jet[Z, k] - sin * jet[Y, k]
    _set_angles(jet, count)
    _swap(jet, 0, hardest)


@kernel
def _order(jet: Array, count: int, sequence: Array) -> None:
    """Each next particle has the largest pT x Delta R to the last. The second is mirrored to positive eta."""
    total = jet[PT, 0]
    for step in range(1, count):
        best, largest = step, -1.0
        for k in range(step, count):
            distance = (jet[ETA, k] - jet[ETA, step - 1]) ** 2 + (jet[PHI, k] - jet[PHI, step - 1]) ** 2
            if jet[PT, k] ** 2 * distance > largest:
                best, largest = k, jet[PT, k] ** 2 * distance
        _swap(jet, step, best)
        total += jet[PT, step]
    mirror = -1.0 if jet[ETA, 1] < 0 else 1.0
    for k in range(count):
        sequence[k, 0], sequence[k, 1], sequence[k, 2] = jet[PT, k] / total, mirror * jet[ETA, k], jet[PHI, k]


@kernel
def _swap(jet: Array, a: int, b: int) -> None:
    for row in range(PT, PHI + 1):
        jet[row, a], jet[row, b] = jet[row, b], jet[row, a]
