"""Heavy particles and their two-body decays. Four-vectors are those of `core.kinematics`."""

import numpy as np

from ..core import kinematics
from ..core.arrays import Array, Columns


def resonance(mass: Array, pt: Array, rapidity: Array, rng: np.random.Generator) -> Array:
    """Four-vectors at a random azimuth."""
    phi, transverse_mass = rng.uniform(-np.pi, np.pi, len(mass)), np.hypot(mass, pt)
    return np.stack(
        [pt * np.cos(phi), pt * np.sin(phi), transverse_mass * np.sinh(rapidity), transverse_mass * np.cosh(rapidity)]
    )


def decay(
    parent: Array, mass1: Array | float, mass2: Array | float, rng: np.random.Generator, cos_theta: Array | None = None
) -> tuple[Array, Array]:
    """The two daughters. `cos_theta` is the first one's angle to the beam in the rest frame; left out, it is flat."""
    mass, count = kinematics.mass(parent), parent.shape[1]
    energy = (mass**2 + mass1**2 - mass2**2) / (2 * mass)
    momentum = np.sqrt(np.maximum(energy**2 - mass1**2, 0))
    cosine = np.asarray(rng.uniform(-1, 1, count) if cos_theta is None else cos_theta)
    sine, phi = np.sqrt(1 - cosine**2), rng.uniform(-np.pi, np.pi, count)
    at_rest = momentum * np.stack([sine * np.cos(phi), sine * np.sin(phi), cosine])
    boosted_energy = (parent[3] * energy + (parent[:3] * at_rest).sum(axis=0)) / mass
    first = np.vstack([at_rest + parent[:3] * (energy + boosted_energy) / (parent[3] + mass), boosted_energy])
    return first, parent - first


def event_ids(count: int, rng: np.random.Generator) -> Columns:
    """Run, block and event numbers. Samples from different generators get different ones."""
    return {
        "run": np.ones(count, np.uint32),
        "luminosityBlock": (1 + np.arange(count) // 1000).astype(np.uint32),
        "event": np.arange(count, dtype=np.uint64) + np.uint64(rng.integers(1, 2**50)),
    }
