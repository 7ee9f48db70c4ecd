"""The declaration of a correction."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import awkward as ak

from ...core.histograms import Direction


class Variation(NamedTuple):
    """One side of a nuisance parameter."""

    nuisance: str
    direction: Direction


@dataclass(frozen=True)
class Correction:
    """A step that changes branches, cuts events or weighs them, with its systematic variations."""

    name: str
    function: Callable[[ak.Array, Variation | None], Any]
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
