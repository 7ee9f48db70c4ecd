"""What an analysis tells the processors: which events it keeps, and what it makes of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Columns
from ..core.errors import InputError, JobError
from ..core.histograms import Histograms
from ..core.names import did_you_mean
from .columns import branch, has_branch, values


class Cutflow(Mapping[str, int]):
    """Cuts in order. As a mapping, it gives the number of events that are left after each."""

    def __init__(self, entries: Array) -> None:
        """`entries` are the positions in the chunk of the events that the cuts will judge."""
        self.left: dict[str, Array] = {}
        """The positions of the events that are left after each cut."""
        self.entries = entries
        self.passed = np.ones(len(entries), bool)

    def cut(self, name: str, passed: Array | np.bool) -> None:
        """`passed` has a value for each of `entries`."""
        self.passed = self.passed & passed
        self.left[name] = self.entries[self.passed]

    def keep(self, name: str, entries: Array) -> None:
        """Go on with these events alone, so that later cuts need no value for the others."""
        self.entries, self.passed = entries, np.ones(len(entries), bool)
        self.left[name] = entries

    def __getitem__(self, name: str) -> int:
        return len(self.left[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.left)

    def __len__(self) -> int:
        return len(self.left)


@dataclass(frozen=True)
class Selected:
    """The events of a chunk that a selection keeps."""

    entries: Array
    """Their positions in the chunk, ascending."""
    columns: Columns
    """Derived quantities, one number per kept event. A skim stores them as `Derived_<name>`."""
    cutflow: Mapping[str, int]
    """Events left after each cut, in order, with the same keys for every chunk."""


@dataclass(frozen=True)
class Survivors:
    """Selected events with their weights."""

    events: ak.Array
    """The whole chunk, which `entries` index."""
    entries: Array
    columns: Columns
    """Of the selection and the networks. One with several values per event may be an awkward array."""
    weight: Array
    """float64, one per kept event: 1 in data, the generator weight times the corrections in simulation."""
    nominal: bool = True
    """False under a systematic variation, where only the histograms that enter a fit are worth filling."""
    shared: dict[Any, Any] = field(default_factory=dict, compare=False)
    """For inputs that several networks build from these same events."""

    def __contains__(self, name: str) -> bool:
        return name in self.columns or has_branch(self.events, name)

    def __getitem__(self, name: str) -> Any:
        """The column of that name, or else the branch, for the kept events."""
        if name in self.columns or not has_branch(self.events, name):
            return column(self.columns, name)
        if branch(self.events, name).ndim == 1:
            return values(self.events, name)[self.entries]
        return ak.without_parameters(branch(self.events, name)[self.entries])

    def columns_with(self, names: Iterable[str]) -> Columns:
        """The columns, and those of `names` that are branches."""
        return self.columns | {name: self[name] for name in names}

    def rows(self, rows: Array) -> "Survivors":
        columns = {name: array[rows] for name, array in self.columns.items()}
        return replace(self, entries=self.entries[rows], columns=columns, weight=self.weight[rows], shared={})


Selection = Callable[[ak.Array], Selected]
"""Takes NanoEvents, possibly none. Applied again to the events it kept, it keeps them all."""


@runtime_checkable
class IgnoresObjects(Protocol):
    """A selection that need not be made again for a variation that moves only objects that it never looks at."""

    def looked_at(self, events: ak.Array) -> Mapping[str, Array]:
        """For some branches: which objects' values can matter, whatever the values of these branches."""


Fill = Callable[[Survivors], Histograms]
"""Returns the same histograms, with the same axes, for every chunk, also for an empty one."""

Extract = Callable[[Survivors], Columns]
"""The arrays that a network trains on."""


def selected(cuts: Mapping[str, ArrayLike], columns: Mapping[str, ArrayLike]) -> Selected:
    """Make a selection's result from its cuts, in order, and its columns.

    Each has one entry for every event of the chunk, and may be an awkward array. A missing value fails a cut, and is
    NaN or false in a column.
    """
    masks = {name: _without_gaps(name, mask) for name, mask in cuts.items()}
    arrays = {name: _without_gaps(name, array) for name, array in columns.items()}
    lengths = {len(array): name for name, array in (*masks.items(), *arrays.items())}
    if len(lengths) != 1:
        found = ", ".join(f"{name} has {length}" for length, name in lengths.items()) or "there is none"
        raise JobError(f"Every cut and column needs one value for each event of the chunk, but {found}.")
    cutflow = Cutflow(np.arange(next(iter(lengths))))
    for name in masks:
        cutflow.cut(name, flag(masks, name))
    entries = np.flatnonzero(cutflow.passed)
    return Selected(entries, {name: array[entries] for name, array in arrays.items()}, cutflow)


def _without_gaps(name: str, given: ArrayLike) -> Array:
    if (given.ndim if isinstance(given, ak.Array) else np.ndim(given)) != 1:
        raise JobError(f"The selection's {name!r} needs one value per event. Reduce it, as with ak.sum or ak.firsts.")
    array = ak.to_numpy(given) if isinstance(given, ak.Array) else np.asanyarray(given)
    if not isinstance(array, np.ma.MaskedArray):
        return array
    # The type must not depend on whether this chunk happens to have a gap.
    if array.dtype == bool:
        return np.asarray(array.filled(False))
    return np.asarray(np.ma.filled(array.astype(np.float32), np.nan))


def column(columns: Columns, name: str) -> Array:
    if name not in columns:
        raise JobError(f"There is no column or branch {name!r}.{did_you_mean(name, columns)}")
    return columns[name]


def flag(columns: Columns, name: str | None) -> Array:
    """The boolean column `name`. None stands for all events."""
    if name is None:
        return np.ones(len(next(iter(columns.values()))), bool)
    if (mask := column(columns, name)).dtype != bool:
        raise JobError(f"The selection's column {name!r} must be boolean, not {mask.dtype}.")
    return mask


def finite(columns: Columns, name: str, needed: Array) -> Array:
    """The column `name`, which must have one finite value per event wherever `needed` is true."""
    array = column(columns, name)
    if array.ndim != 1:
        raise JobError(f"{name} has several values per event, and is used where exactly one is needed.")
    if bad := int((needed & ~np.isfinite(array)).sum()):
        raise InputError(f"{name} is NaN or infinite in {bad} selected events. Cut them, or give them a value.")
    return array
