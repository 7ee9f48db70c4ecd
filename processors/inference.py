"""A network as a step of the chain, which runs again only for the events whose inputs a variation has changed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import numpy as np

from ..core.arrays import Array, Columns
from ..core.errors import JobError
from .corrections.correction import Correction, Variation
from .selection import Survivors


@dataclass(frozen=True)
class NetworkStep:
    name: str
    inputs: tuple[str, ...]
    predict: Callable[[Survivors], Columns]
    """Holds the model. Each of its columns has a row for each of the events."""
    varied: bool = True
    """False where only nominal histograms use its outputs."""

    def __call__(self, survivors: Survivors) -> Columns:
        outputs = self.predict(survivors)
        if taken := [name for name in outputs if name in survivors.columns]:
            raise JobError(f"The network {self.name} gives the column {taken[0]}, which exists already. Rename it.")
        return outputs

    def again(self, varied: Survivors, changed: Collection[str], nominal: Survivors, outputs: Columns) -> Columns:
        """The outputs under a variation that has changed some branches, given the `nominal` events' `outputs`."""
        if not len(nominal.entries) or any(name in changed for name in self.inputs):
            return self(varied)
        rows = np.searchsorted(nominal.entries, varied.entries).clip(max=len(nominal.entries) - 1)
        same = nominal.entries[rows] == varied.entries
        for name in self.inputs:
            if name in varied.columns:
                same &= _equal(varied.columns[name], nominal.columns[name][rows])
        if same.all():
            return {name: output[rows] for name, output in outputs.items()}
        if not same.any():
            return self(varied)
        fresh = self(varied.rows(np.flatnonzero(~same)))
        rows[~same] = len(nominal.entries) + np.arange(np.count_nonzero(~same))
        return {name: np.concatenate([outputs[name], fresh[name]])[rows] for name in fresh}

    def on_branches(self, adds: tuple[str, ...]) -> Correction:
        """The same network before the selection, where its outputs become branches."""
        return Correction(self.name, self._of_all, gives="branches", reads=self.inputs, adds=adds)

    def _of_all(self, events: ak.Array, variation: Variation | None) -> Columns:
        return self.predict(Survivors(events, np.arange(len(events)), {}, np.ones(len(events))))


def _equal(first: Any, second: Any) -> Array:
    """For each row. Lists of varying length count as changed."""
    if isinstance(first, ak.Array):
        return np.zeros(len(first), bool)
    both_nan = (first != first) & (second != second)
    return np.asarray(((first == second) | both_nan).all(axis=tuple(range(1, first.ndim))))


def with_outputs(survivors: Survivors, outputs: Columns) -> Survivors:
    return replace(survivors, columns=survivors.columns | outputs)
