"""What the paper's m -> N(scale x m, smear) does to a finely binned spectrum, without random numbers.

The entries of a fine bin are taken as spread evenly over it. Masses are in GeV.
"""

import numpy as np
from scipy.special import ndtr

from ...core.arrays import Array
from .spectrum import Spectrum

_REACH = 6
"""Standard deviations beyond which nothing migrates."""


def migration(fine: Array, edges: Array, *, scale: float, smear: float) -> Array:
    """The share of each bin of `fine` that ends in each bin of `edges`. Shape (bins, fine bins)."""
    ramps = _smeared_ramp(edges[:, None] - scale * fine, np.asarray(smear))
    below = -np.diff(ramps, axis=1) / (scale * np.diff(fine))
    return np.maximum(np.diff(below, axis=0), 0)


def fold_grid(spectrum: Spectrum, edges: Array, *, scales: Array, smears: Array) -> Array:
    """`spectrum` in the bins `edges` at every point of a grid. Shape (scales, smears, bins).

    Scaling stretches the cumulative spectrum and smearing convolves it, so the grid is one matrix product a scale.
    """
    step = float(np.diff(spectrum.edges).min())
    reach = int(np.ceil(_REACH * smears.max() / step)) + 1
    shifts = step * np.arange(-reach - 1, reach + 2)
    kernels = np.diff(_smeared_ramp(shifts, smears[:, None]), 2, axis=1) / step
    masses = shifts[1:-1, None] + edges
    return np.diff([kernels @ spectrum.below(masses / scale) for scale in scales], axis=2)


def _smeared_ramp(x: Array, smear: Array) -> Array:
    """The mean of max(x + smear z, 0) over a standard normal z."""
    z = x / np.maximum(smear, 1e-12)
    return np.asarray(x * ndtr(z) + smear * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
