"""Variations from the generator's weights: the scales, the PDF set and the parton shower."""

from collections.abc import Mapping
from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.histograms import DIRECTIONS
from ..columns import offsets, values
from .correction import Variation


@dataclass(frozen=True)
class WeightOrder:
    """Where a branch with some number of weights has each."""

    central: int | None
    sources: Mapping[str, tuple[int, int]]
    """(up, down)"""


# The renormalisation scale runs through 0.5, 1 and 2, and within each the factorisation scale. Some lack the middle.
SCALES = {9: WeightOrder(4, {"muR": (7, 1), "muF": (5, 3)}), 8: WeightOrder(None, {"muR": (6, 1), "muF": (4, 3)})}
PARTON_SHOWER = {4: WeightOrder(None, {"isr": (0, 2), "fsr": (1, 3)})}


def pdf_layouts(members: int) -> dict[int, WeightOrder]:
    return {members + 1: WeightOrder(0, {}), members + 3: WeightOrder(0, {"alpha_s": (members + 2, members + 1)})}


@dataclass(frozen=True)
class TheoryWeight:
    """1 for the nominal. A variation adds the difference between its weight and the central one."""

    key: str
    branch: str
    layouts: Mapping[int, WeightOrder]
    """By the number of weights."""
    sources: Mapping[str, str]
    """By nuisance parameter."""
    member_scale: float = 1.0
    """What a member's difference is multiplied by, so that the members add up in quadrature."""

    def __call__(self, events: ak.Array, variation: Variation | None, sums: Array | None = None) -> Array:
        """With `sums`, each weight is first divided by its mean over all generated events."""
        if variation is None or not len(events):
            return np.ones(len(events))
        table = self._table(events)
        layout = self.layouts[table.shape[1]]
        if sums is not None and len(sums) != table.shape[1] + 1:
            raise InputError(f"{self.key}: the files' {self.branch} and its sums differ in their numbers of weights.")

        def relative(position: int | None) -> Array | float:
            if position is None:
                return 1.0
            return table[:, position].astype(np.float64) / (1 if sums is None else sums[position + 1] / sums[0])

        if variation.member is not None:
            return np.asarray(1 + self.member_scale * (relative(variation.member) - relative(layout.central)))
        if (pair := layout.sources.get(self.sources[variation.nuisance])) is None:
            return np.ones(len(events))
        return np.asarray(1 + relative(pair[DIRECTIONS.index(variation.direction)]) - relative(layout.central))

    def measure(self, events: ak.Array, generator_weights: Array) -> Array:
        """The sum of the generator weights, and then its sum with each of the branch's weights."""
        if not len(events):
            return np.zeros(0)
        table = np.nan_to_num(self._table(events), nan=1, posinf=1, neginf=1)
        return np.append(generator_weights.sum(), generator_weights @ table)

    def _table(self, events: ak.Array) -> Array:
        lengths = np.unique(np.diff(offsets(events, self.branch))).tolist()
        if len(lengths) > 1 or lengths[0] not in self.layouts:
            raise InputError(
                f"{self.key}: {self.branch} has {' or '.join(map(str, lengths))} weights per event, where "
                f"{' or '.join(map(str, self.layouts))} are needed. For a PDF set of another size, give `members`. "
                "Leave out samples that lack these weights, with `datasets`."
            )
        return values(events, self.branch).reshape(len(events), -1)
