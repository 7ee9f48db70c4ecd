"""Carries particles through the tracker: conversions, bremsstrahlung, scattering and bending."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.ecal import FRONT_RADIUS

PHOTON, ELECTRON, HADRON = 0, 1, 2
LAYERS = (4.0, 7.0, 11.0, 16.0, 26.0, 34.0, 42.0, 50.0, 61.0, 69.0, 78.0, 87.0, 96.0, 108.0)
"""Radii in cm. Each layer holds the same share of the material."""
CURVATURE = 0.003 * 3.8
"""1 / cm, at a pT of 1 GeV in 3.8 T."""
SCATTERING = 0.0136
"""Radians, at 1 GeV in one radiation length."""
SOFTEST = 0.03
"""GeV of pT. Softer particles are not followed."""


@dataclass(frozen=True)
class Particles:
    """Massless particles, each of which belongs to one photon candidate."""

    candidate: Array
    kind: Array
    """PHOTON, or ELECTRON or HADRON times the charge."""
    pt: Array
    eta: Array
    phi: Array

    @classmethod
    def join(cls, *parts: Self) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def material(eta: Array, profile: tuple[float, float, float]) -> Array:
    """Radiation lengths along the way to the ECAL. `profile` is their number at eta 0 and 1.4, and a power."""
    central, forward, power = profile
    return np.asarray(central + (forward - central) * np.minimum(np.abs(eta) / 1.4, 1.05) ** power)


def propagate(particles: Particles, profile: tuple[float, float, float], rng: np.random.Generator) -> Array:
    """What reaches the ECAL, by candidate. Columns: candidate, kind, energy, eta, phi, and the slope in phi."""
    p = particles
    table = np.stack([p.candidate, p.kind, p.pt, p.eta, p.phi, material(p.eta, profile)], axis=1, dtype=np.float64)
    table = table[np.argsort(p.candidate, kind="stable")]
    arrivals = np.empty((40 * len(table) + 4000, 6))
    return arrivals[: _cascade(table, arrivals, rng)]


@kernel
def _cascade(particles: Array, arrivals: Array, rng: np.random.Generator) -> int:
    """Each particle's offspring wait on a stack as (kind, pT, layer, z, phi, sine to the radius, p_z / pT)."""
    stack = np.empty((1024, 7))
    count = 0
    for i in range(len(particles)):
        sinh_eta, thickness = math.sinh(particles[i, 3]), particles[i, 5] / len(LAYERS)
        cosh_eta, conversion = math.cosh(particles[i, 3]), 1 - math.exp(-7 / 9 * thickness)
        height = _push(stack, 0, particles[i, 1], particles[i, 2], 0.0, 0.0, particles[i, 4], 0.0, sinh_eta)
        while height:
            height -= 1
            kind, pt, layer = stack[height, 0], stack[height, 1], int(stack[height, 2])
            z, phi, sine, dip = stack[height, 3], stack[height, 4], stack[height, 5], stack[height, 6]
            while pt > SOFTEST:
                inner = LAYERS[layer - 1] if layer else 0.0
                outer = LAYERS[layer] if layer < len(LAYERS) else FRONT_RADIUS
                # In a solenoid, r sin(angle) - curvature r^2 / 2 is conserved.
                curvature, middle = np.sign(kind) * CURVATURE / pt, (inner + outer) / 2
                conserved = inner * sine - curvature * inner**2 / 2
                halfway, sine = conserved / middle + curvature * middle / 2, conserved / outer + curvature * outer / 2
                if max(abs(sine), abs(halfway)) > 0.95:
                    break
                path = (outer - inner) / math.sqrt(1 - halfway**2)
                z, phi, layer = z + path * dip, phi + path * halfway / middle, layer + 1
                if layer > len(LAYERS):
                    if count < len(arrivals):
                        arrival = (particles[i, 0], kind, pt * cosh_eta, math.asinh(z / outer), phi, sine)
                        for k in range(6):
                            arrivals[count, k] = arrival[k]
                        count += 1
                    break
                if kind == PHOTON and rng.random() < conversion:
                    share = rng.random()
                    while rng.random() > 1 - 4 / 3 * share * (1 - share):
                        share = rng.random()
                    height = _push(stack, height, -1.0, share * pt, float(layer), z, phi, sine, dip)
                    kind, pt = 1.0, (1 - share) * pt
                elif abs(kind) == ELECTRON:
                    # Bethe and Heitler's energy loss, all given to one photon.
                    kept = math.exp(-rng.standard_gamma(thickness / math.log(2)))
                    height = _push(stack, height, 0.0, (1 - kept) * pt, float(layer), z, phi, sine, dip)
                    pt *= kept
                    angle = SCATTERING * math.sqrt(thickness) / max(pt, SOFTEST)
                    sine, dip = sine + angle * rng.standard_normal(), dip + angle * cosh_eta * rng.standard_normal()
    return count


@kernel
def _push(
    stack: Array, height: int, kind: float, pt: float, layer: float, z: float, phi: float, sine: float, dip: float
) -> int:
    if pt <= SOFTEST or height == len(stack):
        return height
    entry = (kind, pt, layer, z, phi, sine, dip)
    for k in range(7):
        stack[height, k] = entry[k]
    return height + 1
