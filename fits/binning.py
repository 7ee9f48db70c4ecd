"""Fine bins merged into the bins of a template. Nothing here looks at the data that will be fitted."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from ..core.arrays import Array
from ..core.errors import FitError
from ..core.histograms import Counts
from ..core.ranges import Ascending
from ..core.settings import Settings
from .prediction import Prediction

MAX_BINS = 500
_FEWEST_SOURCE_EVENTS = 3
"""In a bin that is made only so that a floating normalisation has two."""


class Binning(Settings):
    """The bins of the templates, which are runs of the fine bins that were filled."""

    edges: Annotated[tuple[float, ...], Ascending, Field(min_length=2, max_length=MAX_BINS + 1)] | None = None
    """Your own edges, each one a fine edge. Events outside them are not fitted. Left out, the bins are automatic."""
    relative_width: Annotated[float, Field(ge=0, le=1)] = 0
    """An automatic bin is at least this fraction of its lower edge wide."""
    min_source_events: Annotated[float, Field(ge=1)] = 10
    """The least effective number of reweighted events of data in an automatic bin."""
    min_background: NonNegativeFloat = 1
    """The least predicted background in an automatic bin."""


def positions(fine: Array, edges: Sequence[float] | Array, what: str) -> Array:
    """The index in `fine` of each of `edges`."""
    wanted = np.asarray(edges, np.float64)
    nearest: Array = np.abs(fine - wanted[:, None]).argmin(axis=1)
    for edge, found in zip(wanted, fine[nearest], strict=True):
        if abs(edge - found) > 1e-6 * np.diff(fine).min():
            raise FitError(
                f"{what}: {edge:g} is not an edge of the bins that were filled, which run from {fine[0]:g} to "
                f"{fine[-1]:g}. The nearest is {found:g}."
            )
    return nearest


def add_bins(values: Array, cuts: Array) -> Array:
    """Sum the last axis between consecutive `cuts`, which are indices of edges."""
    return np.add.reduceat(values[..., : cuts[-1]], cuts[:-1], axis=-1)


def merged(cuts: Array, values: Array, variances: Array, *, min_yield: float = 0, min_effective: float = 0) -> Array:
    """Those of `cuts` that leave every bin a positive yield, `min_yield` and `min_effective` events.

    Merging starts at the top, where a spectrum runs out. One bin is left if all of them together have too little.

    >>> merged(np.arange(6), np.array([1.0, 9, 4, 0, 2]), np.zeros(5), min_yield=3).tolist()
    [0, 2, 5]
    """

    def enough(low: int, high: int) -> bool:
        total, variance = values[low:high].sum(), variances[low:high].sum()
        return bool(total > 0 and total >= min_yield and total**2 >= min_effective * variance)

    return _merged_until(cuts, enough)


def _merged_until(cuts: Array, enough: Callable[[int, int], bool]) -> Array:
    kept = [cuts[-1]]
    for cut in cuts[-2:0:-1]:
        if enough(cut, kept[-1]):
            kept.append(cut)
    while len(kept) > 1 and not enough(cuts[0], kept[-1]):
        kept.pop()
    return np.array([cuts[0], *reversed(kept)])


def choose_bins(
    fine: Array, prediction: Prediction, binning: Binning, *, floating: bool = False
) -> tuple[Array, tuple[str, ...]]:
    """Choose a template's bins. Returns their edges as indices in `fine`, and a sentence on each poor one.

    Effective events are counted in the data. A few heavy simulated events that are subtracted would otherwise merge
    bins that the data can well support, and their error enters the fit in any case.
    With a `floating` normalisation, one bin could not tell signal from background, so two poorer ones are preferred.
    """
    values, expected = prediction.nominal, prediction.expected
    data = prediction.of_data or Counts(values, prediction.stat_variance)

    def enough(low: int, high: int, events: float = binning.min_source_events) -> bool:
        has_background = values[low:high].sum() > 0 and expected[low:high].sum() >= binning.min_background
        return bool(has_background and data[low:high].effective_entries >= events * (1 - 1e-9))

    if binning.edges is None:
        cuts = [0]
        for index in range(1, len(fine) - 1):
            if fine[index] - fine[cuts[-1]] >= binning.relative_width * abs(fine[cuts[-1]]):
                cuts.append(index)
        allowed, least = np.array([*cuts, len(fine) - 1]), binning.min_source_events
        kept, notes = _merged_until(allowed, enough), []
        while floating and len(kept) == 2 and least > _FEWEST_SOURCE_EVENTS:
            least = max(0.8 * least, _FEWEST_SOURCE_EVENTS)
            kept = _merged_until(allowed, partial(enough, events=least))
    else:
        asked = positions(fine, binning.edges, "binning.edges")
        notes = [
            f"The bin from {fine[low]:g} to {fine[high]:g} has no positive background and was merged with a neighbour."
            for (low, high), total in zip(pairwise(asked), add_bins(values, asked), strict=True)
            if total <= 0
        ]
        kept = merged(asked, values, data.variances)
    if floating and len(kept) == 2:
        notes.append("It has one bin and a free normalisation, so it shows only that a signal is not above its data.")
    for low, high in pairwise(kept):
        if 0 < (events := data[low:high].effective_entries) < binning.min_source_events * (1 - 1e-9):
            notes.append(
                f"The bin from {fine[low]:g} to {fine[high]:g} rests on only {events:.1f} effective source events."
            )
    return kept, tuple(notes)
