"""The paper's chi-square scan over the scale and the smearing of the mass."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from .folding import fold_grid
from .settings import ScanGrid
from .spectrum import Spectrum

SCALE_LIMITS, SMEAR_LIMIT = (0.5, 2.0), 0.3
"""The grid widens no further."""


@dataclass(frozen=True)
class Scan:
    scales: Array
    smears: Array
    """GeV."""
    chi_square: Array
    """Between shapes normalised to one, as in the paper, so its differences give no errors. Shape (scales, smears)."""
    scale: float
    smear: float
    widened: bool


def chi_square_grid(data: Spectrum, simulation: Spectrum, *, scales: Array, smears: Array) -> Array:
    """The sum of (data - simulation)^2 / simulation over the bins of `data`, for a finely binned `simulation`."""
    folded = fold_grid(simulation, data.edges, scales=scales, smears=smears)
    totals = folded.sum(axis=2, keepdims=True)
    if data.values.sum() <= 0 or totals.min() <= 0:
        raise FitError(f"there are no probes between {data.edges[0]:g} and {data.edges[-1]:g} GeV")
    # An empty simulated bin would give infinity, so it divides as if it held one probe.
    one_probe = simulation.total / simulation.effective_entries
    residuals = data.values / data.values.sum() - folded / totals
    return np.asarray((residuals**2 / (np.maximum(folded, one_probe) / totals)).sum(axis=2))


def scan(data: Spectrum, simulation: Spectrum, *, mass_range: tuple[float, float], grid: ScanGrid) -> Scan:
    """Both spectra are finely binned, and reach beyond `mass_range`. Zero smearing is a boundary, not an edge."""
    data = data.rebinned(np.linspace(*mass_range, grid.bins + 1))
    # In steps from no change at all, which is then always a point of the lattice.
    lowest, highest = (round((limit - 1) / grid.scale_step) for limit in SCALE_LIMITS)
    low, high = (int(np.clip(round((end - 1) / grid.scale_step), lowest, highest)) for end in grid.scale)
    top, topmost = (max(round(end / grid.smear_step), 1) for end in (grid.max_smear, SMEAR_LIMIT))
    first = low, high, top
    while True:
        scales, smears = 1 + grid.scale_step * np.arange(low, high + 1), grid.smear_step * np.arange(top + 1)
        chi_square = chi_square_grid(data, simulation, scales=scales, smears=smears)
        i, j = np.unravel_index(chi_square.argmin(), chi_square.shape)
        left, right, up = i == 0, i == len(scales) - 1, j == top
        if not (left or right or up):
            return Scan(scales, smears, chi_square, float(scales[i]), float(smears[j]), (low, high, top) != first)
        if (left and low == lowest) or (right and high == highest) or (up and top == topmost):
            raise FitError(
                f"the minimum is still on the edge of the widest grid, at scale {scales[i]:.3f} and smearing "
                f"{1000 * smears[j]:.0f} MeV: the two samples differ by more than a scale and a smearing"
            )
        low = max(low - len(scales), lowest) if left else low
        high = min(high + len(scales), highest) if right else high
        top = min(2 * top, topmost) if up else top
