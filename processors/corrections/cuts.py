"""Certified luminosity, triggers and event filters."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.errors import JobError
from ..columns import block_keys, has_branch, values


@dataclass(frozen=True)
class CertifiedBlocks:
    """The ends of inclusive ranges of (run, luminosity block), each packed into one integer. Both are sorted."""

    first: Array
    last: Array

    @classmethod
    def read(cls, path: Path) -> "CertifiedBlocks":
        try:
            runs = json.loads(path.read_bytes())
            ranges = sorted((int(run), first, last) for run, blocks in runs.items() for first, last in blocks)
            run, first, last = np.array(ranges, np.int64).T
        except (ValueError, TypeError, AttributeError) as error:
            raise JobError(
                f'certified_luminosity: {path} is not JSON of the form {{"run": [[first, last], ...]}} ({error}).'
            ) from error
        return cls(block_keys(run, first), np.sort(block_keys(run, last)))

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

    def masks(self, events: ak.Array) -> Iterator[tuple[str, Array]]:
        """Each cut's name in the cutflow, and the events that pass it."""
        if self.certified:
            yield "certified luminosity", self.certified(events)
        if self.triggers:
            yield "trigger", _any_fired(events, self.triggers)
        if self.veto_triggers:
            yield "trigger veto", ~_any_fired(events, self.veto_triggers)
        if self.filters:
            yield "event filters", np.logical_and.reduce([values(events, name) for name in self.filters])
