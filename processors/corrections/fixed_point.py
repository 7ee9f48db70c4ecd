"""b-tag weights for one working point, with the tagging efficiency measured on the dataset itself."""

from collections.abc import Mapping
from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ..binned import bin_index
from .correction import Variation
from .objects import Objects, Ranges, branch_of
from .weights import ScaleFactors, Sides

_FEWEST_JETS = 20
"""A bin with fewer takes the efficiency of all jets of its flavour."""
_FLAVOURS = (0, 4, 5)


@dataclass(frozen=True)
class FixedPointWeight:
    """The product of SF over tagged jets, and of (1 - SF x efficiency) / (1 - efficiency) over the others."""

    key: str
    heavy: tuple[ScaleFactors, Sides]
    light: tuple[ScaleFactors, Sides]
    columns: Mapping[str, str]
    """The expressions for `flavor`, `abseta` and `pt`."""
    ranges: Ranges
    score: str
    threshold: float
    pt_edges: tuple[float, ...]
    abs_eta_edges: tuple[float, ...]

    @property
    def reads(self) -> list[str]:
        return [branch_of(expression) for expression in (*self.columns.values(), self.score, *self.ranges)]

    def __call__(self, events: ak.Array, variation: Variation | None, sums: Array | None = None) -> Array:
        jets = self._jets(events)
        columns = {name: jets[expression] for name, expression in self.columns.items()}
        factor, is_light = np.ones(len(jets.owners)), columns["flavor"] == 0
        for (factors, sides), rows in ((self.heavy, ~is_light), (self.light, is_light)):
            side = sides.of(variation if variation and variation.nuisance in sides.varied else None)
            own = {name: column[rows] for name, column in columns.items()}
            factor[rows] = factors(own, int(rows.sum()), side, sides.nominal)
        efficiency = np.zeros(len(factor)) if sums is None else self._efficiencies(sums)[self._cells(jets)]
        untagged = np.maximum(1 - factor * efficiency, 0) / np.maximum(1 - efficiency, 1e-9)
        return jets.product(np.where(self._tagged(jets), factor, untagged))

    def measure(self, events: ak.Array, generator_weights: Array) -> Array:
        """The jets in each bin, and the tagged ones. They are not weighted, so that no efficiency leaves 0 to 1."""
        jets = self._jets(events)
        cells, size = self._cells(jets), len(_FLAVOURS) * self._bins
        return np.concatenate([np.bincount(each, minlength=size) for each in (cells, cells[self._tagged(jets)])])

    @property
    def _bins(self) -> int:
        return (len(self.pt_edges) - 1) * (len(self.abs_eta_edges) - 1)

    def _jets(self, events: ak.Array) -> Objects:
        return Objects(self.key, events, [*self.columns.values(), self.score], self.ranges)

    def _tagged(self, jets: Objects) -> Array:
        return np.asarray(jets[self.score] > np.float64(self.threshold))

    def _cells(self, jets: Objects) -> Array:
        flavour = np.searchsorted(_FLAVOURS, jets[self.columns["flavor"]])
        pt = bin_index(jets[self.columns["pt"]], self.pt_edges)
        eta = bin_index(jets[self.columns["abseta"]], self.abs_eta_edges)
        return np.asarray(flavour * self._bins + pt * (len(self.abs_eta_edges) - 1) + eta)

    def _efficiencies(self, sums: Array) -> Array:
        jets, tagged = np.rint(sums).reshape(2, len(_FLAVOURS), self._bins)
        of_flavour = tagged.sum(axis=1, keepdims=True) / np.maximum(jets.sum(axis=1, keepdims=True), 1)
        return np.where(jets >= _FEWEST_JETS, tagged / np.maximum(jets, 1), of_flavour).ravel()
