"""Maps from physics inputs to numbers of order one, as a sum of ramps that an ONNX graph can hold."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..core.arrays import Array

_LEVELS = ndtr(np.linspace(-3.5, 3.5, 15))
_SLACK = 1.5  # an input that is nearly normal is left straight
_ROWS = 100_000  # enough to find the quantiles


@dataclass(frozen=True)
class Scaling:
    """offset + sum over k of slope[k] * (clip(x, low[k], high[k]) - origin[k]), for each input.

    `offset` is (features,), and the others are (ramps, features).
    """

    low: Array
    high: Array
    origin: Array
    slope: Array
    offset: Array

    @classmethod
    def standard(cls, x: Array) -> Self:
        """Zero mean and unit variance."""
        mean, width = x.mean(axis=0, dtype=np.float64)[None], x.std(axis=0, dtype=np.float64)[None]
        limit = np.full_like(mean, np.finfo(np.float32).max)
        return cls(*(np.float32(part) for part in (-limit, limit, mean, 1 / width, np.zeros(x.shape[1]))))  # type: ignore[arg-type]

    @classmethod
    def quantile(cls, x: Array) -> Self:
        """Zero mean and unit variance, with long tails pulled in to those of a normal distribution.

        It is constant beyond the range of `x`, so that weights stay bounded.
        """
        stride = math.ceil(len(x) / _ROWS)
        some = np.vstack([x[::stride], x.min(axis=0), x.max(axis=0)])
        low, high, slope = np.zeros((3, len(_LEVELS) + 1, x.shape[1]), np.float32)
        for feature, column in enumerate(some.T):
            knots, slopes = _ramps(np.sort(column))
            ramps = slice(len(slopes))
            low[ramps, feature], high[ramps, feature], slope[ramps, feature] = knots[:-1], knots[1:], slopes
        raw = cls(low, high, low, slope, np.zeros(x.shape[1], np.float32))(some)
        width = np.maximum(raw.std(axis=0, dtype=np.float64), 0.3).astype(np.float32)  # a rare flag stays of order one
        return cls(low, high, low, slope / width, -raw.mean(axis=0, dtype=np.float64).astype(np.float32) / width)

    def __call__(self, x: Array) -> Array:
        scaled = np.tile(self.offset, (len(x), 1))
        for low, high, origin, slope in zip(self.low, self.high, self.origin, self.slope, strict=True):
            scaled += slope * (x.clip(low, high) - origin)
        return scaled


def _ramps(values: Array) -> tuple[Array, Array]:
    """Knots, and the slopes between them, that take sorted `values` towards a normal distribution."""
    knots = np.unique(np.quantile(values, [0, *_LEVELS, 1], method="nearest"))
    if len(knots) == 1:
        return knots, knots[:0]
    below, up_to = values.searchsorted(knots, "left"), values.searchsorted(knots, "right")
    scores = ndtri((below + up_to) / (2 * len(values)))  # tied values, as in a count, share their middle rank
    slopes = np.diff(scores) / np.maximum(np.diff(knots), 1e-30)
    # A sharp edge, such as a cut, is not stretched into a tail: that would put a kink into a smooth ratio.
    typical = np.quantile(slopes, 0.5, weights=below[1:] - up_to[:-1] + 1, method="inverted_cdf")
    return knots, np.minimum(_SLACK * slopes, typical)
