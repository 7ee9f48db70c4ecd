"""The first step on a chunk: which events belong to the dataset, and what their generator weights add up to."""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .columns import EVENT_ID, branch, values
from .selection import Cutflow

FINITE = "finite values"
"""The row of the cutflow that drops events with a NaN or an infinity."""


@dataclass(frozen=True)
class Intake:
    subset: tuple[str, float] | None = None
    """The branch and value that pick one signal point."""
    generator_weight: str | None = None
    max_weight: float | None = None

    def generator_weights(self, events: ak.Array) -> Array:
        if self.generator_weight is None:
            return np.ones(len(events))
        if branch(events, self.generator_weight).ndim != 1:
            raise InputError(f"generator_weight: {self.generator_weight} has several values per event, and needs one.")
        return values(events, self.generator_weight).astype(np.float64)

    def admit(self, events: ak.Array, cutflow: Cutflow) -> dict[str, Any]:
        """Make the cuts that define the dataset, and return the sums over the events that it has."""
        if self.subset:
            name, value = self.subset
            if branch(events, name).ndim != 1:
                raise InputError(f"subset: {name} has several values per event, and needs one.")
            cutflow.cut("subset", values(events, name) == value)
        weights = self.generator_weights(events)
        too_heavy = np.zeros(len(events), bool)
        if self.max_weight is not None:
            too_heavy = cutflow.passed & np.isfinite(weights) & (np.abs(weights) > self.max_weight)
            cutflow.cut("max_weight", ~too_heavy)
        counted = np.flatnonzero(cutflow.passed & np.isfinite(weights))
        sums = {
            "generated": len(counted),
            "sum_of_weights": float(weights[counted].sum()),
            "too_heavy": int(too_heavy.sum()),
            "too_heavy_weights": float(weights[too_heavy].sum()),
        }
        if self.generator_weight and len(counted):
            sums |= _spectrum(events, counted, weights[counted])
        return sums


def _spectrum(events: ak.Array, entries: Array, weights: Array) -> dict[str, Any]:
    """How many weights lie in each power of two, and the event with the largest."""
    exponents, counts = np.unique(np.frexp(weights[weights != 0])[1], return_counts=True)
    heaviest = np.abs(weights).argmax()
    event = ":".join(str(values(events, name)[entries[heaviest]]) for name in EVENT_ID)
    return {
        "weight_octaves": dict(zip(exponents.tolist(), counts.tolist(), strict=True)),
        "heaviest": [(float(abs(weights[heaviest])), event)],
    }
