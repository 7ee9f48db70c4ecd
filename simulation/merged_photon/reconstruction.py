"""A photon's NanoAOD variables, from its image."""

import numpy as np

from ...core import ecal
from ...core.arrays import Array, Columns
from ...core.ecal import PHI_PITCH, PITCH, SEED, SIZE, Images

_BAND = slice(SEED - 2, SEED + 3)
"""The supercluster is these five rows, across the whole image."""
_LOG_WEIGHT = 4.7


def reconstruct(images: Images) -> Columns:
    """By branch name without `Photon_`."""
    band = images.dense()[:, _BAND].astype(np.float64)
    band[:, 2, SEED] = np.maximum(band[:, 2, SEED], 1e-6)
    five = band[:, :, _BAND]
    energy, e5x5 = band.sum(axis=(1, 2)), five.sum(axis=(1, 2))
    y, y_variance = _spread(band.sum(axis=2), np.arange(-2, 3))
    x, x_variance = _spread(band.sum(axis=1), np.arange(SIZE) - SEED)
    eta = ecal.eta_of(ecal.row_of(images.ieta) + y)

    weights = np.maximum(_LOG_WEIGHT + np.log(np.maximum(five / e5x5[:, None, None], 1e-9)), 0)
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    dy, dx = (np.arange(-2, 3) - _spread(five.sum(axis=axis), np.arange(-2, 3))[0][:, None] for axis in (2, 1))
    e2x2 = np.max([five[:, r : r + 2, c : c + 2].sum(axis=(1, 2)) for r in (1, 2) for c in (1, 2)], axis=0)
    return {
        "pt": energy / np.cosh(eta),
        "eta": eta,
        "superclusterEta": eta,
        "phi": ecal.phi_of(images.iphi - 1 + x),
        "energyRaw": energy,
        "r9": five[:, 1:4, 1:4].sum(axis=(1, 2)) / energy,
        "s4": e2x2 / e5x5,
        "sieie": PITCH * np.sqrt(np.einsum("nrc,nr->n", weights, dy**2)),
        "sieip": PITCH * PHI_PITCH * np.einsum("nrc,nr,nc->n", weights, dy, dx),
        "etaWidth": PITCH * np.sqrt(y_variance),
        "phiWidth": PHI_PITCH * np.sqrt(x_variance),
        "pfPhoIso03": np.maximum(np.bincount(images.owners(), images.energies, len(images)) - energy, 0) / np.cosh(eta),
    }


def _spread(energies: Array, positions: Array) -> tuple[Array, Array]:
    """The energy-weighted mean and variance of the positions."""
    shares = energies / energies.sum(axis=1, keepdims=True)
    mean = shares @ positions
    return mean, np.maximum(shares @ positions**2 - mean**2, 0)
