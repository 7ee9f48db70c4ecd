"""An angular-ordered parton shower in the soft and collinear limit, with a crude hadronisation.

A parton or particle is (z, x, y): its share of the jet's pT, and its offset from the axis in eta and phi.
"""

import math

import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel

QUARK, GLUON = 4 / 3, 3.0
"""Colour factors."""
Z, X, Y, SUBJET, COLOUR, REACH = range(6)
"""Columns of a parton. A particle has the first four. `REACH` is the widest angle at which it radiates."""
GROOMED_AWAY = -1
"""The subjet of what soft drop removes."""

LEAST_KT = 1.0  # GeV
LARGEST_COUPLING = 0.48
SOFTEST_EMISSION = 0.002
NARROWEST_EMISSION = 0.01
HADRON_KT = 0.35  # GeV
MOST_PARTICLES = 96


@kernel
def coupling(kt: Array | float) -> Array | float:
    """alpha_s at one loop, for kt in GeV of at least `LEAST_KT`."""
    return 0.88 / np.log(kt / 0.155)


def shower(partons: Array, jet_pt: Array, rng: np.random.Generator) -> Array:
    """(jets, slots, 6) partons to (jets, `MOST_PARTICLES`, 4) particles, hardest first. Empty slots have z = 0."""
    particles = np.zeros((len(partons), MOST_PARTICLES, SUBJET + 1))
    _shower(partons, jet_pt, int(rng.integers(2**32)), np.empty((256, REACH + 1)), particles)
    return particles


@kernel
def _shower(partons: Array, jet_pt: Array, seed: int, stack: Array, particles: Array) -> None:
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator: numpy's is untouched)
    for jet in range(len(partons)):
        waiting = found = 0
        for slot in range(partons.shape[1]):
            for column in range(REACH + 1):
                stack[waiting, column] = partons[jet, slot, column]
            waiting += partons[jet, slot, Z] > 0
        while waiting:
            waiting -= 1
            z, x, y = stack[waiting, Z], stack[waiting, X], stack[waiting, Y]
            subjet, colour, angle = stack[waiting, SUBJET], stack[waiting, COLOUR], stack[waiting, REACH]
            # Emissions are tried at the largest coupling, uniformly in ln(angle) and ln(share), and then vetoed.
            rate = 2 * LARGEST_COUPLING * colour / math.pi * math.log(0.5 / SOFTEST_EMISSION)
            while colour > 0 and waiting < len(stack):
                angle *= _uniform() ** (1 / rate)
                if angle < NARROWEST_EMISSION or 0.5 * z * jet_pt[jet] * angle < LEAST_KT:
                    break
                share = 0.5 * (2 * SOFTEST_EMISSION) ** _uniform()
                kt = share * z * jet_pt[jet] * angle
                if kt > LEAST_KT and _uniform() * LARGEST_COUPLING < (1 - share) * coupling(kt):
                    turn = 2 * math.pi * _uniform()
                    dx, dy = angle * math.cos(turn), angle * math.sin(turn)
                    gluon = (share * z, x + (1 - share) * dx, y + (1 - share) * dy, subjet, GLUON, angle)
                    for column in range(REACH + 1):
                        stack[waiting, column] = gluon[column]
                    waiting += 1
                    z, x, y = (1 - share) * z, x - share * dx, y - share * dy
            found = _hadronise(z, x, y, subjet, jet_pt[jet], particles[jet], found)


@kernel
def _hadronise(z: float, x: float, y: float, subjet: float, jet_pt: float, particles: Array, found: int) -> int:
    """Breaks a parton into hadrons, and sorts them in among the `found` so far."""
    while z > 0:
        taken = z if z * jet_pt < 3 or _uniform() < 0.05 else z * (0.1 + 0.6 * _uniform())
        z -= taken
        angle = min(HADRON_KT * math.sqrt(-2 * math.log(_uniform())) / (taken * jet_pt), 0.3)
        turn = 2 * math.pi * _uniform()
        place = min(found, len(particles) - 1)
        found = place + 1
        while place and particles[place - 1, Z] < taken:
            for column in range(SUBJET + 1):
                particles[place, column] = particles[place - 1, column]
            place -= 1
        particles[place, Z], particles[place, SUBJET] = taken, subjet
        particles[place, X], particles[place, Y] = x + angle * math.cos(turn), y + angle * math.sin(turn)
    return found


@kernel
def _uniform() -> float:
    return 1 - np.random.random()  # noqa: NPY002


def n2(particles: Array) -> Array:
    """N2 with beta = 1 of the groomed jets among (jets, k, 4) particles; -1 where there are too few."""
    result = np.empty(len(particles))
    share = np.where(particles[..., SUBJET] == GROOMED_AWAY, 0, particles[..., Z])
    _n2(share, np.ascontiguousarray(particles), np.empty((share.shape[1], share.shape[1])), result)
    return result


@kernel
def _n2(share: Array, particles: Array, angle: Array, result: Array) -> None:
    for jet in range(len(share)):
        z, p = share[jet], particles[jet]
        total = pairs = triplets = 0.0
        for i in range(len(z)):
            total += z[i]
            for j in range(i):
                a = angle[i, j] = math.sqrt((p[i, X] - p[j, X]) ** 2 + (p[i, Y] - p[j, Y]) ** 2)
                pairs += z[i] * z[j] * a
                for k in range(j):
                    triplets += z[i] * z[j] * z[k] * min(a * angle[i, k], a * angle[j, k], angle[i, k] * angle[j, k])
        result[jet] = total * triplets / pairs**2 if triplets > 0 else -1.0
