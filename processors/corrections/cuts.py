"""Certified luminosity, triggers and event filters."""

import json
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from ...core.arrays import Array, Columns
from ...core.errors import JobError
from ..columns import block_keys, has_branch, values
from .correction import Variation


@dataclass(frozen=True)
class CertifiedBlocks:
    """The ends of inclusive ranges of (run, luminosity block), each packed into one integer. Both are sorted."""

    first: Array
    last: Array

    @classmethod
    def read(cls, path: Path) -> "CertifiedBlocks":
        try:
            # As pairs, because a file that was joined by hand may have a run twice.
            runs = json.loads(path.read_bytes(), object_pairs_hook=tuple)
            ranges = sorted((int(run), first, last) for run, blocks in runs for first, last in blocks)
            for run, first, last in ranges:
                if not (type(first) is type(last) is int and 0 <= first <= last < 2**32 and 0 <= run < 2**31):
                    raise ValueError(f"run {run} has the range [{first}, {last}]")
            numbers, firsts, lasts = np.array(ranges, np.int64).T
        except (ValueError, TypeError, RecursionError) as error:
            raise JobError(
                f'certified_luminosity: {path} is not JSON of the form {{"run": [[first, last], ...]}} ({error}).'
            ) from error
        return cls(block_keys(numbers, firsts), np.sort(block_keys(numbers, lasts)))

    def __call__(self, events: ak.Array) -> Array:
        block = block_keys(values(events, "run"), values(events, "luminosityBlock"))
        opened = np.searchsorted(self.first, block, side="right")
        closed = np.searchsorted(self.last, block, side="left")
        return np.asarray(opened > closed)


def _any_fired(events: ak.Array, paths: tuple[str, ...]) -> Array:
    """Trigger menus change within a dataset, so a path that a file lacks has not fired."""
    fired = np.zeros(len(events), bool)
    for path in paths:
        if has_branch(events, path):
            fired |= values(events, path).astype(bool)
    return fired


@dataclass(frozen=True)
class EventCuts:
    certified: CertifiedBlocks | None = None
    triggers: tuple[str, ...] = ()
    veto_triggers: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        """Each cut's name in the cutflow, and the events that pass it."""
        cuts = {}
        if self.certified:
            cuts["certified luminosity"] = self.certified(events)
        if self.triggers:
            cuts["trigger"] = _any_fired(events, self.triggers)
        if self.veto_triggers:
            cuts["trigger veto"] = ~_any_fired(events, self.veto_triggers)
        if self.filters:
            cuts["event filters"] = np.logical_and.reduce([values(events, name) for name in self.filters])
        return cuts
