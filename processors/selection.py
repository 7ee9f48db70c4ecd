"""What an analysis tells the processors: which events it keeps, and what it makes of them."""

from collections.abc import Callable
from dataclasses import dataclass

import awkward as ak

from ..core.arrays import Array, Columns
from ..core.histograms import Histograms


@dataclass(frozen=True)
class Selected:
    """The events of a chunk that a selection keeps. A blind selection has already dropped the hidden ones."""

    entries: Array
    """Their positions in the chunk, ascending."""
    columns: Columns
    """Derived quantities, one number a kept event. A skim stores them as `Derived_<name>`."""
    cutflow: dict[str, int]
    """Events left after each cut, in order, with the same keys for every chunk."""


@dataclass(frozen=True)
class Survivors:
    """Selected events with their weights."""

    events: ak.Array
    """The whole chunk, which `entries` index."""
    entries: Array
    columns: Columns
    weight: Array
    """float64, one a kept event: 1 in data, the generator weight times the corrections in simulation."""
    nominal: bool = True
    """False under a systematic variation, where only the histograms that enter a fit are worth filling."""


Selection = Callable[[ak.Array], Selected]
"""Takes NanoEvents, possibly none. Applied again to the events it kept, it keeps them all."""

Fill = Callable[[Survivors], Histograms]
"""Returns the same histograms, with the same axes, for every chunk, also for an empty one."""

Extract = Callable[[Survivors], Columns]
"""The arrays that a network trains on."""
