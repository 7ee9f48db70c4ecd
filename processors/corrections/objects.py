"""Branches and columns as inputs of a correction, for each event or for each of its objects."""

import re
from collections.abc import Iterable, Mapping

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.errors import JobError
from ..columns import branch, has_branch, offsets, values

Ranges = Mapping[str, tuple[float | None, float | None]]
"""By branch or `abs(branch)`. A range includes its lower edge."""


def branch_of(expression: str) -> str:
    """`Jet_eta` for `Jet_eta` and for `abs(Jet_eta)`."""
    return re.sub(r"^abs\((.*)\)$", r"\1", expression)


class Objects:
    """The objects within some ranges. Where no expression is of a collection, the events are the objects."""

    def __init__(self, key: str, events: ak.Array, expressions: Iterable[str], ranges: Ranges) -> None:
        names = [branch_of(expression) for expression in (*expressions, *ranges)]
        for name in (name for name in names if not has_branch(events, name)):
            raise JobError(f"{key}: there is no branch or column {name!r}.")
        self._events, self._jagged = events, [name for name in names if branch(events, name).ndim > 1]
        if len({name.partition("_")[0] for name in self._jagged}) > 1:
            raise JobError(f"{key}: mixes the collections of {', '.join(self._jagged)}. Use one for a weight.")
        counts = np.diff(offsets(events, self._jagged[0])) if self._jagged else 1
        self._owners = np.repeat(np.arange(len(events)), counts)
        self.inside = np.ones(len(self._owners), bool)
        """For every object of the events."""
        for expression, (low, high) in ranges.items():
            column = self._of_all(expression).astype(np.float64)
            self.inside &= (column >= (-np.inf if low is None else low)) & (column < (np.inf if high is None else high))
        self.owners = self._owners[self.inside]
        """The event of each object that is inside."""

    def __getitem__(self, expression: str) -> Array:
        return np.asarray(self._of_all(expression)[self.inside])

    def product(self, factors: Array) -> Array:
        """For each event, over its objects."""
        weight = np.ones(len(self._events))
        np.multiply.at(weight, self.owners, factors)
        return weight

    def _of_all(self, expression: str) -> Array:
        name = branch_of(expression)
        column = values(self._events, name)
        column = column if name in self._jagged else column[self._owners]
        return column if expression == name else np.abs(column)


def overlap(first: Ranges, second: Ranges) -> bool:
    """Whether an object can be within both."""
    for expression in first.keys() & second.keys():
        lows = [low for low, _ in (first[expression], second[expression]) if low is not None]
        highs = [high for _, high in (first[expression], second[expression]) if high is not None]
        if lows and highs and max(lows) >= min(highs):
            return False
    return True
