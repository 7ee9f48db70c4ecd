"""The scan of a bump hunt: the most significant excess of the data over a template that is made of events too.

The data and the template's events are pooled in each cell. Without a signal, each pooled event is one of the data with
odds that are the template's weight. That holds however few the events are, and whatever a signal adds to the template.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from ...core.arrays import Array
from ..binning import add_bins, merged
from ..model import Sample
from .settings import BumpHuntSettings

_NORMALISATION_WIDTH = 0.5
"""Of the logarithm of the one normalisation. It is wide, and matters only where no events lie outside an interval."""
_BAND_EVENTS, _PRIOR_EVENTS = 10, 5
_STEP_IN_X, _SLOPE_IN_Y, _UNEVEN_EFFICIENCY = 0.2, 0.3, 0.15
"""Relative uncertainties of a cut's efficiency."""
_LEAST_FACTOR = 0.3
_MARGIN = 1
"""Bins of y on each side of an interval that a signal may spill into."""


@dataclass(frozen=True)
class Pool:
    """Arrays have the shape (x cells, y bins)."""

    events: Array
    """The data, and the template's effective events."""
    log_odds: Array
    responses: Array
    """The change of `log_odds` for one sigma of each nuisance parameter, on a last axis."""
    least_uncertainty: float = 0.0
    """Of any interval's log odds, for what the nuisance parameters cannot describe."""

    @classmethod
    def of_cut(cls, passed: Array, failed: Array, y_edges: Array) -> "Pool":
        """For a cut whose efficiency may have any trend in x, small steps between its cells, and a slope in ln(y)."""
        cells, bins = passed.shape
        across, centres = np.linspace(-1, 1, cells)[:, None], (y_edges[1:] + y_edges[:-1]) / 2
        along = np.log(centres) if centres[0] > 0 else np.linspace(0, 1, bins)
        trends = [_NORMALISATION_WIDTH * across**power for power in range(3)]
        trends += [_STEP_IN_X * step[:, None] for step in np.eye(cells)]
        trends.append(_SLOPE_IN_Y * (along - np.average(along, weights=(passed + failed).sum(axis=0) + 1e-9)))
        responses = np.stack([np.broadcast_to(trend, passed.shape) for trend in trends], axis=-1)
        log_odds = np.full(passed.shape, np.log((passed.sum() + 1) / (failed.sum() + 1)))
        return cls(np.round(passed + failed).astype(np.int64), log_odds, responses, _UNEVEN_EFFICIENCY)

    @classmethod
    def of(cls, background: Sample, observed: Array, rng: np.random.Generator) -> "Pool":
        """A cell with few template events takes its weight and its variations from a band of y, at all x."""
        yields = np.maximum(background.yields, 0)
        # An exact template is one of very many, very light events.
        variances = np.maximum(0 if background.variances is None else background.variances, 1e-6 * yields)
        bands = merged(
            np.arange(yields.shape[1] + 1), yields.sum(axis=0), variances.sum(axis=0), min_effective=_BAND_EVENTS
        )

        def in_bands(values: Array) -> Array:
            return np.repeat(add_bins(values.sum(axis=0), bands) / add_bins(yields.sum(axis=0), bands), np.diff(bands))

        prior = _PRIOR_EVENTS * in_bands(variances)

        def per_yield(values: Array) -> Array:
            return np.asarray((values + prior * in_bands(values)) / (yields + prior))

        weights = per_yield(variances)
        responses = [per_yield((up - down) / 2) for up, down in background.shapes.values()]
        events = observed + np.floor(yields / weights + rng.random(yields.shape))
        everywhere = np.full(yields.shape, _NORMALISATION_WIDTH)
        return cls(events.astype(np.int64), np.log(weights), np.stack([everywhere, *responses], axis=-1))

    def around(self, nuisances: Array) -> "Pool":
        """A template's shapes move its yields linearly, as in the fits. This is the pool that says so near there."""
        factor = np.maximum(1 + self.responses[..., 1:] @ nuisances[1:], _LEAST_FACTOR)
        responses = self.responses.copy()
        responses[..., 1:] /= factor[..., None]
        log_odds = self.log_odds + np.log(factor) - responses[..., 1:] @ nuisances[1:]
        return replace(self, log_odds=log_odds, responses=responses)

    def chances(self, nuisances: Array) -> Array:
        """That a pooled event is one of the data."""
        return np.asarray(expit(self.log_odds + self.responses @ nuisances))

    def fitted(self, observed: Array, left_out: slice = slice(0)) -> Array:
        """The nuisance parameters that fit the data outside some bins of y."""
        events, counts = self.events.copy(), observed.copy()
        events[:, left_out] = counts[:, left_out] = 0
        responses = self.responses.reshape(events.size, -1)
        nuisances = np.zeros(responses.shape[1])
        for _ in range(100):
            chance = self.chances(nuisances)
            information = responses.T * (events * chance * (1 - chance)).ravel() @ responses + np.eye(len(nuisances))
            step = np.linalg.solve(information, (counts - events * chance).ravel() @ responses - nuisances)
            nuisances += step / max(1.0, np.abs(responses @ step)[events.ravel() > 0].max(initial=0))
            if np.abs(step).max() < 1e-6:
                break
        return nuisances


