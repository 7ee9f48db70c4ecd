"""The share of events that pass a cut, and its points in a plot."""

import numpy as np
from matplotlib.axes import Axes

from ....core.arrays import Array
from ....core.histograms import Counts


def efficiency(passed: Counts, failed: Counts) -> tuple[Array, Array]:
    """With its error, from weighted counts. NaN in an empty bin."""
    total = np.where(passed.values + failed.values > 0, passed.values + failed.values, np.nan)
    # Pulled off 0 and 1, where the binomial error would vanish.
    pulled = np.clip((passed.values + 0.5) / (total + 1), 0, 1)
    return passed.values / total, np.sqrt(pulled * (1 - pulled) * (passed.variances + failed.variances)) / total


def draw_points(axes: Axes, edges: Array, value: Array, error: Array, label: str) -> None:
    half = np.diff(edges) / 2
    axes.errorbar(edges[:-1] + half, value, error, half, fmt="o", color="black", markersize=3.5, lw=1, label=label)
