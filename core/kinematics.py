"""Four-vectors as arrays of shape (4, ...) that hold px, py, pz and E in GeV. They add with `+`."""

import numpy as np

from .arrays import Array


def four_vector(pt: Array, eta: Array, phi: Array, mass: Array | float) -> Array:
    pz = pt * np.sinh(eta)
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pz, np.sqrt(pt**2 + pz**2 + mass**2)])


def pt(p: Array) -> Array:
    return np.asarray(np.sqrt(p[0] ** 2 + p[1] ** 2))


def eta(p: Array) -> Array:
    return np.asarray(np.arcsinh(p[2] / np.maximum(pt(p), 1e-9)))


def phi(p: Array) -> Array:
    return np.asarray(np.arctan2(p[1], p[0]))


def mass(p: Array) -> Array:
    """Zero where rounding leaves the square negative."""
    return np.asarray(np.sqrt(np.maximum(p[3] ** 2 - p[0] ** 2 - p[1] ** 2 - p[2] ** 2, 0)))


def delta_phi(phi1: Array, phi2: Array) -> Array:
    """The unsigned difference, from 0 to pi."""
    difference = phi1 - phi2
    return np.asarray(np.abs(difference - 2 * np.pi * np.rint(difference / (2 * np.pi))))


def delta_r(eta1: Array, phi1: Array, eta2: Array, phi2: Array) -> Array:
    return np.asarray(np.sqrt((eta1 - eta2) ** 2 + delta_phi(phi1, phi2) ** 2))
