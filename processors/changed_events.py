"""NanoEvents with some branches replaced, whose cross references see the replacements."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import ListOffsetArray, NumpyArray, RecordArray

from ..core.arrays import Array
from ..core.errors import JobError
from .columns import branch, has_branch, offsets, values

Branches = Mapping[str, Any]
"""By name: awkward arrays, or flat arrays with a value for each event or for each object of the collection."""
EVERY_BRANCH = "@every_branch"
"""The attribute of a chunk that gives, for some of its entries, events with all branches of the file, yet unread."""
VARIED = "@varied"
"""The attribute of events under a variation. No cutflow is kept of them, so cuts may be made in any order. Its value is
the one region whose events are then used, or None for all."""


def with_branches(events: ak.Array, branches: Branches) -> ak.Array:
    """`events` with these branches replaced or added. Objects keep their places, since others point at them."""
    collections: dict[str, ak.Array] = {}
    for name, given in branches.items():
        prefix, _, field = name.partition("_")
        if not collections and (swapped := _swapped(events, prefix, field, given)) is not None:
            events = swapped
            continue
        if name in events.fields or prefix not in events.fields or not events[prefix].fields:
            collections[name] = given
            continue
        collection = collections.get(prefix, events[prefix])
        if collection.ndim > 1 and given.ndim == 1:
            counts = ak.num(collection, axis=1)
            if len(given) != ak.sum(counts):
                raise JobError(f"{name} is named like a branch of {prefix}, so it needs a value for each object.")
            given = ak.unflatten(given, counts)
        collections[prefix] = ak.with_field(collection, given, field)
    for name, array in collections.items():
        events = ak.with_field(events, array, name)
    return events


def _swapped(events: ak.Array, collection: str, field: str, given: Any) -> ak.Array | None:
    """The commonest case, without awkward's broadcasting: a flat array in place of a field of packed objects."""
    top = events.layout
    if not (isinstance(given, np.ndarray) and given.ndim == 1 and isinstance(top, RecordArray)):
        return None
    lists = top.contents[top.field_to_index(collection)] if top.has_field(collection) else None
    if not (isinstance(lists, ListOffsetArray) and isinstance(objects := lists.content, RecordArray)):
        return None
    if not objects.has_field(field) or not len(given) == objects.length == lists.offsets[top.length] - lists.offsets[0]:
        return None

    def replaced(record: Any, name: str, content: Any) -> Any:
        pairs = zip(record.fields, record.contents, strict=True)
        return record.copy(contents=[content if each == name else old for each, old in pairs])

    changed = lists.copy(content=replaced(objects, field, NumpyArray(given)))
    return ak.Array(replaced(top, collection, changed), behavior=events.behavior, attrs=events.attrs)


@dataclass(frozen=True)
class _ChangedChunk:
    """Stands in for coffea's factory, in whose whole chunk `matched_jet`, `subjets` and the like are looked up."""

    chunk: ak.Array
    entries: Array
    changed: ak.Array
    names: frozenset[str]

    def events(self) -> ak.Array:
        return self._whole

    @cached_property
    def _whole(self) -> ak.Array:
        kept = np.zeros(len(self.chunk), bool)
        kept[self.entries] = True
        branches = {}
        for name in self.names:
            new = values(self.changed, name)
            if branch(self.changed, name).ndim == 1:
                places = kept
            else:
                places = np.repeat(kept, np.diff(offsets(self.chunk, name.partition("_")[0])))
            whole = np.zeros(len(places), new.dtype)
            if has_branch(self.chunk, name):
                whole[:] = values(self.chunk, name)
            whole[places] = new
            branches[name] = whole
        return with_branches(self.chunk, branches)


def as_varied(events: ak.Array, region: str | None) -> ak.Array:
    return ak.Array(events.layout, behavior=events.behavior, attrs={**events.attrs, VARIED: region})


def relinked(changed: ak.Array, names: frozenset[str], chunk: ak.Array, entries: Array) -> ak.Array:
    """`changed`, which is the `entries` of `chunk` with new values of `names`, with references to the new values."""
    attributes = {key: value for key, value in changed.attrs.items() if key != "@original_array"}
    attributes["@events_factory"] = _ChangedChunk(chunk, entries, changed, names)
    return ak.Array(changed.layout, behavior=changed.behavior, attrs=attributes)


def overlaid(every_branch: ak.Array, changed: ak.Array, names: Collection[str]) -> ak.Array:
    """`every_branch`, with the values of `names` that the same events have in `changed`."""
    events = with_branches(every_branch, {name: ak.without_parameters(branch(changed, name)) for name in sorted(names)})
    # A copy in any case, since a selection may assign to its events.
    events = ak.Array(events.layout, behavior=events.behavior, attrs=dict(events.attrs))
    events.attrs["@original_array"] = events
    return events
