"""A sample of selected events, of bounded size, in which an event that was read twice shows."""

from dataclasses import dataclass, field

import awkward as ak
import numpy as np

from ..core.arrays import Array
from ..core.random import event_keys
from .columns import EVENT_ID, branch, has_branch, values

SAMPLE_SIZE = 2**15
_ROW = np.dtype(
    [("key", "u8"), ("run", "i8"), ("luminosityBlock", "i8"), ("event", "u8"), ("content", "f8"), ("file", "u8")]
)


@dataclass(frozen=True)
class EventSample:
    """The events with the smallest hashes of their run, block and event numbers.

    Whether an event is among them does not depend on where it was read, so both of two copies are, or neither.
    """

    rows: Array = field(default_factory=lambda: np.empty(0, _ROW))
    """Sorted by their hash."""

    @classmethod
    def of(cls, events: ak.Array, entries: Array, content: str | None) -> "EventSample":
        """`content` is a branch of momenta, which tells apart simulated events that have the same numbers."""
        numbers = [values(events, name)[entries] for name in EVENT_ID]
        keys = event_keys(*numbers)
        lowest = np.argsort(keys)[:SAMPLE_SIZE]
        rows = np.zeros(len(lowest), _ROW)
        rows["key"] = keys[lowest]
        for name, number in zip(EVENT_ID, numbers, strict=True):
            rows[name] = number[lowest]
        if content:
            rows["content"] = _fingerprints(events, entries[lowest], content)
        return cls(rows)

    def from_file(self, file: int) -> "EventSample":
        rows = self.rows.copy()
        rows["file"] = file
        return EventSample(rows)

    def __add__(self, other: "EventSample") -> "EventSample":
        added = other.rows
        if len(self.rows) == SAMPLE_SIZE:
            added = added[added["key"] <= self.rows["key"][-1]]
        if not len(added):
            return self
        rows = np.concatenate([self.rows, added])
        return EventSample(rows[np.argsort(rows["key"], kind="stable")[:SAMPLE_SIZE]])

    def repeats(self, *, by_content: bool) -> tuple[Array, Array]:
        """The first and the second row of each event that is there twice."""
        rows = self.rows
        if by_content:
            rows = rows[rows["content"] != 0]
            rows = rows[np.lexsort((rows["content"], rows["key"]))]
        same = rows["key"][1:] == rows["key"][:-1]
        if by_content:
            same &= rows["content"][1:] == rows["content"][:-1]
        return rows[:-1][same], rows[1:][same]


def _fingerprints(events: ak.Array, entries: Array, momenta: str) -> Array:
    """One number for each event's objects. NanoAOD rounds pT so far that different events often share it."""
    collection = momenta.rpartition("_")[0]
    # Irrational factors, so that rounded values do not add up to the same sum by chance.
    factors = {momenta: 1.0, f"{collection}_eta": np.e, f"{collection}_phi": np.pi}
    fingerprints = np.zeros(len(entries))
    for name, factor in factors.items():
        if has_branch(events, name):
            found = branch(events, name)[entries]
            fingerprints += factor * ak.to_numpy(found if found.ndim == 1 else ak.sum(found, axis=1)).astype(float)
    return fingerprints
