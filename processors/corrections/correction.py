"""The declaration of a correction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import awkward as ak

from ...core.arrays import Array
from ...core.histograms import Direction, member_name, varied_name


class Variation(NamedTuple):
    """One side of a nuisance parameter."""

    nuisance: str
    direction: Direction
    member: int | None = None
    """For a nuisance parameter whose size follows from many members, as a PDF's does: which of them, from 1."""

    def path(self, name: str) -> str:
        """Where the histogram `name` goes under this variation."""
        if self.member is None:
            return varied_name(name, self.nuisance, self.direction)
        return member_name(name, self.nuisance, self.member)


@dataclass(frozen=True)
class Measurement:
    """Sums over a whole dataset that a weight needs, such as a tagger's efficiency. Skims carry them."""

    key: str
    """Changes with anything that changes the sums, other than the selection."""
    function: Callable[[ak.Array, Array], Array]
    """Takes events and their generator weights, and returns a flat array that adds up over chunks."""
    in_runs: str | None = None
    """The branch of `Runs` that has the sums for all generated events. With it they are measured before any cut, and
    otherwise on the corrected events that pass the triggers and filters."""


@dataclass(frozen=True)
class Correction:
    """A step that changes branches, cuts events or weighs them, with its systematic variations."""

    name: str
    function: Callable[..., Any]
    """Takes NanoEvents, and one of its own variations or None for the nominal. It returns what `gives` says."""
    _: KW_ONLY
    gives: Literal["branches", "cuts", "weight"]
    """`branches`: a mapping from branch names to new values. `cuts`: a mapping from names to boolean masks.
    `weight`: one factor per event. A weight is asked for selected events only."""
    reads: Sequence[str] = ()
    """The branches that it reads. A weight may also name columns, which it finds as fields of the events."""
    nuisances: Sequence[str] = ()
    adds: Sequence[str] = ()
    """Branches that it gives and the files need not have."""
    only_varies: bool = False
    """Whether the nominal leaves the events as they are, so that training can do without it."""
    members: Mapping[str, int] = field(default_factory=dict)
    """For a weight: nuisance parameters whose effect in each bin is the quadrature sum of so many members' effects."""
    measurement: Measurement | None = None
    """For a weight. `function` then gets the dataset's totals as `sums`, which is None in a trial on a few events."""
    recipe: Mapping[str, str] = field(default_factory=dict, compare=False)
    """What a skim records of it: a digest for each nuisance parameter, and under "" one for the nominal."""

    def without_variations(self) -> "Correction":
        return replace(self, nuisances=(), members={})