@dataclass(frozen=True)
class Intervals:
    """Runs of y bins within windows of x."""

    cells: Array
    """1 where a window holds a cell, (windows, x cells)."""
    window: Array
    start: Array
    stop: Array

    @classmethod
    def of(cls, events: Array, windows: Sequence[slice], settings: BumpHuntSettings) -> "Intervals":
        cells, size = np.zeros((len(windows), len(events))), events.shape[1]
        for row, held in enumerate(windows):
            cells[row, held] = 1
        widest = min(settings.max_width or max(size // 2, settings.min_width), size - 1)
        starts, lasts = np.indices((size, size))
        allowed = (lasts - starts + 1 >= settings.min_width) & (lasts - starts < widest)
        # An interval that begins or ends with an empty bin is a narrower one again, if that is allowed.
        filled = (cells @ events > 0) | (settings.min_width > 1)
        window, start, last = np.nonzero(filled[:, :, None] & filled[:, None, :] & allowed)
        return cls(cells, window, start, last + 1)

    def with_margins(self, interval: int) -> slice:
        return slice(max(self.start[interval] - _MARGIN, 0), self.stop[interval] + _MARGIN)

    def inside(self, values: Array) -> Array:
        """(..., x cells, y bins) to (..., intervals)."""
        spectra = self.cells @ values
        sums = np.concatenate([np.zeros((*spectra.shape[:-1], 1)), np.cumsum(spectra, axis=-1)], axis=-1)
        return np.asarray(sums[..., self.window, self.stop] - sums[..., self.window, self.start])

    def outside(self, rows: Array) -> Array:
        """(..., y bins) to the sums outside each interval and its margins, (..., intervals)."""
        bins = np.arange(rows.shape[-1])[:, None]
        return np.asarray(rows @ ((bins < self.start - _MARGIN) | (bins >= self.stop + _MARGIN)))


class Scanner:
    """Tests every interval of y in every window, against what the data at other y say of the nuisance parameters.

    A signal spills into other windows at its own y, so those have no say. The fits are linear around `nuisances`.
    """

    def __init__(self, pool: Pool, nuisances: Array, intervals: Intervals, *, systematics: bool = True) -> None:
        self.pool, self.nuisances = pool, nuisances
        self._chance, self._in_intervals, self._outside = pool.chances(nuisances), intervals.inside, intervals.outside
        size = pool.events.shape[1]
        variance = pool.events * self._chance * (1 - self._chance)
        self._events = self._in_intervals(pool.events)
        # An interval without events can have no excess, whatever its odds.
        shares = self._in_intervals(pool.events * self._chance) / np.maximum(self._events, 1)
        self._log_odds = logit(np.where(self._events > 0, shares, 0.5))
        weighted = np.moveaxis(variance[..., None] * pool.responses, -1, 0)
        responses = (self._in_intervals(weighted) / np.maximum(self._in_intervals(variance), 1e-300)).T
        information = np.einsum("kxy,xyl->kly", weighted, pool.responses)
        outside = np.moveaxis(self._outside(information), -1, 0) + np.eye(len(nuisances))
        self._gains = np.linalg.solve(outside, responses[:, :, None])[:, :, 0].T
        self._of_pulls = (self._gains[:, None, :] * self._outside(np.eye(size))).reshape(
            len(nuisances) * size, len(intervals.start)
        )
        self._systematic = systematics * np.sqrt((self._gains * responses.T).sum(axis=0) + pool.least_uncertainty**2)

    def draw(self, toys: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The data of toys, which deal the pooled events anew, and the centres of their constraints."""
        counts = rng.binomial(self.pool.events, self._chance, (toys, *self._chance.shape))
        return counts, self.nuisances + rng.standard_normal((toys, len(self.nuisances)))

    def significances(self, counts: Array, centres: Array) -> Array:
        """Of each interval's excess, or 0. (datasets, x cells, y bins) to (datasets, intervals)."""
        residuals = counts - self.pool.events * self._chance
        pulls = np.einsum("nxy,xyk->nky", residuals, self.pool.responses, optimize=True)
        log_odds = self._log_odds + (centres - self.nuisances) @ self._gains
        log_odds += pulls.reshape(len(counts), -1) @ self._of_pulls
        # Half an event less makes the likelihood ratio follow the binomial tail down to single events.
        observed = np.round(self._in_intervals(counts)) - 0.5
        rows, intervals = np.nonzero(observed > self._events * expit(log_odds))
        significances = np.zeros(observed.shape)
        significances[rows, intervals] = excess_significance(
            observed[rows, intervals], self._events[intervals], log_odds[rows, intervals], self._systematic[intervals]
        )
        return significances


def excess_significance(observed: Array, pooled: Array, log_odds: Array, uncertainty: Array) -> Array:
    """Of `observed` out of `pooled` events, where the log odds have a Gaussian `uncertainty`."""
    share, expected = observed / pooled, expit(log_odds)
    rest = (pooled - observed) * (np.log1p(-share) - np.log1p(-expected))
    squared = np.maximum(2 * (observed * np.log(share / expected) + rest), 1e-24)
    distance = logit(share) - log_odds
    return np.asarray(distance / np.sqrt(distance**2 / squared + uncertainty**2 + 1e-30))
