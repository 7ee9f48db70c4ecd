"""How histograms are laid out, in memory and in `histograms.root`.

A histogram has `Weight` storage. Its name is made of safe words, with `/` for folders.
In the file it sits at `<dataset>/<name>`, and its systematic variations at
`<dataset>/variations/<systematic>_<up|down>/<name>`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from hist import Hist

from .arrays import Array

Histograms = dict[str, Hist]
Direction = Literal["up", "down"]
DIRECTIONS: tuple[Direction, Direction] = ("up", "down")
MAX_CELLS = 2_000_000
"""The most cells that one histogram may have."""


Rebin = Callable[[Array], Array]
"""Sums an array's trailing bin axes into new bins."""


@dataclass(frozen=True, eq=False)
class Counts:
    """Sums of weights and of squared weights, bin by bin."""

    values: Array
    variances: Array

    @classmethod
    def of_events(cls, counts: Array) -> "Counts":
        return cls(counts, counts)

    @property
    def errors(self) -> Array:
        return np.asarray(np.sqrt(self.variances))

    @property
    def effective_entries(self) -> float:
        """How many unweighted entries would give the total the same relative error."""
        total = self.values.sum()
        return float(total**2 / self.variances.sum()) if total > 0 else 0.0

    def __getitem__(self, index: Any) -> "Counts":
        return Counts(self.values[index], self.variances[index])

    def summed(self, add: Rebin) -> "Counts":
        return Counts(add(self.values), add(self.variances))

    def scaled(self, factor: float) -> "Counts":
        return Counts(factor * self.values, factor**2 * self.variances)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.values + other.values, self.variances + other.variances)

    def __sub__(self, other: "Counts") -> "Counts":
        return self + other.scaled(-1)


def varied_name(name: str, systematic: str, direction: Direction) -> str:
    return f"variations/{systematic}_{direction}/{name}"


def member_name(name: str, systematic: str, member: int) -> str:
    return f"members/{systematic}/{member}/{name}"


def systematics_in(histograms: Histograms) -> tuple[str, ...]:
    """The nuisance parameters that have varied histograms."""
    folders = (name.split("/")[1] for name in histograms if name.startswith("variations/"))
    return tuple(dict.fromkeys(folder.removesuffix("_up") for folder in folders if folder.endswith("_up")))


@dataclass(frozen=True)
class Filled:
    """What the fill stage made of one dataset."""

    histograms: Histograms
    """Merged over all chunks, and already multiplied by `scale`."""
    systematics: tuple[str, ...] = ()
    """The event-weight and jet-energy variations that were filled."""
    scale: float = 1.0
    """Cross section x luminosity / sum of weights; 1 for data and for simulation without a cross section."""
    cutflow: dict[str, int] = field(default_factory=dict)
    sum_of_weights: float | None = None
    members: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    """By nuisance parameter and histogram: each member's difference from the nominal, on a first axis."""
    migrating: frozenset[str] = frozenset()
    """The nuisance parameters under which events move between bins, where the others only change weights."""
    resampled: frozenset[str] = frozenset()
    """The nuisance parameters whose varied histograms come from other samples."""

    def shifted(self, name: str, rebin: Rebin) -> dict[str, tuple[Array, Array]]:
        """The (up, down) yields of histogram `name` for each systematic, in the bins that `rebin` makes.

        Members are added in quadrature in those bins, since what they shift between finer ones cancels.
        """
        shifts = {}
        for systematic, (up, down) in self.variations(name).items():
            shifts[systematic] = rebin(up.values()), rebin(down.values())
            if systematic in self.members:
                nominal = rebin(self.histograms[name].values())
                size = np.sqrt(sum(rebin(member) ** 2 for member in self.members[systematic][name]))
                shifts[systematic] = nominal + size, nominal - size
        return shifts

    def variations(self, name: str) -> dict[str, tuple[Hist, Hist]]:
        """The (up, down) pair of histogram `name` for each systematic."""
        return {
            systematic: (
                self.histograms[varied_name(name, systematic, "up")],
                self.histograms[varied_name(name, systematic, "down")],
            )
            for systematic in self.systematics
            if varied_name(name, systematic, "up") in self.histograms
        }
