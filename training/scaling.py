"""Maps from physics inputs to numbers of order one, as a sum of ramps that an ONNX graph can hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..core.arrays import Array

_LEVELS = ndtr(np.linspace(-3.5, 3.5, 15))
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
        """Close to a unit normal distribution, and constant beyond the range of `x`, so that weights stay bounded."""
        low, high, slope = np.zeros((3, len(_LEVELS) + 1, x.shape[1]), np.float32)
        offset = np.zeros(x.shape[1], np.float32)
        for feature, column in enumerate(x.T):
            values = np.sort(np.r_[column[:: -(-len(x) // _ROWS)], column.min(), column.max()])
            knots = np.unique(np.quantile(values, [0, *_LEVELS, 1], method="nearest"))
            # Tied values, as in a count, share their middle rank.
            scores = ndtri(
                (values.searchsorted(knots, "left") + values.searchsorted(knots, "right")) / (2 * len(values))
            )
            ramps = slice(len(knots) - 1)
            low[ramps, feature], high[ramps, feature] = knots[:-1], knots[1:]
            slope[ramps, feature] = np.diff(scores) / np.maximum(np.diff(knots), 1e-30)
            offset[feature] = scores[0]
        return cls(low, high, low, slope, offset)

    def __call__(self, x: Array) -> Array:
        scaled = np.tile(self.offset, (len(x), 1))
        for low, high, origin, slope in zip(self.low, self.high, self.origin, self.slope, strict=True):
            scaled += slope * (x.clip(low, high) - origin)
        return scaled
